//! The bounds on what one peer can cost.

use std::rc::Rc;
use std::time::Duration;

use super::Socket;
use super::protocol::Protocol;
use super::sweep::Sweep;

/// The limits of one socket. Set them on a server for all its sockets, or on a socket for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// With this many bytes queued, `write` returns false, and `drain` follows.
    pub high_water_mark: usize,
    /// A peer that falls this many bytes behind is closed with an error. The writes of the turn
    /// that first fills the queue are not counted, so one large reply is always accepted.
    pub max_backlog: usize,
    /// A peer that takes none of the queued bytes for this long is closed with an error.
    pub write_timeout: Duration,
    /// How long unwanted input is discarded after `end`, while waiting for the peer's own end.
    pub linger: Duration,
}

impl Limits {
    /// Enough that one system call carries a full TCP segment offload.
    pub const HIGH_WATER_MARK: usize = 64 * 1024;
    /// A program that ignores `write`'s result must still not run out of memory for one peer.
    pub const MAX_BACKLOG: usize = 64 * 1024 * 1024;
    /// Longer than a mobile link's worst pause, and as long as proxies wait.
    pub const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
    /// Closing with input unread sends a reset, which can destroy the reply. This is time for a
    /// client to finish an upload that was refused, and then read why.
    pub const LINGER: Duration = Duration::from_secs(30);
}

impl Limits {
    /// For a file or a pipe. It is the program's own and no stranger, so however slow it is,
    /// dropping its bytes would be worse than waiting.
    pub(crate) fn patient() -> Self {
        Self {
            max_backlog: usize::MAX,
            write_timeout: Duration::MAX,
            linger: Duration::MAX,
            ..Self::default()
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            high_water_mark: Self::HIGH_WATER_MARK,
            max_backlog: Self::MAX_BACKLOG,
            write_timeout: Self::WRITE_TIMEOUT,
            linger: Self::LINGER,
        }
    }
}

/// What a server's sockets have in common. They share one copy until one of them changes it.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub limits: Limits,
    /// The other side is a client of one of our servers, and so a stranger.
    pub faces_a_client: bool,
    /// It is shared by a whole program, as standard output is, so no user of it can end it.
    pub is_permanent: bool,
    /// Tells the socket's owner of a close. It is not a listener, so that the user cannot remove it.
    pub report_close: Option<Rc<dyn Fn(Socket)>>,
    pub protocol: Option<Rc<dyn Protocol>>,
    pub sweep: Option<Rc<Sweep>>,
}
