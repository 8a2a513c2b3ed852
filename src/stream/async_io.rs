//! A socket for code that is written against futures-io's traits.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_io::{AsyncRead, AsyncWrite};

use super::{Endpoint, Event, Events, Listener, Socket, copy_error};
use crate::extend::UnreferencedWaker;

/// A [`Socket`] as `AsyncRead + AsyncWrite`. Unlike a `Socket`, it owns its connection: dropping
/// it sends what is queued, and ends it.
/// *(feature `futures-io`)*
#[derive(Debug)]
pub struct AsyncSocket {
    socket: Socket,
    shared: Rc<Shared>,
}

#[derive(Debug)]
struct Shared {
    socket: Socket,
    state: RefCell<State>,
}

#[derive(Debug, Default)]
struct State {
    /// One read at most: the socket is paused until it has been taken.
    unread: VecDeque<u8>,
    ended: bool,
    full: bool,
    flush: Flush,
    /// With the error, if there was one.
    closed: Option<Option<io::Error>>,
    reader: Option<UnreferencedWaker>,
    writer: Option<UnreferencedWaker>,
}

#[derive(Debug, Default, PartialEq)]
enum Flush {
    #[default]
    NotAsked,
    Waiting,
    Done,
}

impl Socket {
    /// Hands the socket to `async` code. The peer's end then leaves this side open, as that expects.
    /// *(feature `futures-io`)*
    pub fn into_async(self) -> AsyncSocket {
        let state = State { ended: super::Source::has_ended(&self), ..State::default() };
        let shared = Rc::new(Shared { socket: self, state: RefCell::new(state) });
        self.set_allow_half_open(true);
        if !self.add_listener(
            Events::DATA | Events::END | Events::DRAIN | Events::CLOSE,
            Rc::clone(&shared) as _,
        ) {
            shared.state.borrow_mut().closed = Some(None);
        }
        AsyncSocket { socket: self, shared }
    }
}

impl AsyncSocket {
    /// The socket, for its addresses, limits and timeout.
    pub fn socket(&self) -> Socket {
        self.socket
    }
}

impl Listener for Shared {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        let mut state = self.state.borrow_mut();
        match event {
            Event::Data(data) => {
                state.unread.extend(data);
                self.socket.pause_until_failure();
            }
            Event::End => state.ended = true,
            Event::Drain => state.full = false,
            Event::Flushed => state.flush = Flush::Done,
            Event::Close(error) => state.closed = Some(error.map(copy_error)),
            _ => {}
        }
        let waiting = [state.reader.take(), state.writer.take()];
        drop(state);
        waiting.into_iter().flatten().for_each(UnreferencedWaker::wake);
    }
}

impl State {
    fn check_open(&self) -> io::Result<()> {
        self.closed
            .as_ref()
            .map_or(Ok(()), |error| Err(super::pipe::closed_early("socket", error.as_ref())))
    }
}

impl AsyncRead for AsyncSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.shared.state.borrow_mut();
        if !state.unread.is_empty() || state.ended {
            return Poll::Ready(state.unread.read(buffer));
        }
        state.check_open()?;
        state.unread = VecDeque::new(); // An idle socket holds no buffer.
        state.reader = Some(UnreferencedWaker::of(context));
        self.socket.resume();
        Poll::Pending
    }
}

impl AsyncWrite for AsyncSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.shared.state.borrow_mut();
        state.check_open()?;
        if state.full || self.socket.is_closed() {
            state.writer = Some(UnreferencedWaker::of(context));
            return Poll::Pending;
        }
        if !self.socket.is_writable() {
            return Poll::Ready(Err(io::Error::new(
                io::ErrorKind::BrokenPipe,
                "the socket has ended or failed",
            )));
        }
        state.flush = Flush::NotAsked;
        state.full = !self.socket.write(data);
        Poll::Ready(Ok(data.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.shared.state.borrow_mut();
        if state.flush == Flush::Done {
            return Poll::Ready(Ok(()));
        }
        state.check_open()?;
        if std::mem::replace(&mut state.flush, Flush::Waiting) == Flush::NotAsked {
            self.socket.add_listener(Events::FLUSHED, Rc::clone(&self.shared) as _);
        }
        state.writer = Some(UnreferencedWaker::of(context));
        Poll::Pending
    }

    fn poll_close(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.socket.is_writable() {
            self.socket.end();
            self.shared.state.borrow_mut().flush = Flush::NotAsked;
        }
        self.poll_flush(context)
    }
}

impl Drop for AsyncSocket {
    fn drop(&mut self) {
        self.socket.remove_listener::<Shared>();
        self.socket.end();
    }
}
