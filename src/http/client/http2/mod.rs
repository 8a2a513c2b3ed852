//! The client's side of HTTP/2: which calls use it, and the one connection that each origin has.
//!
//! Only a TLS handshake tells whether a server speaks HTTP/2. So the first call to an origin dials, and
//! those that follow wait in that connection's *queue*. If the answer is HTTP/2, each becomes a *stream*
//! as the server's limit allows. If it is HTTP/1, the first call takes the socket and the others all dial
//! at once, as later ones do without asking again.

mod connection;
mod queue;
mod stream;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::{Rc, Weak};
use std::time::Duration;

use url::Url;

use super::call::Call;
use super::route::Route;
use super::transfer::Transfer;
use super::urls::origin_of;
use crate::extend::recent_uptime;
use crate::net::Limits;
use crate::queue_microtask;
use connection::Connection;

/// An origin that chose HTTP/1 is asked again once it has had no request for this long.
const HTTP1_REMEMBERED_FOR: Duration = Duration::from_secs(300);

/// When a [`Client`](super::Client) uses HTTP/2. Upgrades, such as WebSocket's, never do.
/// *(features `fetch` and `http2`)*
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Http2 {
    /// For `https` URLs whose server chooses it by ALPN.
    #[default]
    Negotiate,
    /// For `http` URLs too, whose servers must then speak it.
    PriorKnowledge,
    /// Every request goes by HTTP/1.1.
    Never,
}

/// What is known of each origin that HTTP/2 has been tried on.
#[derive(Default)]
pub(super) struct Origins(RefCell<BTreeMap<String, Known>>);

enum Known {
    /// Its socket owns it.
    Connection(Weak<Connection>),
    Http1 {
        last_used: Duration,
    },
}

/// Starts a transfer, unless the call is one for HTTP/1.
pub(super) fn start(call: &Rc<Call>) -> io::Result<Option<Weak<dyn Transfer>>> {
    let (mut plan, pool) = (call.plan.borrow_mut(), &call.pool);
    let may_use = match pool.options.http2 {
        Http2::Negotiate => plan.url.scheme() == "https",
        Http2::PriorKnowledge => true,
        Http2::Never => false,
    };
    if !may_use || plan.needs_http1() || pool.http2.speaks_http1(&plan.url) {
        return Ok(None);
    }
    let (url, may_retry) = (Rc::clone(&plan.url), plan.may_retry());
    let route = Route::to(&url, &pool.options)?.end_to_end();
    plan.prepare_for(route);
    drop(plan);
    let existing = pool.http2.connection(&url).filter(|it| it.takes_calls(may_retry));
    let connection = match existing {
        Some(connection) => connection,
        None => {
            let socket = route.connect(&url, &pool.options, &["h2", "http/1.1"]);
            let connection = Connection::attach(socket, Rc::clone(&url), pool);
            pool.http2.note(&url, Known::Connection(Rc::downgrade(&connection)));
            connection
        }
    };
    Ok(Some(connection.admit(call)))
}

impl Origins {
    fn connection(&self, url: &Url) -> Option<Rc<Connection>> {
        match self.0.borrow().get(origin_of(url))? {
            Known::Connection(connection) => connection.upgrade(),
            Known::Http1 { .. } => None,
        }
    }

    /// Asking counts as a use.
    fn speaks_http1(&self, url: &Url) -> bool {
        let mut origins = self.0.borrow_mut();
        match origins.get_mut(origin_of(url)).filter(|known| known.holds()) {
            Some(Known::Http1 { last_used }) => *last_used = recent_uptime(),
            _ => return false,
        }
        true
    }

    fn note_http1(&self, url: &Url) {
        self.note(url, Known::Http1 { last_used: recent_uptime() });
    }

    /// Called when an HTTP/1 connection cannot be made, as the server may have ceased to offer that.
    pub fn forget_http1(&self, url: &Url) {
        if self.speaks_http1(url) {
            self.0.borrow_mut().remove(origin_of(url));
        }
    }

    fn note(&self, url: &Url, known: Known) {
        let mut origins = self.0.borrow_mut();
        // Otherwise a crawler would keep an entry for each host that it ever met.
        if origins.len().is_power_of_two() {
            origins.retain(|_, known| known.holds());
        }
        origins.insert(origin_of(url).to_owned(), known);
    }
}

impl Known {
    fn holds(&self) -> bool {
        match self {
            Self::Connection(connection) => connection.strong_count() > 0,
            Self::Http1 { last_used } => recent_uptime() < *last_used + HTTP1_REMEMBERED_FOR,
        }
    }
}

/// Each call holds its pool, so these connections are all idle.
impl Drop for Origins {
    fn drop(&mut self) {
        for known in self.0.get_mut().values() {
            if let Known::Connection(connection) = known {
                connection.upgrade().inspect(|connection| connection.close());
            }
        }
    }
}

/// All that has been written of a streamed body, for the call's next transfer.
#[derive(Default)]
struct Written {
    bytes: Vec<u8>,
    has_ended: bool,
}

impl Written {
    fn push(&mut self, piece: &[u8], last: bool) {
        self.bytes.extend_from_slice(piece);
        self.has_ended = last;
    }

    fn has_room(&self) -> bool {
        self.bytes.len() < Limits::HIGH_WATER_MARK
    }

    /// Gives it to the transfer that `call` has just started.
    fn hand_to(self, call: &Rc<Call>) {
        let is_streamed = call.plan.borrow().whole_body.is_none();
        if let Some(transfer) = call.current_transfer().filter(|_| is_streamed)
            && transfer.write(&self.bytes, self.has_ended)
            && !self.has_room()
        {
            // The writer may have been told to wait, and the new transfer knows nothing of that.
            let call = Rc::clone(call);
            queue_microtask(move || call.announce_drain());
        }
    }
}
