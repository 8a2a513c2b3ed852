//! The response, as a handler sees it.

use std::error::Error;
use std::rc::Rc;
use std::{fmt, io};

use super::exchange::Exchange;
use super::failure::{abort_unless_answered, answer_error};
use super::outgoing::Stage;
use crate::extend::{Scope, has_loop};
use crate::http::message::Piece;
use crate::net::Socket;
use crate::stream::endpoint::{listen, listen_once, sink_methods};
use crate::stream::{Bytes, Endpoint, Event, Events, Listener, Sink};

/// The answer to one request. Keep it for as long as answering takes; clones are the same response.
///
/// Dropping the last clone before [`end`](Self::end) answers 500, or aborts the response if it has
/// started. So does an invalid status or field, or a body that does not fit its `Content-Length`.
/// Each is logged. Answering a client that has left is harmless.
pub struct Response(pub(super) Rc<Exchange>);

impl Response {
    #[inline]
    pub(super) fn new(exchange: &Rc<Exchange>) -> Self {
        exchange.outgoing.handles.update(|handles| handles + 1);
        Self(Rc::clone(exchange))
    }

    /// Sets the status, which is 200 until then.
    pub fn status(&self, status: u16) -> &Self {
        self.0.change_head(|reply| reply.set_status(status));
        self
    }

    /// Adds a header field. One that can have only one value, such as `Content-Type`, is replaced.
    #[inline]
    pub fn header(&self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> &Self {
        let (name, value) = (name.as_ref(), value.as_ref());
        self.0.change_head(|reply| reply.fields.set(name, value));
        self
    }

    /// The first value that has been set for the header field `name`, in any letter case.
    pub fn get_header(&self, name: &str) -> Option<String> {
        let reply = self.0.outgoing.reply.borrow();
        let found = reply.fields.to_text().find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.into_owned())
    }

    /// The name and value of every header field that has been set.
    pub fn headers(&self) -> Vec<(String, String)> {
        let reply = self.0.outgoing.reply.borrow();
        reply.fields.to_text().map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Removes every header field called `name`.
    pub fn remove_header(&self, name: &str) -> &Self {
        self.0.change_head(|reply| {
            reply.fields.remove(name);
            Ok(())
        });
        self
    }

    /// Adds a field to be sent after the body. In HTTP/1 that takes a chunked body, so there it is left
    /// out if `Content-Length` is set or the client speaks HTTP/1.0.
    pub fn trailer(&self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> &Self {
        let (name, value) = (name.as_ref(), value.as_ref());
        self.0.change_reply(|reply| reply.trailers.set(name, value));
        self
    }

    /// Sends the head now, without waiting for any of the body.
    pub fn flush_headers(&self) {
        self.write([]);
    }

    /// Sends a piece of the body, which is chunked unless `Content-Length` is set. Returns false
    /// when it is time to wait for [`on_drain`](Self::on_drain), and when the response is over.
    pub fn write(&self, data: impl AsRef<[u8]>) -> bool {
        self.0.write(Piece::Lent(data.as_ref()), false)
    }

    /// Sends the last of the body. If that is all of it, the head gets its `Content-Length`.
    #[inline]
    pub fn end(&self, data: impl AsRef<[u8]>) {
        self.0.write(Piece::Lent(data.as_ref()), true);
    }

    /// [`write`](Self::write) without a copy, for a large `Vec` or `String`, or for shared [`Bytes`].
    pub fn write_shared(&self, data: impl Into<Bytes>) -> bool {
        self.0.write(Piece::Shared(data.into()), false)
    }

    /// [`end`](Self::end) without a copy.
    pub fn end_shared(&self, data: impl Into<Bytes>) {
        self.0.write(Piece::Shared(data.into()), true);
    }

    sink_methods!();

    /// Treats `error` as if an `async` handler had returned it: see [`Server::on_error`](super::Server::on_error).
    /// Nothing that the caller writes after it is sent.
    #[track_caller]
    pub fn fail(&self, error: impl Into<Box<dyn Error>>) {
        let (response, error, origin) = (self.clone(), error.into(), Scope::capture().origin());
        if has_loop() {
            if self.0.outgoing.is_open() {
                self.0.outgoing.stage.set(Stage::Failing);
            }
            crate::queue_microtask(move || answer_error(response, &*error, origin));
        }
    }

    /// Gives up on the response: 500 if it has not started, and otherwise its connection is closed or
    /// its stream reset, so that the client can tell that the body is incomplete.
    pub fn destroy(&self) {
        if self.0.outgoing.is_open() {
            self.0.fail(500, io::Error::other("the response was destroyed"));
        }
    }

    /// Calls `listener` whenever the queue has emptied after a write returned false.
    #[track_caller]
    pub fn on_drain(&self, mut listener: impl FnMut(&Self) + 'static) {
        let exchange = Rc::clone(&self.0);
        listen(self, Events::DRAIN, move |_| listener(&Self::new(&exchange)));
    }

    /// Calls `listener` once if the response cannot be delivered whole, most often because the client
    /// has left. It is called even if that has happened already.
    ///
    /// A client that ends its side of the connection before the head has been sent counts as having
    /// left. In case it is still reading, a reply that is written after that is sent all the same.
    #[track_caller]
    pub fn on_abort(&self, listener: impl FnOnce() + 'static) {
        let outgoing = &self.0.outgoing;
        let has_left = outgoing.client_has_left.get() && !outgoing.has_started();
        if (has_left || (outgoing.is_over() && outgoing.aborted.get())) && has_loop() {
            return crate::queue_microtask(listener);
        }
        listen_once(self, Events::END | Events::CLOSE, |event| {
            if !matches!(event, Event::Close(None)) {
                listener();
            }
        });
    }

    /// Answers `101 Switching Protocols`, with the fields set so far, and returns the socket. Bytes
    /// that arrived behind the request's head wait in it. HTTP's timeouts no longer apply.
    ///
    /// # Errors
    ///
    /// If the request did not ask to upgrade, the response has started, or the client has left.
    pub fn upgrade(&self, protocol: &str) -> io::Result<Socket> {
        match self.0.head.upgrade() {
            Some(_) => self.0.hand_over(Some(protocol)),
            None => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the request did not ask to upgrade",
            )),
        }
    }

    /// Like [`upgrade`](Self::upgrade), for a `CONNECT` request: answers 200 and returns the socket.
    pub fn tunnel(&self) -> io::Result<Socket> {
        match self.0.head.method() {
            "CONNECT" => self.0.hand_over(None),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the request's method is not CONNECT",
            )),
        }
    }

    /// The status that is set, or was sent.
    pub fn status_code(&self) -> u16 {
        self.0.outgoing.sent_status.get().unwrap_or(self.0.outgoing.reply.borrow().status())
    }

    /// Whether the head has been sent, and so can no longer change.
    pub fn headers_sent(&self) -> bool {
        self.0.outgoing.has_started()
    }

    /// Whether the response has ended or been aborted, so that writing does nothing.
    pub fn is_finished(&self) -> bool {
        !self.0.outgoing.is_open()
    }
}

impl Clone for Response {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for Response {
    #[inline]
    fn drop(&mut self) {
        let handles = &self.0.outgoing.handles;
        if handles.replace(handles.get() - 1) == 1 {
            self.0.lose_last_handle();
        }
    }
}

impl Endpoint for Response {
    fn faces_a_client(&self) -> bool {
        true
    }

    fn add_listener(&self, events: Events, listener: Rc<dyn Listener>) -> bool {
        let over = self.0.outgoing.is_over();
        if !over {
            self.0.outgoing.listeners.add(events, listener);
        }
        !over
    }

    fn off(&self, listener: &Rc<dyn Listener>) {
        self.0.outgoing.listeners.remove(listener);
    }

    fn outcome(&self) -> Option<io::Result<()>> {
        self.0.outgoing.is_over().then(|| self.0.outgoing.error().map_or(Ok(()), Err))
    }

    fn abort(&self, error: io::Error) {
        abort_unless_answered(self, error);
    }
}

impl Sink for Response {
    fn write(&self, data: &[u8]) -> bool {
        Response::write(self, data)
    }

    fn has_room(&self) -> bool {
        let outgoing = &self.0.outgoing;
        !outgoing.owes_drain.get() && outgoing.is_open() && !self.0.socket.is_closed()
    }

    fn end(&self) {
        Response::end(self, []);
    }
}

impl From<&Response> for Box<dyn Sink> {
    fn from(response: &Response) -> Self {
        Box::new(response.clone())
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Response")
            .field("status", &self.status_code())
            .finish_non_exhaustive()
    }
}
