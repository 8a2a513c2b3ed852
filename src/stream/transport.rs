//! What lies under a socket: anything that moves bytes without blocking.

use std::any::Any;
use std::io::{self, IoSlice};
use std::net::SocketAddr;

use crate::Watcher;

/// Which ways a [`Transport`] carries bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// It is read and written.
    Both,
    /// It is only read.
    In,
    /// It is only written.
    Out,
}

/// A carrier of bytes, for [`Socket::new`](super::Socket::new).
///
/// No method may block or call the socket. After `WouldBlock` the socket waits for an event from
/// a source registered in [`open`](Self::open), or see [`take_news`](Self::take_news).
pub trait Transport: Any {
    /// Registers whatever will raise events, for both reading and writing.
    fn open(&mut self, watcher: Watcher) -> io::Result<()>;

    /// Which ways it carries bytes. A one-way socket closes when that way has ended.
    fn direction(&self) -> Direction {
        Direction::Both
    }

    /// Deregisters it again. The transport is dropped next.
    fn close(&mut self, watcher: Watcher);

    /// Reads some bytes. Zero means that the peer has finished.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Writes some of `parts`, which are not empty.
    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize>;

    /// [`write`](Self::write), knowing that [`shutdown`](Self::shutdown) follows these bytes.
    fn write_last(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.write(parts)
    }

    /// [`write`](Self::write), knowing that part of a file follows these bytes.
    fn write_before_file(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.write(parts)
    }

    /// The system's socket, if what is written goes to it at once and unchanged. Files can then be
    /// sent to it without a copy.
    #[cfg(unix)]
    fn plain_socket(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
        None
    }

    /// Passes on what the transport itself has buffered. `WouldBlock` until all of it has gone.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Tells the peer that nothing more will be written. Called again after `WouldBlock`.
    fn shutdown(&mut self) -> io::Result<()>;

    /// Makes the coming close look like a failure to the peer, where the transport can.
    fn reset(&mut self) {}

    /// For a transport without a source: when it can go on, it calls [`Watcher::run_again`], and
    /// then answers true here. That counts as an event.
    fn take_news(&mut self) -> bool {
        false
    }

    /// The error that an event has announced.
    fn take_error(&mut self) -> Option<io::Error> {
        None
    }

    /// Whether a read that does not fill its buffer proves that nothing more is waiting. That
    /// saves the call that would end in `WouldBlock`.
    fn short_read_drains(&self) -> bool {
        false
    }

    /// Asked after a read of zero bytes: whether that end might be a cut and not the peer's own, as
    /// when TLS ends without its closing alert.
    fn end_is_unproven(&self) -> bool {
        false
    }

    /// How many of the bytes that it has taken have yet to reach the peer, if it can tell. It is
    /// asked only when a time limit has passed, so it may take a system call or three.
    fn undelivered_bytes(&self) -> usize {
        self.inner().map_or(0, Transport::undelivered_bytes)
    }

    /// The transport that this one is layered on, if any.
    fn inner(&self) -> Option<&dyn Transport> {
        None
    }

    /// What the list of [handles](crate::inspect::handles) says about it.
    fn describe(&self) -> String {
        match (self.inner(), self.local_addr().zip(self.peer_addr())) {
            (Some(inner), _) => inner.describe(),
            (None, Some((local, peer))) => format!("{local} to {peer}"),
            (None, None) => String::new(),
        }
    }

    /// The address of the other end, if it has one.
    fn peer_addr(&self) -> Option<SocketAddr> {
        None
    }

    /// The address of this end, if it has one.
    fn local_addr(&self) -> Option<SocketAddr> {
        None
    }
}
