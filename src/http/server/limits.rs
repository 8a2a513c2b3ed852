//! The bounds on what one client can cost an HTTP server.

use std::time::Duration;

use crate::http::HeadLimits;

/// The limits of an HTTP server. `Duration::MAX` turns a time limit off.
///
/// ```
/// # use tidewheel::http;
/// # tidewheel::run(|| {
/// http::create_server(|_req, res| res.end("ok"))
///     .set_limits(http::Limits { max_body: 1024 * 1024, ..Default::default() });
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size of a head. Past it the answer is 431, or 414 for the request line alone.
    pub head: HeadLimits,
    /// The time for a whole head, from its first byte or from the connection. Past it, 408.
    pub head_timeout: Duration,
    /// How long a connection is kept between requests.
    pub keep_alive_timeout: Duration,
    /// How long a body that is being read may stand still, and a response to a client that has
    /// finished sending. Past it the connection closes, and the response is aborted.
    pub progress_timeout: Duration,
    /// The least bytes per second, on average, of a body that is collected or discarded. Under it,
    /// 408. Time for which the server has paused does not count, and zero turns it off.
    pub min_body_rate: u64,
    /// How long a body is waited for before `min_body_rate` applies.
    pub slow_body_grace: Duration,
    /// The most that [`Request::bytes`](super::Request::bytes) collects. Past it, 413.
    pub max_body: usize,
    /// The most of an unwanted body that is read and dropped to keep the connection.
    pub max_unwanted_body: u64,
    /// The limits of each connection's socket.
    pub socket: crate::net::Limits,
}

impl Limits {
    /// It is for the whole head, so that trickling a byte now and then does not hold a connection.
    pub const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
    /// Above the 60 s of common load balancers, so that it is they who close, and no request of
    /// theirs meets a connection that we have just closed.
    pub const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(75);
    /// The same patience as for a stalled write.
    pub const PROGRESS_TIMEOUT: Duration = crate::net::Limits::WRITE_TIMEOUT;
    /// Far below the worst mobile link, and far above a client that only keeps a connection busy.
    pub const MIN_BODY_RATE: u64 = 240;
    /// The same patience as for a head.
    pub const SLOW_BODY_GRACE: Duration = Self::HEAD_TIMEOUT;
    /// Room for a large photograph. Anything larger should be streamed, which has no limit.
    pub const MAX_BODY: usize = 32 * 1024 * 1024;
    /// Beyond this, a new connection is cheaper than reading on.
    pub const MAX_UNWANTED_BODY: u64 = 1024 * 1024;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            head: HeadLimits::default(),
            head_timeout: Self::HEAD_TIMEOUT,
            keep_alive_timeout: Self::KEEP_ALIVE_TIMEOUT,
            progress_timeout: Self::PROGRESS_TIMEOUT,
            min_body_rate: Self::MIN_BODY_RATE,
            slow_body_grace: Self::SLOW_BODY_GRACE,
            max_body: Self::MAX_BODY,
            max_unwanted_body: Self::MAX_UNWANTED_BODY,
            socket: crate::net::Limits::default(),
        }
    }
}
