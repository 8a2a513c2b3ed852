//! Sending part of a file without copying it through the program, by Linux's `sendfile`.
//!
//! The file never enters the write queue. The socket sends what the kernel takes now, and the
//! caller offers the rest again after the drain event. Meanwhile the socket keeps an empty queue,
//! so that it counts as stalled and its write timeout runs.

use std::fs::File;
use std::io;
use std::ops::Range;

use super::Socket;

#[cfg(not(target_os = "linux"))]
impl Socket {
    pub(crate) fn can_send_files(&self) -> bool {
        false
    }

    pub(crate) fn send_file(&self, _: &File, _: Range<u64>) -> io::Result<u64> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(target_os = "linux")]
pub(super) use linux::check_room;

#[cfg(target_os = "linux")]
mod linux {
    use std::sync::LazyLock;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::io::Errno;

    use super::{File, Range, Socket, io};
    use crate::stream::Transport;
    use crate::stream::driver::{Link, State, Stream};

    /// `sendfile` has no flag against SIGPIPE. Rust's runtime ignores that signal, but a host
    /// program may not, and then files are copied.
    static IGNORES_SIGPIPE: LazyLock<bool> = LazyLock::new(|| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        let mask = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
        mask.is_some_and(|mask| mask >> (libc::SIGPIPE - 1) & 1 == 1)
    });

    impl Socket {
        pub(crate) fn can_send_files(&self) -> bool {
            self.with_transport(|transport| transport.plain_socket().is_some()) == Some(true)
                && *IGNORES_SIGPIPE
        }

        /// Sends the queue, and then what it can of `range`, which must be in the page cache.
        /// Returns how much that was. If it is not all, a drain or a close event follows.
        ///
        /// An error is the file's. One of the connection's closes the socket, as after a write.
        pub(crate) fn send_file(&self, file: &File, range: Range<u64>) -> io::Result<u64> {
            let Some(stream) = self.0.get::<Stream>() else { return Ok(0) };
            stream.state.borrow_mut().send_file(file, range)
        }
    }

    impl State {
        fn send_file(&mut self, file: &File, range: Range<u64>) -> io::Result<u64> {
            self.request_settle();
            self.output.file_follows = true;
            self.send(&[]);
            let mut offset = range.start;
            let outcome = self.send_until_full(file, &mut offset, range.end);
            self.output.made_progress |= offset > range.start;
            // After some progress an error can wait, since the next call will meet it again.
            let outcome = if offset > range.start { Ok(()) } else { outcome };
            self.output.file_follows = outcome.is_ok() && offset < range.end;
            if self.output.file_follows && self.is_writable() {
                self.output.owes_drain = true;
                self.queue();
            }
            outcome.map(|()| offset - range.start)
        }

        fn send_until_full(&mut self, file: &File, offset: &mut u64, end: u64) -> io::Result<()> {
            while *offset < end
                && self.is_writable()
                && self.output.writable
                && self.queued_bytes() == 0
                && let Link::Open(transport) = &self.link
            {
                let socket = transport.plain_socket().ok_or(io::ErrorKind::Unsupported)?;
                let length = (end - *offset) as usize;
                match rustix::fs::sendfile(socket, file, Some(offset), length) {
                    Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                    Ok(_) => {}
                    Err(Errno::INVAL | Errno::NOSYS) => {
                        return Err(io::ErrorKind::Unsupported.into());
                    }
                    Err(Errno::IO) => return Err(Errno::IO.into()),
                    Err(error) => self.note_write_error(error.into()),
                }
            }
            Ok(())
        }
    }

    /// `WouldBlock` unless the kernel would take more. With no bytes in the queue there is no write
    /// to find that out, and a drain that came too early would start the write timeout again.
    pub fn check_room(transport: &dyn Transport) -> io::Result<()> {
        let Some(socket) = transport.plain_socket() else { return Ok(()) };
        match poll(&mut [PollFd::new(&socket, PollFlags::OUT)], Some(&Timespec::default()))? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            _ => Ok(()),
        }
    }
}
