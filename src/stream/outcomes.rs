//! Remembering how things ended, for whoever asks after their handles have gone stale.
//!
//! A handle is a `Copy` number, so nothing says when the last one has gone. Keeping every outcome
//! would therefore grow without end. This keeps the latest so many, and is honest about the rest.

#[cfg(any(all(unix, feature = "process"), feature = "websocket"))]
mod unread;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;

#[cfg(any(all(unix, feature = "process"), feature = "websocket"))]
pub(crate) use unread::Unread;

use crate::Watcher;

pub(crate) struct Outcomes<T, const KEPT: usize>(RefCell<VecDeque<(Watcher, T)>>);

impl<T, const KEPT: usize> Default for Outcomes<T, KEPT> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T, const KEPT: usize> Outcomes<T, KEPT> {
    pub fn remember(&self, handle: Watcher, outcome: T) {
        let mut all = self.0.borrow_mut();
        let oldest = if all.len() == KEPT { all.pop_front() } else { None };
        all.push_back((handle, outcome));
        drop((all, oldest));
    }

    /// Those who ask late mostly ask soon, so the search starts at the newest.
    pub fn find<R>(&self, handle: Watcher, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.0.borrow().iter().rev().find(|(other, _)| *other == handle).map(|(_, it)| read(it))
    }
}

pub(crate) fn forgotten(what: &str) -> io::Error {
    io::Error::other(format!("the {what} closed so long ago that its outcome is no longer known"))
}
