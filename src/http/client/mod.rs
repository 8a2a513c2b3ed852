//! The HTTP client.
//!
//! A *call* is a request from start to finish, and its *plan* is what it will send. Each try at it,
//! on one connection, is a *transfer*; a redirect or a retry starts another. In `http1` a transfer has a
//! connection to itself, which rests in the *pool* afterwards. In `http2` it is one stream of a shared
//! one. A new connection is made along a *route*, which may lead through a proxy. The transfer pushes what
//! arrives into a *body*, which holds it until it is asked for, and then passes it through a *decoder*.

mod addresses;
mod body;
mod call;
mod charset;
mod codings;
mod decoder;
mod http1;
#[cfg(feature = "http2")]
mod http2;
mod options;
mod plan;
mod pool;
mod proxy;
mod request;
mod response;
mod route;
mod transfer;
mod tunnel;
mod urls;

use std::rc::Rc;
use std::{fmt, io};

pub use addresses::AddressRule;
#[cfg(feature = "http2")]
pub use http2::Http2;
pub use options::ClientOptions;
pub use proxy::Proxy;
pub use request::ClientRequest;
pub use response::ClientResponse;

use crate::Promise;
use crate::extend::{has_loop, loop_local};

const USER_AGENT: &str = concat!("tidewheel/", env!("CARGO_PKG_VERSION"));

/// The client behind [`fetch`]. Each loop has its own, as its connections belong to that loop.
struct LoopsClient(Client);

impl Default for LoopsClient {
    fn default() -> Self {
        Self(Client::new(ClientOptions::default()))
    }
}

/// Gets `url`, and resolves when the response's head has arrived. Any status is a success here.
/// *(feature `fetch`)*
///
/// Redirects are followed, compression is undone, and the environment's [`Proxy`] is used. With the
/// feature `http2`, so is HTTP/2, if an `https` server offers it. Dropping
/// the promise unobserved cancels the request. For a time limit that covers the body too, see
/// [`ClientRequest::timeout`].
///
/// ```
/// use tidewheel::http;
///
/// let event_loop = tidewheel::EventLoop::new()?;
/// let server = http::create_server(|_req, res| res.end("Hello")).listen("127.0.0.1:0")?;
/// let url = format!("http://{}/", server.local_addr().unwrap());
///
/// let text = event_loop.block_on(async { http::fetch(url).await?.text().await })??;
/// assert_eq!(text, "Hello");
/// # std::io::Result::Ok(())
/// ```
#[must_use = "a fetch is cancelled when dropped: await it, or call `then`"]
#[track_caller]
pub fn fetch(url: impl AsRef<str>) -> Promise<io::Result<ClientResponse>> {
    request("GET", url).send([])
}

/// Begins a request of any method, to be given headers and a body. Nothing is sent until then.
/// *(feature `fetch`)*
#[track_caller]
pub fn request(method: impl AsRef<str>, url: impl AsRef<str>) -> ClientRequest {
    Client::shared().request(method, url)
}

/// Options and a pool of connections, for when those of [`fetch`] do not suit. Clones share both.
/// Idle connections do not keep the loop alive.
/// *(feature `fetch`)*
#[derive(Clone)]
pub struct Client(Rc<pool::Pool>);

impl Client {
    /// A client with no connections yet.
    pub fn new(options: ClientOptions) -> Self {
        Self(Rc::new(pool::Pool::new(options)))
    }

    /// [`fetch`] with this client.
    #[must_use = "a fetch is cancelled when dropped: await it, or call `then`"]
    #[track_caller]
    pub fn fetch(&self, url: impl AsRef<str>) -> Promise<io::Result<ClientResponse>> {
        self.request("GET", url).send([])
    }

    /// [`request`] with this client.
    #[track_caller]
    pub fn request(&self, method: impl AsRef<str>, url: impl AsRef<str>) -> ClientRequest {
        ClientRequest::new(Rc::clone(&self.0), method.as_ref(), url.as_ref())
    }

    pub(crate) fn shared() -> Self {
        if has_loop() { loop_local::<LoopsClient>().0.clone() } else { LoopsClient::default().0 }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Client").field(&self.0.options).finish()
    }
}
