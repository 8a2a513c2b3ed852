//! A response, as the client's caller sees it.

use std::cell::Cell;
use std::rc::Rc;
use std::{fmt, io};

use url::Url;

use super::ClientOptions;
use super::body::Body;
use crate::Promise;
use crate::http::Fields;
use crate::http::h1::{Framing, ResponseHead};
use crate::net::Socket;
use crate::stream::collect::{Collectable, collect};
use crate::stream::endpoint::source_methods;
use crate::stream::reading::{Past, Readable};
use crate::stream::{Bytes, Endpoint, Events, Listener, Source};

/// A response's head, and its body as a source of bytes. Clones are the same response.
/// *(feature `fetch`)*
///
/// The body waits until it is asked for. If the last clone is dropped first, it is discarded.
#[derive(Clone)]
pub struct ClientResponse(Rc<Received>);

struct Received {
    head: ResponseHead,
    url: Rc<Url>,
    body: Rc<Body>,
    /// What the body will come to, if that is known.
    length: Option<u64>,
    max_body: usize,
    upgraded: Cell<Option<Socket>>,
}

impl ClientResponse {
    pub(super) fn new(
        mut head: ResponseHead,
        url: Rc<Url>,
        framing: Framing,
        socket: Socket,
        options: &ClientOptions,
    ) -> Self {
        let is_gzip = |coding: &str| {
            coding.eq_ignore_ascii_case("gzip") || coding.eq_ignore_ascii_case("x-gzip")
        };
        let gzip = options.decompress
            && framing != Framing::Length(0)
            && head.fields.get("content-encoding").is_some_and(is_gzip);
        if gzip {
            // Neither is true of the bytes that the caller gets.
            head.fields.remove("content-encoding");
            head.fields.remove("content-length");
        }
        let length = if let (Framing::Length(length), false) = (framing, gzip) {
            Some(length)
        } else {
            None
        };
        let body = Rc::new(Body::new(socket, gzip, options.progress_timeout));
        Self(Rc::new(Received {
            head,
            url,
            body,
            length,
            max_body: options.max_body,
            upgraded: Cell::new(None),
        }))
    }

    pub(super) fn body(&self) -> &Rc<Body> {
        &self.0.body
    }

    pub(super) fn keep_socket(&mut self, socket: Socket) {
        self.0.upgraded.set(Some(socket));
    }
}

/// # The head
impl ClientResponse {
    /// The status.
    pub fn status(&self) -> u16 {
        self.0.head.status()
    }

    /// Whether the status is 200 to 299.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status())
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &str {
        self.0.url.as_str()
    }

    /// The first value of the header field `name`, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.fields().get(name)
    }

    /// Every header field's name and value, in order. When gzip is undone, `Content-Encoding` and
    /// `Content-Length` are left out.
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.fields().iter()
    }

    /// The header fields, for repeated ones and raw values.
    pub fn fields(&self) -> &Fields {
        self.0.head.fields()
    }

    /// The connection, once, if the request had an `Upgrade` field and the server answered 101.
    pub fn take_socket(&self) -> Option<Socket> {
        self.0.upgraded.take()
    }
}

/// # The body
impl ClientResponse {
    source_methods!();

    /// Collects the whole body, up to [`ClientOptions::max_body`].
    #[track_caller]
    pub fn bytes(&self) -> Promise<io::Result<Vec<u8>>> {
        self.bytes_up_to(self.0.max_body)
    }

    /// [`bytes`](Self::bytes) with a limit of your own.
    #[track_caller]
    pub fn bytes_up_to(&self, max_bytes: usize) -> Promise<io::Result<Vec<u8>>> {
        let (too_large, unwanted) = (Rc::clone(self.body()), Rc::clone(self.body()));
        collect(self, max_bytes, move |error| too_large.abort(error)).cancel_on_drop(move || {
            unwanted.abort(io::Error::new(
                io::ErrorKind::ConnectionAborted,
                "reading the body was cancelled",
            ))
        })
    }

    /// The fields that followed a chunked body, once it has ended.
    pub fn trailers(&self) -> Option<&Fields> {
        self.0.body.trailers.get()
    }

    /// Stops the body, and closes its connection.
    pub fn destroy(&self) {
        self.abort(io::Error::new(io::ErrorKind::ConnectionAborted, "the response was destroyed"));
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        self.body.discard_unless_asked_for();
        self.upgraded.take().inspect(Socket::destroy);
    }
}

impl Endpoint for ClientResponse {
    fn add_listener(&self, events: Events, listener: Rc<dyn Listener>) -> bool {
        let is_added = self.body().feed.add_listener(events, listener);
        self.body().wake();
        is_added
    }

    fn off(&self, listener: &Rc<dyn Listener>) {
        self.body().feed.listeners.remove(listener);
        self.body().adjust_flow();
    }

    fn outcome(&self) -> Option<io::Result<()>> {
        self.body().feed.outcome()
    }

    fn abort(&self, error: io::Error) {
        self.body().abort(error);
    }
}

impl Source for ClientResponse {
    fn pause(&self) {
        self.body().feed.pause.update(|pause| pause.with_user(true));
        self.body().adjust_flow();
    }

    fn resume(&self) {
        self.body().feed.pause.update(|pause| pause.with_user(false));
        self.body().wake();
    }

    fn set_held(&self, held: bool) {
        self.body().feed.pause.update(|pause| pause.with_pipe(held));
        self.body().wake();
    }

    fn has_ended(&self) -> bool {
        self.body().feed.has_ended()
    }
}

impl Readable for ClientResponse {
    fn past(&self) -> Option<Past> {
        self.body().feed.past()
    }

    fn put_back(&self, bytes: Bytes) {
        self.body().feed.put_back(bytes);
    }
}

impl Collectable for ClientResponse {
    fn announced_length(&self) -> Option<u64> {
        self.0.length
    }
}

impl fmt::Debug for ClientResponse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.head.fmt(formatter)
    }
}
