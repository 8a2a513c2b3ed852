//! An outgoing request, as its maker sees it.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::time::Duration;
use std::{fmt, io};

use super::ClientResponse;
use super::call::{Call, Upload, misused};
use super::plan::Plan;
use super::pool::Pool;
use crate::Promise;
use crate::error::copy_error;
use crate::extend::unreferenced_promise;
use crate::stream::endpoint::{listen, sink_methods};
use crate::stream::{Bytes, Endpoint, Events, Listener, Sink};

/// A request that is being written, and that can be piped into. Clones are the same request.
/// *(feature `fetch`)*
///
/// Every failure, a bad URL or field included, comes out of [`response`](Self::response).
/// Dropping the last clone before the request's end cancels it.
///
/// ```no_run
/// # async fn post() -> std::io::Result<()> {
/// let response = tidewheel::http::request("POST", "https://example.com/notes")
///     .header("Content-Type", "text/plain")
///     .send("high tide at noon")
///     .await?;
/// println!("{}", response.status());
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "nothing is sent before `send`, `write` or `end`"]
pub struct ClientRequest(Rc<Handle>);

struct Handle {
    /// `None` if the URL was refused.
    call: Option<Rc<Call>>,
    response: Cell<Option<Promise<io::Result<ClientResponse>>>>,
}

impl ClientRequest {
    #[track_caller]
    pub(super) fn new(pool: Rc<Pool>, method: &str, url: &str) -> Self {
        let (promise, resolver) = unreferenced_promise();
        let call = match Plan::new(method, url) {
            Ok(plan) => Some(Call::new(pool, plan, resolver)),
            Err(error) => {
                resolver.resolve(Err(error));
                None
            }
        };
        Self(Rc::new(Handle { call, response: Cell::new(Some(promise.describe_errors())) }))
    }

    /// Adds a header field. One that can have only one value, such as `Host`, is replaced.
    pub fn header(&self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> &Self {
        let (name, value) = (name.as_ref(), value.as_ref());
        match &self.0.call {
            Some(call) if call.upload.get() == Upload::NotBegun => {
                let set = call.plan.borrow_mut().set_field(name, value);
                set.unwrap_or_else(|misuse| call.fail_to_send(misused(misuse)));
            }
            Some(call) if call.current_transfer().is_some() => {
                log::warn!("the request's head has been sent, so {name} is ignored")
            }
            _ => {}
        }
        self
    }

    /// Adds a field to be sent after the body, at any time before [`end`](Self::end).
    ///
    /// HTTP/1 has trailers only after a chunked body. So if you set `Content-Length` and add the first
    /// trailer after the first `write`, announce it in a `Trailer` header field, or it is left out there.
    pub fn trailer(&self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> &Self {
        let (name, value) = (name.as_ref(), value.as_ref());
        match &self.0.call {
            Some(call) if matches!(call.upload.get(), Upload::NotBegun | Upload::Streaming) => {
                let set = call.plan.borrow_mut().set_trailer(name, value);
                set.unwrap_or_else(|misuse| call.fail_to_send(misused(misuse)));
            }
            Some(call) if call.upload_error.borrow().is_none() => {
                log::warn!("the request has ended, so the trailer {name} is ignored")
            }
            _ => {}
        }
        self
    }

    #[cfg(feature = "json")]
    pub(in crate::http) fn has_header(&self, name: &str) -> bool {
        self.0.call.as_ref().is_some_and(|call| call.plan.borrow().has_field(name))
    }

    /// Gives the whole request `limit` from now, in place of
    /// [`ClientOptions::timeout`](super::ClientOptions::timeout): connecting, redirects, and the
    /// response up to its last byte. Past it, the response or its body fails with `TimedOut`.
    pub fn timeout(&self, limit: Duration) -> &Self {
        self.0.call.as_ref().inspect(|call| call.set_deadline(limit));
        self
    }

    /// [`end`](Self::end), and then [`response`](Self::response).
    #[must_use = "a request is cancelled when its promise is dropped: await it, or call `then`"]
    pub fn send(&self, body: impl AsRef<[u8]>) -> Promise<io::Result<ClientResponse>> {
        self.end(body);
        self.response()
    }

    /// Sends a piece of the body, which is chunked unless `Content-Length` is set. Returns false
    /// when it is time to wait for [`on_drain`](Self::on_drain), and when the request is over. A
    /// body that is streamed cannot follow a 307 or 308 redirect.
    pub fn write(&self, data: impl AsRef<[u8]>) -> bool {
        let data = data.as_ref();
        self.0.call.as_ref().is_some_and(|call| call.send(data, false))
    }

    /// Sends the last of the body. If that is all of it, the head gets its `Content-Length`.
    pub fn end(&self, data: impl AsRef<[u8]>) {
        let data = data.as_ref();
        self.0.call.as_ref().inspect(|call| _ = call.send(data, true));
    }

    /// [`end`](Self::end) without a copy, for a large `Vec` or `String`, or for shared [`Bytes`].
    pub fn end_shared(&self, data: impl Into<Bytes>) {
        match &self.0.call {
            Some(call) if call.upload.get() == Upload::NotBegun => call.send_whole(data.into()),
            _ => self.end(data.into()),
        }
    }

    /// Resolves when the response's head has arrived, which may be before the request's end.
    /// Dropping the promise unobserved cancels the request. It can be asked for only once; if it
    /// never is, the request is still sent.
    #[must_use = "a request is cancelled when its promise is dropped: await it, or call `then`"]
    pub fn response(&self) -> Promise<io::Result<ClientResponse>> {
        let call = self.0.call.as_ref().map_or_else(Weak::new, Rc::downgrade);
        match self.0.response.take() {
            Some(response) => response
                .cancel_on_drop(move || _ = call.upgrade().inspect(|call| call.fail(cancelled()))),
            None => {
                Promise::resolved(Err(io::Error::other("the response has been asked for already")))
            }
        }
    }

    sink_methods!();

    /// Calls `listener` whenever the queue has emptied after a write returned false. While a drain
    /// is due, the request goes on even if all its clones have been dropped.
    #[track_caller]
    pub fn on_drain(&self, mut listener: impl FnMut(&Self) + 'static) {
        let Some(call) = self.0.call.as_ref().map(Rc::downgrade) else { return };
        let handle = Rc::downgrade(&self.0);
        listen(self, Events::DRAIN, move |_| {
            let afresh = || Rc::new(Handle { call: call.upgrade(), response: Cell::new(None) });
            listener(&Self(handle.upgrade().unwrap_or_else(afresh)));
        });
    }

    /// Gives up on the request, and on a response that is still arriving.
    pub fn cancel(&self) {
        self.0.call.as_ref().inspect(|call| call.fail(cancelled()));
    }
}

fn cancelled() -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, "the request was cancelled")
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(call) = self
            .call
            .as_ref()
            .filter(|call| matches!(call.upload.get(), Upload::NotBegun | Upload::Streaming))
            // A drain listener is lent a request, so one that is about to run can still end it.
            && (call.has_room() || !call.listeners.wanted().has(Events::DRAIN))
        {
            call.fail(io::Error::other("the request was dropped before its end"));
        }
    }
}

impl Endpoint for ClientRequest {
    fn add_listener(&self, events: Events, listener: Rc<dyn Listener>) -> bool {
        let Some(call) = self.0.call.as_ref().filter(|call| call.upload.get() != Upload::Over)
        else {
            return false;
        };
        call.listeners.add(events, listener);
        true
    }

    fn off(&self, listener: &Rc<dyn Listener>) {
        self.0.call.as_ref().inspect(|call| call.listeners.remove(listener));
    }

    fn outcome(&self) -> Option<io::Result<()>> {
        let Some(call) = &self.0.call else {
            return Some(Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the request's URL was refused",
            )));
        };
        let outcome = || call.upload_error.borrow().as_ref().map(copy_error).map_or(Ok(()), Err);
        (call.upload.get() == Upload::Over).then(outcome)
    }

    /// A response that came without waiting for the request's end is left alone.
    fn abort(&self, error: io::Error) {
        self.0.call.as_ref().filter(|call| !call.upload_is_over()).inspect(|call| call.fail(error));
    }
}

impl Sink for ClientRequest {
    fn write(&self, data: &[u8]) -> bool {
        ClientRequest::write(self, data)
    }

    fn has_room(&self) -> bool {
        self.0.call.as_ref().is_some_and(|call| {
            call.has_room() && matches!(call.upload.get(), Upload::NotBegun | Upload::Streaming)
        })
    }

    fn end(&self) {
        ClientRequest::end(self, []);
    }
}

impl From<&ClientRequest> for Box<dyn Sink> {
    fn from(request: &ClientRequest) -> Self {
        Box::new(request.clone())
    }
}

impl fmt::Debug for ClientRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ClientRequest").finish_non_exhaustive()
    }
}
