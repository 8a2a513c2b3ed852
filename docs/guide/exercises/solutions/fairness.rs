//! A solution to exercise 6: fairness under edge-triggered events.

use std::collections::VecDeque;

/// What one read found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It got some bytes, and more may be waiting.
    MaybeMore,
    /// It met `WouldBlock`, the end of the stream or an error.
    Drained,
}

/// The sockets that are worth reading. `S` is whatever the loop names a socket by.
pub struct Readers<S> {
    ready: VecDeque<S>,
}

impl<S> Default for Readers<S> {
    fn default() -> Self {
        Self { ready: VecDeque::new() }
    }
}

impl<S: Copy + PartialEq> Readers<S> {
    pub fn mark_ready(&mut self, socket: S) {
        // To avoid this search, the real loop keeps a flag with each socket.
        if !self.ready.contains(&socket) {
            self.ready.push_back(socket);
        }
    }

    /// `read` makes one read from the socket that it is given.
    pub fn serve(&mut self, mut read: impl FnMut(S) -> Outcome) {
        self.ready.retain(|socket| read(*socket) == Outcome::MaybeMore);
    }

    /// While this is true, the loop polls with a timeout of zero and does not sleep.
    pub fn has_work(&self) -> bool {
        !self.ready.is_empty()
    }
}
