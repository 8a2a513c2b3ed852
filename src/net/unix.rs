//! Unix sockets as a transport, and looking after the file that a listener leaves on disk.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mio::Interest;
use mio::net::{UnixListener, UnixStream};
use socket2::{Domain, SockAddr, SockRef, Type};

use super::acceptor::Incoming;
use super::connect::Dialling;
use crate::error::{explain, refuse_if_simulated};
use crate::stream::Transport;
use crate::{Promise, Watcher, sleep};

/// Where TCP would wait for room in a listener's backlog, a Unix socket fails, and no event says
/// when to try again.
const BUSY_RETRY_DELAY: Duration = Duration::from_millis(10);

struct Unix(UnixStream);

impl Transport for Unix {
    fn describe(&self) -> String {
        // Only the listening end has a name.
        let ends = [self.0.local_addr(), self.0.peer_addr()];
        let path = ends.iter().flatten().find_map(|end| end.as_pathname());
        format!("unix:{}", path.unwrap_or(Path::new("")).display())
    }

    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        watcher.register(&mut self.0, Interest::READABLE | Interest::WRITABLE)
    }

    fn close(&mut self, watcher: Watcher) {
        let _ = watcher.deregister(&mut self.0); // Fails only if `open` did.
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        super::tcp::send(SockRef::from(&self.0), parts, 0)
    }

    fn plain_socket(&self) -> Option<BorrowedFd<'_>> {
        Some(self.0.as_fd())
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.0.shutdown(std::net::Shutdown::Write)
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.0.take_error().unwrap_or_else(Some)
    }
}

pub(super) fn dial(path: PathBuf) -> Dialling {
    match connect(&path) {
        Ok(stream) => Promise::resolved(Ok(Box::new(Unix(stream)))),
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            sleep(BUSY_RETRY_DELAY).and_then(|()| dial(path))
        }
        Err(error) => Promise::resolved(Err(explain(
            format_args!("cannot connect to {}", path.display()),
            error,
        ))),
    }
}

fn connect(path: &Path) -> io::Result<UnixStream> {
    let socket = new_socket()?;
    socket.connect(&SockAddr::unix(path)?)?;
    Ok(UnixStream::from_std(socket.into()))
}

fn new_socket() -> io::Result<socket2::Socket> {
    refuse_if_simulated("a Unix socket")?;
    let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

struct Listener {
    socket: UnixListener,
    /// Absolute, since the working folder may change.
    path: PathBuf,
    /// `None` for an abstract name, which has no file.
    inode: Option<u64>,
}

pub(super) fn bind(path: &Path, backlog: u32) -> io::Result<Box<dyn Incoming>> {
    if is_left_behind(path) {
        std::fs::remove_file(path)?;
    }
    let socket = new_socket()?;
    socket.bind(&SockAddr::unix(path)?)?;
    socket.listen(backlog.try_into().unwrap_or(i32::MAX))?;
    let (path, inode) = match path.as_os_str().as_encoded_bytes() {
        [0, ..] => (path.to_owned(), None),
        _ => (std::path::absolute(path)?, Some(path.symlink_metadata()?.ino())),
    };
    Ok(Box::new(Listener { socket: UnixListener::from_std(socket.into()), path, inode }))
}

/// Whether `path` is a socket that nothing listens on. Any other file is never touched.
/// Other systems refuse a connection to a live server too, if its backlog is full, so they cannot tell.
fn is_left_behind(path: &Path) -> bool {
    cfg!(target_os = "linux")
        && path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket())
        && connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

impl Incoming for Listener {
    fn describe(&self) -> String {
        super::Address::Unix(self.path.clone()).to_string()
    }

    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        watcher.register(&mut self.socket, Interest::READABLE)
    }

    fn close(&mut self, watcher: Watcher) {
        let _ = watcher.deregister(&mut self.socket); // It is dropped next, whatever happens.
    }

    fn accept(&self) -> io::Result<Box<dyn Transport>> {
        Ok(Box::new(Unix(self.socket.accept()?.0)))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A successor may have put its own socket there.
        if self.path.symlink_metadata().is_ok_and(|found| Some(found.ino()) == self.inode) {
            let _ = std::fs::remove_file(&self.path); // If it stays, the next server replaces it.
        }
    }
}
