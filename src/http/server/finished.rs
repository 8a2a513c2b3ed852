//! How a response has ended, for an access log.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::Response;
use super::exchange::Exchange;
use crate::extend::uptime;
use crate::stream::endpoint::listen_for_close;

/// What [`Response::on_finish`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The status that was sent. If the client left before any was, it is 499, as in nginx's logs.
    pub status: u16,
    /// How many bytes of the body were handed to the connection, after any compression.
    pub body_bytes: u64,
    /// The time since the request's head arrived.
    pub duration: Duration,
    /// Why the handler's response was not delivered whole, if it was not.
    pub error: Option<io::Error>,
}

impl Response {
    /// Calls `listener` once when the response is over, however it ends, even if it is over already.
    ///
    /// The listener needs no clone of the response. One that it held would keep a forgotten response
    /// from being answered with 500.
    #[track_caller]
    pub fn on_finish(&self, listener: impl FnOnce(&Finished) + 'static) {
        let exchange = Rc::clone(&self.0);
        listen_for_close(self, move |_| listener(&exchange.summary()));
    }
}

impl Exchange {
    fn summary(&self) -> Finished {
        let outgoing = &self.outgoing;
        Finished {
            status: outgoing.sent_status.get().unwrap_or(499),
            body_bytes: outgoing.body_bytes.get(),
            duration: uptime().saturating_sub(self.began_at),
            error: outgoing.error(),
        }
    }
}
