//! The two ends of a pipe to a child, as transports.

use std::io::{self, IoSlice, Read, Write};
use std::rc::Rc;

use mio::Interest;
use mio::unix::pipe::{Receiver, Sender};

use crate::Watcher;
use crate::stream::{Direction, Limits, Settings, Socket, Transport};

enum Pipe {
    From(Receiver),
    To(Sender),
}

/// `child` is run again when the socket has closed.
pub(super) fn from_child(pipe: impl Into<Receiver>, child: Watcher) -> io::Result<Socket> {
    let pipe = pipe.into();
    pipe.set_nonblocking(true)?;
    let settings =
        Settings { report_close: Some(Rc::new(move |_| child.run_again())), ..Settings::default() };
    Ok(Socket::with_settings(Box::new(Pipe::From(pipe)), Rc::new(settings)))
}

pub(super) fn to_child(pipe: impl Into<Sender>) -> io::Result<Socket> {
    let pipe = pipe.into();
    pipe.set_nonblocking(true)?;
    let socket = Socket::new(Pipe::To(pipe));
    socket.set_limits(Limits::patient());
    Ok(socket)
}

impl Transport for Pipe {
    fn describe(&self) -> String {
        format!("pipe {} a child", if matches!(self, Self::From(_)) { "from" } else { "to" })
    }

    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        match self {
            Self::From(pipe) => watcher.register(pipe, Interest::READABLE),
            Self::To(pipe) => watcher.register(pipe, Interest::WRITABLE),
        }
    }

    fn direction(&self) -> Direction {
        if matches!(self, Self::From(_)) { Direction::In } else { Direction::Out }
    }

    fn close(&mut self, watcher: Watcher) {
        // Fails only if `open` did.
        let _ = match self {
            Self::From(pipe) => watcher.deregister(pipe),
            Self::To(pipe) => watcher.deregister(pipe),
        };
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Self::From(pipe) = self { pipe.read(buffer) } else { Ok(0) }
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        if let Self::To(pipe) = self {
            pipe.write_vectored(parts)
        } else {
            Err(io::ErrorKind::Unsupported.into())
        }
    }

    /// A pipe ends by being closed, which follows at once for a one-way socket.
    fn shutdown(&mut self) -> io::Result<()> {
        Ok(())
    }
}
