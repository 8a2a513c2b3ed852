//! Exercise 7: closing without loss. Run `cargo test --test closing`.
//!
//! When the kernel has taken the last byte of a reply, the loop calls [`Closing::begin`]. Then it
//! calls [`Closing::step`] until that says [`Next::Close`], and drops the socket. For now that is at
//! once. Make it so that:
//!
//! 1. `begin` tells the peer that no more is coming, and leaves the socket open for reading.
//! 2. `step` makes one read and throws the bytes away. It says `Close` when the peer has finished
//!    too, or the read fails with anything but `WouldBlock` or `Interrupted`.
//! 3. Once [`LINGER`] has passed since `begin`, `step` says `Close` whatever the peer does.

use std::io;
use std::time::{Duration, Instant};

use mio::net::TcpStream;

pub const LINGER: Duration = Duration::from_secs(5);

/// What the loop should do with the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// More input may be waiting, so call `step` in the next turn.
    ReadAgain,
    /// Nothing is waiting, so call `step` after the next event or time limit.
    Wait,
    Close,
}

pub struct Closing {
    // TODO: remember when to give up.
}

impl Closing {
    pub fn begin(_socket: &TcpStream, _now: Instant) -> io::Result<Self> {
        Ok(Self {}) // TODO
    }

    /// The socket is non-blocking.
    pub fn step(&mut self, _socket: &mut TcpStream, _now: Instant) -> Next {
        Next::Close // TODO
    }
}
