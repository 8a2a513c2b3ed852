//! A socket for code that may run on any thread.
//!
//! The socket itself cannot leave its loop. So the user gets one end of two pipes in memory, and two
//! tasks on the loop copy between their other ends and the socket. A pipe cannot carry an error, so
//! that is left beside it before it is closed.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf, copy, duplex, split};
use tokio::sync::oneshot;

use crate::error::report;
use crate::extend::Scope;
use crate::net::{Limits, Socket};
use crate::spawn_cancellable;
use crate::stream::{Endpoint, copy_error};

/// A [`Socket`] as tokio's `AsyncRead + AsyncWrite`, which may be used and dropped on any thread.
/// Dropping it sends what has been written, and ends the connection.
///
/// The socket's loop must be running for bytes to move. A flush does not wait for that, but a
/// shutdown does.
#[derive(Debug)]
pub struct SendSocket {
    incoming: DuplexStream,
    outgoing: DuplexStream,
    outcomes: Arc<Outcomes>,
    /// Nothing is sent on it. Its receiver learns of the drop.
    _in_use: oneshot::Sender<()>,
}

/// How the copying in each direction has ended.
#[derive(Debug, Default)]
struct Outcomes {
    reading: OnceLock<io::Result<()>>,
    writing: OnceLock<io::Result<()>>,
    /// The user has been told of a failure.
    was_told: AtomicBool,
}

/// The loop's ends of a [`SendSocket`]'s pipes.
pub(super) struct LoopEnd {
    pub incoming: DuplexStream,
    pub outgoing: DuplexStream,
    outcomes: Arc<Outcomes>,
    in_use: oneshot::Receiver<()>,
}

impl Socket {
    /// [`into_async`](Self::into_async) for a library that asks for `Send`. It costs two more copies
    /// each way. *(feature `tokio-compat`)*
    #[track_caller]
    pub fn into_send(self) -> SendSocket {
        let (send_socket, loop_end) = SendSocket::unconnected();
        loop_end.connect(self);
        send_socket
    }
}

impl SendSocket {
    pub(super) fn unconnected() -> (Self, LoopEnd) {
        let [(incoming, to_user), (outgoing, from_user)] = [Limits::HIGH_WATER_MARK; 2].map(duplex);
        let ((_in_use, in_use), outcomes) = (oneshot::channel(), Arc::default());
        let user_end = Self { incoming, outgoing, outcomes: Arc::clone(&outcomes), _in_use };
        (user_end, LoopEnd { incoming: to_user, outgoing: from_user, outcomes, in_use })
    }
}

impl LoopEnd {
    #[track_caller]
    pub fn connect(self, socket: Socket) {
        let Self { mut incoming, mut outgoing, outcomes, in_use } = self;
        let (origin, faces_a_client) = (Scope::capture().origin(), socket.faces_a_client());
        let ((mut reader, mut writer), same_outcomes) =
            (split(socket.into_async()), Arc::clone(&outcomes));
        let (_, reading) = spawn_cancellable(async move {
            _ = same_outcomes.reading.set(copy(&mut reader, &mut incoming).await.map(drop));
        });
        let (_, writing) = spawn_cancellable(async move {
            let written = copy(&mut outgoing, &mut writer).await;
            let loss = written.as_ref().err().map(copy_error);
            _ = outcomes.writing.set(written.and(writer.shutdown().await));
            drop(outgoing);
            // The user may only have finished writing, and still be waiting for an answer.
            _ = in_use.await;
            reading.cancel();
            let is_news = !outcomes.was_told.load(Ordering::Relaxed) && !faces_a_client;
            if let Some(error) = loss.filter(|_| is_news) {
                report!("what was written to the socket from {origin} was not sent: {error}");
            }
        });
        // It waits for the user even when idle, and then it is for the socket to say whether the
        // loop lives. The other task waits for the user only while it has bytes to deliver.
        writing.unref();
    }
}

impl Outcomes {
    /// What it means that a pipe has been closed at the loop's end.
    fn explain(&self, outcome: &OnceLock<io::Result<()>>) -> io::Result<()> {
        match outcome.get() {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) => {
                self.was_told.store(true, Ordering::Relaxed);
                Err(copy_error(error))
            }
            None => Err(io::Error::new(io::ErrorKind::BrokenPipe, "the socket's loop has ended")),
        }
    }
}

impl AsyncRead for SendSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.incoming).poll_read(context, buffer))?;
        let has_ended = room > 0 && buffer.remaining() == room;
        Poll::Ready(if has_ended { self.outcomes.explain(&self.outcomes.reading) } else { Ok(()) })
    }
}

impl AsyncWrite for SendSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.outgoing).poll_write(context, data));
        Poll::Ready(
            written
                .or_else(|closed| self.outcomes.explain(&self.outcomes.writing).and(Err(closed))),
        )
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.outgoing).poll_shutdown(context))?;
        // Nothing comes back through this pipe, so a read waits until the loop has closed it.
        ready!(Pin::new(&mut self.outgoing).poll_read(context, &mut ReadBuf::new(&mut [0])))?;
        Poll::Ready(self.outcomes.explain(&self.outcomes.writing))
    }
}
