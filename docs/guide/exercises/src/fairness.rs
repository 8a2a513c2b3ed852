//! Exercise 6: fairness under edge-triggered events. Run `cargo test --test fairness`.
//!
//! In each turn the loop calls [`Readers::mark_ready`] for each socket that the poll reports, and
//! then [`Readers::serve`] once. For now `serve` reads each socket until it is drained, as the tiny
//! loop does. Make it so that:
//!
//! 1. One call of `serve` reads each ready socket exactly once, however often it was marked.
//! 2. A socket that may have more is read again in the next turn, without a new event.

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
        self.ready.push_back(socket); // TODO: what if it is there already?
    }

    /// `read` makes one read from the socket that it is given.
    pub fn serve(&mut self, mut read: impl FnMut(S) -> Outcome) {
        // TODO: a socket that always has more never lets this end.
        while let Some(socket) = self.ready.pop_front() {
            while read(socket) == Outcome::MaybeMore {}
        }
    }

    /// While this is true, the loop polls with a timeout of zero and does not sleep.
    pub fn has_work(&self) -> bool {
        !self.ready.is_empty()
    }
}
