//! The handle through which a handler, or anyone, writes to a pipeline.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::Pipeline;
use super::running::{Running, attach};
use crate::net::Socket;

/// A connection that takes `M`s. Like a [`Socket`], it is `Copy`, and harmless once closed.
pub struct Channel<M>(pub(super) Socket, pub(super) PhantomData<fn(M)>);

impl<M: 'static> Channel<M> {
    /// Sends `message` through the encoders. Returns false when it is time to wait for
    /// [`Handler::drain`](super::Handler::drain), and when the connection is closing.
    pub fn write(&self, message: M) -> bool {
        self.running().is_some_and(|running| running.write(message))
    }

    /// Resolves when there is room to write, as [`Socket::drained`] does.
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn drained(&self) -> crate::Promise<std::io::Result<()>> {
        self.0.drained()
    }

    /// Takes no more messages, sends what was written, and closes.
    pub fn close(&self) {
        self.running().inspect(|running| running.close());
    }

    /// Stops the messages, and so in time the sender, until [`resume`](Self::resume).
    pub fn pause(&self) {
        self.running().inspect(|running| running.set_paused(true));
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self) {
        self.running().inspect(|running| running.set_paused(false));
    }

    /// Changes protocol: `next` gets every byte that this pipeline has not made a message of.
    /// This one is dropped, and its handler hears no more.
    #[track_caller]
    pub fn switch<N: 'static>(&self, next: Pipeline<N>) -> Channel<N> {
        match self.running() {
            Some(running) => attach(next, self.detach(), running.pushes_back),
            None => Channel(self.0, PhantomData),
        }
    }

    /// Like [`switch`](Self::switch), to no pipeline at all.
    pub fn detach(&self) -> Socket {
        self.running().inspect(|running| running.detach());
        self.0
    }

    /// The socket, for its addresses, limits, `unref` and `destroy`.
    pub fn socket(&self) -> Socket {
        self.0
    }

    fn running(&self) -> Option<Rc<Running<M>>> {
        self.0.listener()
    }
}

impl<M> Clone for Channel<M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Channel<M> {}

impl<M> PartialEq for Channel<M> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<M> fmt::Debug for Channel<M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Channel").field(&self.0).finish()
    }
}
