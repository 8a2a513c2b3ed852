//! The pipe to a child's standard input, as a transport.

use std::io::{self, IoSlice, Write};

use mio::Interest;
use mio::unix::pipe::Sender;

use crate::Watcher;
use crate::stream::{Direction, Limits, Socket, Transport};

struct Pipe(Sender);

pub(super) fn to_child(sender: impl Into<Sender>) -> io::Result<Socket> {
    let sender = sender.into();
    sender.set_nonblocking(true)?;
    let socket = Socket::new(Pipe(sender));
    socket.set_limits(Limits::patient());
    Ok(socket)
}

impl Transport for Pipe {
    fn describe(&self) -> String {
        "pipe to a child".into()
    }

    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        watcher.register(&mut self.0, Interest::WRITABLE)
    }

    fn direction(&self) -> Direction {
        Direction::Out
    }

    fn close(&mut self, watcher: Watcher) {
        let _ = watcher.deregister(&mut self.0); // Fails only if `open` did.
    }

    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Ok(0)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.write_vectored(parts)
    }

    /// A pipe ends by being closed, which follows at once for a one-way socket.
    fn shutdown(&mut self) -> io::Result<()> {
        Ok(())
    }
}
