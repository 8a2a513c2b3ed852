//! The request, as a handler sees it.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::rc::Rc;
use std::{fmt, io};

use super::exchange::Exchange;
use super::incoming::not_wanted;
use crate::Promise;
use crate::http::h1::{Fields, Framing};
use crate::net::Socket;
use crate::stream::budget::Intake;
use crate::stream::collect::{Collectable, collect};
use crate::stream::endpoint::source_methods;
use crate::stream::feed::{Feed, source_of_feed};
use crate::stream::{Endpoint, Events, Listener};

/// A request's head, and its body as a source of bytes. Clones are the same request.
///
/// The body waits until it is asked for. If the response ends first, it is discarded. If it is
/// cut off, there is no end event, and the response is aborted.
#[derive(Clone)]
pub struct Request(pub(super) Rc<Exchange>);

/// # The head
impl Request {
    /// The method, such as `GET`. Any token is one.
    pub fn method(&self) -> &str {
        self.0.head.method()
    }

    /// The target as it was sent, such as `/search?q=tide`.
    pub fn target(&self) -> &str {
        self.0.head.target()
    }

    /// The target's path, still percent-encoded, and with any `..` left in.
    pub fn path(&self) -> &str {
        self.0.head.path()
    }

    /// What follows the `?` in the target, still encoded.
    pub fn query(&self) -> Option<&str> {
        self.0.head.query()
    }

    /// The query's names and values, decoded as a browser's form encodes them.
    pub fn query_params(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        form_urlencoded::parse(self.query().unwrap_or_default().as_bytes())
    }

    /// The decoded value of the first query parameter called `name`.
    pub fn query_param(&self, name: &str) -> Option<Cow<'_, str>> {
        self.query_params().find_map(|(candidate, value)| (candidate == name).then_some(value))
    }

    /// The first value of the header field `name`, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.fields().get(name)
    }

    /// Every header field's name and value, in order.
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.fields().iter()
    }

    /// The header fields, for repeated ones and raw values.
    pub fn fields(&self) -> &Fields {
        self.0.head.fields()
    }

    /// `HTTP/1.0`, `HTTP/1.1` or `HTTP/2.0`.
    pub fn version(&self) -> &'static str {
        self.0.head.version_name()
    }

    /// The protocols that the client asks to switch to. See [`Response::upgrade`](super::Response::upgrade).
    pub fn upgrade(&self) -> Option<&str> {
        self.0.head.upgrade()
    }

    /// The client's address, or that of the proxy in front.
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        self.0.socket.peer_addr()
    }

    /// The connection. Reading or writing it directly would break the protocol, and in HTTP/2 other
    /// requests share it.
    pub fn socket(&self) -> Socket {
        self.0.socket
    }
}

/// # The body
impl Request {
    source_methods!();

    /// Whether the head announces a body, of a length above zero or in chunks.
    pub fn has_body(&self) -> bool {
        self.0.head.framing() != Framing::Length(0)
    }

    /// How many bytes of the body are yet to be taken off the connection, if that is known.
    #[cfg(feature = "tower")]
    pub(crate) fn remaining_bytes(&self) -> Option<u64> {
        self.0.incoming.remaining()
    }

    /// Collects the whole body. Past [`Limits::max_body`](super::Limits::max_body) it answers 413
    /// itself, and resolves to an error. It answers 503 if the loop's memory budget has no room for it.
    #[track_caller]
    pub fn bytes(&self) -> Promise<io::Result<Vec<u8>>> {
        self.bytes_up_to(self.0.shared.limits.get().max_body)
    }

    /// [`bytes`](Self::bytes) with a limit of your own.
    #[track_caller]
    pub fn bytes_up_to(&self, max_bytes: usize) -> Promise<io::Result<Vec<u8>>> {
        let exchange = Rc::clone(&self.0);
        exchange.incoming.is_collected.set(true);
        collect(self, max_bytes, move |error| {
            exchange.fail(if error.kind() == io::ErrorKind::OutOfMemory { 503 } else { 413 }, error)
        })
    }

    /// [`bytes_up_to`](Self::bytes_up_to) for a handler that words its own refusals. Past the limit
    /// it resolves to a [`FileTooLarge`](io::ErrorKind::FileTooLarge) error, or `OutOfMemory` for the budget, and answers nothing. The
    /// rest of the body is given up, so an HTTP/1 connection closes after your answer.
    #[track_caller]
    pub fn try_bytes_up_to(&self, max_bytes: usize) -> Promise<io::Result<Vec<u8>>> {
        let request = self.clone();
        self.0.incoming.is_collected.set(true);
        collect(self, max_bytes, move |error| request.abort(error))
    }

    /// Answers with `status` and `error`, and gives that back for the handler to return.
    #[cfg(feature = "json")]
    pub(crate) fn refuse(&self, status: u16, error: io::Error) -> io::Error {
        self.0.fail(status, crate::stream::copy_error(&error));
        error
    }

    /// The fields that followed a chunked body, once it has ended.
    pub fn trailers(&self) -> Option<&Fields> {
        self.0.incoming.trailers.get().map(|trailers| &**trailers)
    }
}

impl Endpoint for Request {
    fn faces_a_client(&self) -> bool {
        true
    }

    fn add_listener(&self, events: Events, listener: Rc<dyn Listener>) -> bool {
        let incoming = &self.0.incoming;
        if incoming.has_discarded_some() && events.has(Events::DATA | Events::END) {
            self.0.abandon_body(not_wanted());
        }
        let is_added = incoming.feed.add_listener(events, listener);
        if is_added && incoming.feed.is_asked_for() {
            self.0.send_continue_if_owed();
        }
        self.0.wake();
        is_added
    }

    fn off(&self, listener: &Rc<dyn Listener>) {
        self.0.incoming.feed.listeners.remove(listener);
        self.0.wake();
    }

    fn outcome(&self) -> Option<io::Result<()>> {
        self.0.incoming.feed.outcome()
    }

    /// Gives up on the body, and so on the connection. The request can still be answered.
    fn abort(&self, error: io::Error) {
        self.0.abandon_body(error);
    }
}

impl Request {
    fn feed(&self) -> &Feed {
        &self.0.incoming.feed
    }

    fn wake(&self) {
        self.0.wake();
    }
}

source_of_feed!(Request);

impl Collectable for Request {
    fn announced_length(&self) -> Option<u64> {
        self.0.incoming.remaining().filter(|_| !self.0.incoming.feed.has_returned_bytes())
    }

    fn keep_counting(&self, intake: Intake) {
        self.0.hold_while_handled(intake);
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.head.fmt(formatter)
    }
}
