//! Sources and sockets for code that is written against the futures crate's traits.

use std::fmt;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_core::Stream;
use futures_io::{AsyncRead, AsyncWrite};
use send_wrapper::SendWrapper;

use super::reading::{NextChunk, Readable, next_chunk, wait_for};
use super::{Endpoint, Events, Socket, Source};
use crate::Promise;

/// A source of bytes as a `Stream` of chunks and as an `AsyncRead`. Dropping it loses no bytes.
/// *(feature `futures-io`)*
///
/// It is `Send`, because libraries such as multer ask for that.
///
/// # Panics
///
/// If it is read or dropped on another thread than its loop's.
pub struct Reader(SendWrapper<Chunks>);

struct Chunks {
    next_chunk: Box<dyn Fn() -> NextChunk>,
    put_back: Box<dyn Fn(Bytes)>,
    source: Box<dyn Source>,
    /// While part of a chunk is unread the source is held, so that it cannot end before that is put back.
    is_holding: bool,
    waiting: Option<NextChunk>,
    unread: Bytes,
    has_failed: bool,
}

impl Reader {
    pub(crate) fn new(source: &impl Readable) -> Self {
        source.set_claimed(true);
        let (source, same_source) = (source.clone(), source.clone());
        Self(SendWrapper::new(Chunks {
            source: Box::new(source.clone()),
            is_holding: false,
            next_chunk: Box::new(move || next_chunk(&source)),
            put_back: Box::new(move |bytes| same_source.put_back(bytes)),
            waiting: None,
            unread: Bytes::new(),
            has_failed: false,
        }))
    }
}

impl Chunks {
    /// Afterwards `unread` is empty only at the end.
    fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            let chunk = ready!(poll_slot(&mut self.waiting, &self.next_chunk, context))?;
            self.unread = chunk.unwrap_or_default();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_take(&mut self, context: &mut Context<'_>, count: usize) -> Poll<io::Result<Bytes>> {
        self.poll_fill(context).map_ok(|()| self.take_unread(count))
    }

    fn take_unread(&mut self, count: usize) -> Bytes {
        let taken = self.unread.split_to(count.min(self.unread.len()));
        let has_more = !self.unread.is_empty();
        if !has_more {
            self.unread = Bytes::new(); // An idle reader holds no buffer.
        }
        if std::mem::replace(&mut self.is_holding, has_more) != has_more {
            self.source.set_held(has_more);
        }
        taken
    }
}

/// Polls the promise in `slot`, which `start` makes if there is none.
fn poll_slot<T>(
    slot: &mut Option<Promise<T>>,
    start: impl FnOnce() -> Promise<T>,
    context: &mut Context<'_>,
) -> Poll<T> {
    let value = ready!(Pin::new(slot.get_or_insert_with(start)).poll(context));
    *slot = None;
    Poll::Ready(value)
}

impl Stream for Reader {
    type Item = io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let chunks = &mut *self.0;
        // A stream ends after its error, or a consumer that skips errors would go round for ever.
        if chunks.has_failed {
            return Poll::Ready(None);
        }
        ready!(chunks.poll_fill(context)).inspect_err(|_| chunks.has_failed = true)?;
        Poll::Ready(Some(chunks.take_unread(usize::MAX)).filter(|it| !it.is_empty()).map(Ok))
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let taken = ready!(self.0.poll_take(context, buffer.len()))?;
        buffer[..taken.len()].copy_from_slice(&taken);
        Poll::Ready(Ok(taken.len()))
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        if !self.unread.is_empty() {
            (self.put_back)(self.unread.clone());
            self.take_unread(usize::MAX);
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reader").finish_non_exhaustive()
    }
}

/// A [`Socket`] as `AsyncRead + AsyncWrite`. Unlike a `Socket`, it owns its connection: dropping
/// it sends what is queued, and ends it. With `tokio-compat` it has tokio's traits too.
/// *(feature `futures-io`)*
#[derive(Debug)]
pub struct AsyncSocket {
    socket: Socket,
    reader: Reader,
    draining: Option<Promise<io::Result<()>>>,
    flushing: Option<Promise<io::Result<()>>>,
    /// Nothing has been written since the last flush. Libraries flush whenever they are polled, and
    /// if each such flush had to wait, it would wake them again.
    is_flushed: bool,
}

impl Socket {
    /// Hands the socket to `async` code. The peer's end then leaves this side open, as that expects.
    /// *(feature `futures-io`)*
    pub fn into_async(self) -> AsyncSocket {
        self.set_allow_half_open(true);
        let reader = self.reader();
        AsyncSocket { socket: self, reader, draining: None, flushing: None, is_flushed: false }
    }
}

impl AsyncSocket {
    /// The socket, for its addresses, limits and timeout.
    pub fn socket(&self) -> Socket {
        self.socket
    }

    /// A read that needs no buffer, since tokio's would have to be filled with zeros first.
    #[cfg(feature = "tokio-compat")]
    pub(crate) fn poll_read_up_to(
        &mut self,
        context: &mut Context<'_>,
        count: usize,
    ) -> Poll<io::Result<Bytes>> {
        self.reader.0.poll_take(context, count)
    }
}

impl AsyncRead for AsyncSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

impl AsyncWrite for AsyncSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let socket = self.socket;
        ready!(poll_slot(&mut self.draining, || socket.drained(), context))?;
        if !socket.is_writable() {
            return Poll::Ready(Err(io::Error::new(
                io::ErrorKind::BrokenPipe,
                "the socket has ended or failed",
            )));
        }
        (self.flushing, self.is_flushed) = (None, false);
        socket.write(data);
        Poll::Ready(Ok(data.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_flushed {
            return Poll::Ready(Ok(()));
        }
        let socket = self.socket;
        let start = || match socket.outcome() {
            Some(outcome) => Promise::resolved(outcome),
            None => wait_for(&socket, Events::FLUSHED),
        };
        poll_slot(&mut self.flushing, start, context).map_ok(|()| self.is_flushed = true)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.socket.is_writable() {
            self.socket.end();
            (self.flushing, self.is_flushed) = (None, false);
        }
        self.poll_flush(context)
    }
}

impl Drop for AsyncSocket {
    fn drop(&mut self) {
        self.socket.set_claimed(false);
        self.socket.end();
    }
}
