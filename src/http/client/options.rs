//! A client's limits and choices.

use std::time::Duration;

use super::{AddressRule, Proxy};
use crate::http::HeadLimits;
use crate::tls;

/// The options of a [`Client`](super::Client). `Duration::MAX` turns a time limit off.
/// *(feature `fetch`)*
#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// The time for each whole request, as [`ClientRequest::timeout`](super::ClientRequest::timeout)
    /// sets it for one. It is off by default, since a download may rightly take hours.
    pub timeout: Duration,
    /// The time to look up a host and connect to it, through the proxy if there is one.
    pub connect_timeout: Duration,
    /// How long a request, or a body that is being read, may go without a byte moving.
    pub progress_timeout: Duration,
    /// How many redirects are followed. Past it is an error, but with zero a redirect is returned
    /// like any other response.
    pub max_redirects: usize,
    /// The size of a response's head.
    pub head: HeadLimits,
    /// The most that `bytes()` and `text()` collect, counted after decoding.
    pub max_body: usize,
    /// Whether to ask for compression, and undo it. A reverse proxy turns this off.
    pub decompress: bool,
    /// How long an unused connection is kept, unless the server's `Keep-Alive` field says less.
    pub idle_timeout: Duration,
    /// How many unused connections are kept for each origin.
    pub max_idle: usize,
    /// Whom to trust, and the time for a handshake.
    pub tls: tls::ClientConfig,
    /// The proxies to go through. By default, those that the environment names.
    pub proxy: Proxy,
    /// Where it may connect. By default, anywhere.
    pub addresses: AddressRule,
    /// When to use HTTP/2. By default, if an `https` server offers it.
    /// *(feature `http2`)*
    #[cfg(feature = "http2")]
    pub http2: super::Http2,
}

impl ClientOptions {
    /// Time for a lost packet to be sent again three times.
    pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
    /// The same patience as a server has.
    pub const PROGRESS_TIMEOUT: Duration = crate::http::Limits::PROGRESS_TIMEOUT;
    /// As in browsers.
    pub const MAX_REDIRECTS: usize = 20;
    /// Counted after decoding, since a small compressed body can unfold to gigabytes.
    pub const MAX_BODY: usize = 256 * 1024 * 1024;
    /// Below what most servers and load balancers allow, so that it is we who close.
    pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
    /// Enough that a busy proxy does not reconnect, and a fraction of the usual descriptor limit.
    pub const MAX_IDLE: usize = 256;
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::MAX,
            connect_timeout: Self::CONNECT_TIMEOUT,
            progress_timeout: Self::PROGRESS_TIMEOUT,
            max_redirects: Self::MAX_REDIRECTS,
            head: HeadLimits::default(),
            max_body: Self::MAX_BODY,
            decompress: true,
            idle_timeout: Self::IDLE_TIMEOUT,
            max_idle: Self::MAX_IDLE,
            tls: tls::ClientConfig::default(),
            proxy: Proxy::from_env(),
            addresses: AddressRule::default(),
            #[cfg(feature = "http2")]
            http2: super::Http2::default(),
        }
    }
}
