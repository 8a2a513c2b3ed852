//! A solution to exercise 7: closing without loss.

use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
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
    give_up_at: Instant,
}

impl Closing {
    pub fn begin(socket: &TcpStream, now: Instant) -> io::Result<Self> {
        socket.shutdown(Shutdown::Write)?;
        Ok(Self { give_up_at: now + LINGER })
    }

    /// The socket is non-blocking.
    pub fn step(&mut self, socket: &mut TcpStream, now: Instant) -> Next {
        if now >= self.give_up_at {
            return Next::Close;
        }
        match socket.read(&mut [0; 16 * 1024]).map_err(|error| error.kind()) {
            Ok(1..) | Err(ErrorKind::Interrupted) => Next::ReadAgain,
            Err(ErrorKind::WouldBlock) => Next::Wait,
            Ok(0) | Err(_) => Next::Close,
        }
    }
}
