//! Files as one-way sockets, so that they `pipe` with back-pressure like any other.
//!
//! A file stream keeps the loop alive only while it has work under way, as in Node.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{on_pool, open_to_append};
use crate::BlockingPool;
use crate::stream::blocking::{Blocking, Device};
use crate::stream::{Endpoint, Limits, Socket};

/// Opens a file for reading. The connect event says that it is open; a failure is a close.
/// It closes at its end, or at `destroy`.
/// *(feature `net`)*
#[track_caller]
pub fn read_stream(path: impl AsRef<Path>) -> Socket {
    open(path.as_ref(), |path| Ok(Device::Reader(Box::new(File::open(path)?))))
}

/// Creates or empties a file, for writing. It closes after `end`, when all has been written.
/// *(feature `net`)*
#[track_caller]
pub fn write_stream(path: impl AsRef<Path>) -> Socket {
    open(path.as_ref(), |path| Ok(Device::Writer(Box::new(File::create(path)?))))
}

/// [`write_stream`] that adds to the end of the file.
/// *(feature `net`)*
#[track_caller]
pub fn append_stream(path: impl AsRef<Path>) -> Socket {
    open(path.as_ref(), |path| Ok(Device::Writer(Box::new(open_to_append(path)?))))
}

/// Streams any blocking reader, such as a part of a file that is already open. Errors call it `name`.
/// *(feature `net`)*
#[track_caller]
pub fn stream_from(reader: impl Read + Send + 'static, name: &str) -> Socket {
    let device = Device::Reader(Box::new(reader));
    as_file(Socket::new(Blocking::new(device, name.to_owned(), BlockingPool::shared())))
}

/// A file waits for its reader as long as it takes, which costs the loop nothing.
fn as_file(socket: Socket) -> Socket {
    socket.set_limits(Limits::patient());
    socket.unref()
}

#[track_caller]
fn open(path: &Path, open_device: fn(&Path) -> io::Result<Device>) -> Socket {
    let (socket, name) = (as_file(Socket::connecting()), path.display().to_string());
    on_pool("open", path, open_device).then(move |opened| match opened {
        Ok(device) => socket.attach(Box::new(Blocking::new(device, name, BlockingPool::shared()))),
        Err(error) => socket.abort(error),
    });
    socket
}
