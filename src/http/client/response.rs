//! A response, as the client's caller sees it.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::{fmt, io};

use url::Url;

use super::ClientOptions;
use super::body::{Body, Supplier};
use super::charset::declared_charset;
use super::codings::{Coding, MAX_CODINGS, coding_names};
use crate::Promise;
use crate::http::Fields;
use crate::http::message::request_head::Version;
use crate::net::Socket;
use crate::stream::collect::{Collectable, collect};
use crate::stream::endpoint::source_methods;
use crate::stream::feed::{Feed, source_of_feed};
use crate::stream::{Endpoint, Events, Listener};

/// A response's head, and its body as a source of bytes. Clones are the same response.
/// *(feature `fetch`)*
///
/// The body waits until it is asked for. If the last clone is dropped first, it is discarded.
/// [`text`](Self::text) goes by the `charset` of `Content-Type`, and fails on a body that is still
/// compressed. `on_text` and `on_line` read UTF-8.
#[derive(Clone)]
pub struct ClientResponse(Rc<Received>);

struct Received {
    version: Version,
    status: u16,
    fields: Fields,
    url: Rc<Url>,
    body: Rc<Body>,
    /// What the body will come to, if that is known.
    length: Option<u64>,
    max_body: usize,
    upgraded: Cell<Option<Socket>>,
}

impl ClientResponse {
    /// `length` is that of the body as it is sent, if it is known.
    pub(super) fn new(
        version: Version,
        status: u16,
        mut fields: Fields,
        mut length: Option<u64>,
        url: Rc<Url>,
        supplier: Weak<dyn Supplier>,
        options: &ClientOptions,
    ) -> io::Result<Self> {
        // All of the codings are undone or none is, so that the fields always describe the bytes.
        let known = (options.decompress && length != Some(0))
            .then(|| coding_names(&fields).map(Coding::named).collect());
        let codings: Vec<Coding> = known.flatten().unwrap_or_default();
        if codings.len() > MAX_CODINGS {
            let message = format!("the body has more than {MAX_CODINGS} content codings");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        } else if !codings.is_empty() {
            fields.remove("content-encoding");
            fields.remove("content-length");
            length = None;
        }
        let (body, max_body) = (Rc::new(Body::new(supplier, &codings)), options.max_body);
        let upgraded = Cell::new(None);
        Ok(Self(Rc::new(Received {
            version,
            status,
            fields,
            url,
            body,
            length,
            max_body,
            upgraded,
        })))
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
        self.0.status
    }

    /// Whether the status is 200 to 299.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status())
    }

    /// `HTTP/1.0`, `HTTP/1.1` or `HTTP/2.0`.
    pub fn version(&self) -> &'static str {
        self.0.version.name()
    }

    /// The URL that answered, after any redirects, and without any name or password.
    pub fn url(&self) -> &str {
        self.0.url.as_str()
    }

    /// The first value of the header field `name`, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.fields().get(name)
    }

    /// Every header field's name and value, in order. When compression is undone, `Content-Encoding` and
    /// `Content-Length` are left out.
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.fields().iter()
    }

    /// The header fields, for repeated ones and raw values.
    pub fn fields(&self) -> &Fields {
        &self.0.fields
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

    /// The fields that followed the body, once it has ended.
    pub fn trailers(&self) -> Option<&Fields> {
        self.0.body.trailers.get()
    }

    /// Stops the body, and closes its connection, or in HTTP/2 only its stream.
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

impl ClientResponse {
    fn feed(&self) -> &Feed {
        &self.body().feed
    }

    fn wake(&self) {
        self.body().wake();
    }
}

source_of_feed!(ClientResponse);

impl Collectable for ClientResponse {
    fn announced_length(&self) -> Option<u64> {
        self.0.length
    }

    fn text_decoder(&self) -> Box<dyn FnOnce(Vec<u8>) -> String> {
        if let Some(coding) =
            coding_names(self.fields()).last().filter(|_| self.0.length != Some(0))
        {
            let message =
                format!("the body is not text: its Content-Encoding, {coding}, was not undone");
            self.abort(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        // A byte-order mark outranks the declared character set, and is dropped.
        let charset = declared_charset(self.fields());
        Box::new(move |bytes| charset.decode(&bytes).0.into_owned())
    }
}

impl fmt::Debug for ClientResponse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ClientResponse")
            .field("status", &self.0.status)
            .field("fields", &self.0.fields)
            .finish_non_exhaustive()
    }
}
