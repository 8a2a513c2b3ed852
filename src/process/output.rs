//! A child's output, and what becomes of it when nothing is reading at the exit.
//!
//! Waiting for a reader would hold the descriptor and the loop, perhaps for ever, and discarding the
//! bytes would fail a reader that is merely late. So from the exit on, the child watches the pipe and
//! moves what is unread into memory. At the pipe's end the descriptor is closed, and the socket stays
//! open over those bytes alone, until they have been read or later output has pushed them out.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, IoSlice, Read};
use std::rc::Rc;

use mio::Interest;
use mio::unix::pipe::Receiver;

use crate::Watcher;
use crate::stream::outcomes::Unread;
use crate::stream::{Direction, Endpoint, Limits, Settings, Socket, Transport};

/// The most that is moved out of one pipe. No pipe holds more on Linux's default settings, so only a
/// job that the child has left running can pass it.
const MAX_MOVED_BYTES: usize = 1024 * 1024;

pub(super) struct ChildOutput {
    pub socket: Socket,
    pipe: Rc<Pipe>,
}

/// What an output is waiting for, after the exit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaiting {
    /// Its end, which will come by itself.
    End,
    /// A reader that has begun, but may have gone. Until it reads on, the writer has to wait.
    Reader,
    Nothing,
}

/// Shared by the child and the socket's transport.
struct Pipe {
    child: Watcher,
    /// `None` once it has been read to its end.
    receiver: RefCell<Option<Receiver>>,
    /// Bytes that were moved out of the receiver, and so come before any that are still in it.
    moved: RefCell<VecDeque<u8>>,
    /// The size of the latest read, which the socket may still be holding for a reader.
    latest_read: Cell<usize>,
    child_has_exited: Cell<bool>,
    kept: Cell<Option<Unread>>,
}

impl ChildOutput {
    /// `child` is run again at the socket's close, and after the exit also whenever the socket reads.
    pub fn new(receiver: impl Into<Receiver>, child: Watcher) -> io::Result<Self> {
        let receiver = receiver.into();
        receiver.set_nonblocking(true)?;
        let (moved, latest_read, child_has_exited, kept) = Default::default();
        let receiver = RefCell::new(Some(receiver));
        let pipe = Rc::new(Pipe { child, receiver, moved, latest_read, child_has_exited, kept });
        let settings = Settings {
            limits: Limits::patient(),
            report_close: Some(Rc::new(move |_| child.run_again())),
            ..Settings::default()
        };
        let socket = Socket::with_settings(Box::new(Rc::clone(&pipe)), Rc::new(settings));
        Ok(Self { socket, pipe })
    }

    /// Sends the pipe's events to the child from now on. The child passes them on to the socket.
    pub fn note_exit(&self) {
        self.pipe.child_has_exited.set(true);
        let child = self.pipe.child;
        let watched = self.pipe.receiver.borrow_mut().as_mut().map(|receiver| {
            child.deregister(receiver).and_then(|()| child.register(receiver, Interest::READABLE))
        });
        match watched {
            Some(Err(error)) => self.socket.abort(error),
            _ => self.socket.read_what_is_left(),
        }
    }

    /// Does what can be done to bring it to an end, after the exit.
    pub fn wind_down(&self) -> Awaiting {
        let (socket, pipe) = (self.socket, &self.pipe);
        let Some(readers) = socket.readers() else { return Awaiting::Nothing };
        if readers.is_listening && !readers.reads_by_chunk {
            return Awaiting::End;
        }
        let has_ended = pipe.move_into_memory();
        // The poll says nothing of bytes, or an end, that were taken before it looked at the pipe.
        if matches!(has_ended, Ok(true)) || !pipe.moved.borrow().is_empty() {
            socket.read_what_is_left();
        }
        match has_ended {
            Err(error) => {
                socket.abort(error);
                Awaiting::Nothing
            }
            // A read that is under way is served in the next turn, and more of them may follow.
            Ok(true) if readers.is_listening && !readers.is_paused => {
                pipe.child.run_again();
                Awaiting::End
            }
            Ok(true) => {
                self.keep_for_a_late_reader();
                Awaiting::Nothing
            }
            Ok(false) if pipe.moved.borrow().len() <= MAX_MOVED_BYTES => Awaiting::End,
            Ok(false) if readers.reads_by_chunk => Awaiting::Reader,
            Ok(false) => {
                socket.on_end(|| {}); // With no data listener, this discards the input.
                Awaiting::End
            }
        }
    }

    fn keep_for_a_late_reader(&self) {
        let (socket, pipe) = (self.socket, &self.pipe);
        socket.0.unlist();
        pipe.moved.borrow_mut().shrink_to_fit();
        let bytes = pipe.moved.borrow().len() + pipe.latest_read.get();
        let give_up = move || give_up(socket);
        // Output that a reader has begun on is kept apart, where unwanted output cannot push it out.
        let keep = || match socket.readers().is_some_and(|it| it.reads_by_chunk) {
            true => Unread::keep("output that is partly read", bytes, give_up),
            false => Unread::keep("output", bytes, give_up),
        };
        pipe.kept.set(Some(pipe.kept.take().unwrap_or_else(keep)));
    }
}

fn give_up(socket: Socket) {
    // Whoever has come to listen meanwhile reads it to its end.
    if !socket.readers().is_some_and(|it| it.is_listening && !it.reads_by_chunk) {
        socket.on_close(|_| {}); // Output that nobody wanted is no failure to log.
        let reason = "the child's output lay unread until later output had taken its place";
        socket.abort(io::Error::other(reason));
    }
}

impl Pipe {
    /// Returns whether the pipe has reached its end.
    fn move_into_memory(&self) -> io::Result<bool> {
        let mut bytes = Vec::new();
        let room = (MAX_MOVED_BYTES + 1).saturating_sub(self.moved.borrow().len());
        let Some(read) = (self.receiver.borrow().as_ref())
            .map(|receiver| receiver.take(room as u64).read_to_end(&mut bytes))
        else {
            return Ok(true);
        };
        self.moved.borrow_mut().extend(bytes);
        match read {
            Ok(count) if count < room => {
                self.close_receiver(self.child);
                Ok(true)
            }
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(false),
        }
    }

    fn close_receiver(&self, watcher: Watcher) {
        if let Some(mut receiver) = self.receiver.take() {
            let _ = watcher.deregister(&mut receiver); // Fails only if registering did.
        }
    }
}

impl Transport for Rc<Pipe> {
    fn describe(&self) -> String {
        "pipe from a child".into()
    }

    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        let mut receiver = self.receiver.borrow_mut();
        receiver.as_mut().map_or(Ok(()), |it| watcher.register(it, Interest::READABLE))
    }

    fn direction(&self) -> Direction {
        Direction::In
    }

    fn close(&mut self, watcher: Watcher) {
        self.close_receiver(watcher);
        self.moved.take();
        self.kept.take();
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.child_has_exited.get() {
            self.child.run_again();
        }
        let mut moved = self.moved.borrow_mut();
        let count = match self.receiver.borrow_mut().as_mut() {
            Some(receiver) if moved.is_empty() => receiver.read(buffer)?,
            _ => moved.read(buffer)?,
        };
        self.latest_read.set(count);
        Ok(count)
    }

    fn write(&mut self, _: &[IoSlice<'_>]) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn shutdown(&mut self) -> io::Result<()> {
        Ok(())
    }
}
