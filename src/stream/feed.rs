//! The state of a source whose bytes come out of a protocol, such as an HTTP body.
//!
//! ```text
//! Open ─▶ end ─▶ Ended
//!   └──▶ fail ─▶ Failing ─▶ announce_failure ─▶ Failed
//! ```
//!
//! Failing takes two steps because a user's call can cause it, and no listener runs inside such a
//! call. The outcome stays, for whoever asks later.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use bytes::Bytes;

use super::endpoint::Pause;
use super::listeners::Listeners;
use super::reading::Past;
use super::{Event, Events, Listener};
use crate::error::copy_error;

#[derive(Default)]
pub(crate) struct Feed {
    pub listeners: Listeners,
    pub pause: Cell<Pause>,
    stage: Cell<Stage>,
    has_delivered: Cell<bool>,
    pub is_claimed: Cell<bool>,
    error: RefCell<Option<io::Error>>,
    /// Bytes that a reader has put back. They come before any others.
    returned: RefCell<Vec<Bytes>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Open,
    Failing,
    Failed,
    Ended,
}

impl Feed {
    #[inline]
    pub fn restart(&mut self) {
        if self.stage.replace(Stage::Open) != Stage::Ended {
            *self = Self::default();
        }
        self.pause.take();
        self.has_delivered.set(false);
        self.is_claimed.set(false);
    }

    /// Returns false, and drops the listener, if it is too late for any event.
    #[track_caller]
    pub fn add_listener(&self, events: Events, listener: Rc<dyn Listener>) -> bool {
        if !self.is_over() {
            self.listeners.add(events, listener);
        }
        !self.is_over()
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.stage.get() == Stage::Open
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        matches!(self.stage.get(), Stage::Ended | Stage::Failed)
    }

    pub fn has_ended(&self) -> bool {
        self.stage.get() == Stage::Ended
    }

    #[inline]
    pub fn is_asked_for(&self) -> bool {
        self.listeners.wanted().has(Events::DATA | Events::END)
    }

    /// Whether its listeners would take bytes now.
    #[inline]
    #[cfg(feature = "fetch")]
    pub fn is_flowing(&self) -> bool {
        self.is_open() && self.is_asked_for() && !self.pause.get().is_on()
    }

    pub fn put_back(&self, bytes: Bytes) {
        if self.is_open() {
            self.returned.borrow_mut().push(bytes);
        }
    }

    #[inline]
    pub fn has_returned_bytes(&self) -> bool {
        !self.returned.borrow().is_empty()
    }

    /// This and the next two return false if a listener panicked.
    #[inline]
    pub fn deliver(&self, piece: &[u8]) -> bool {
        self.has_delivered.set(self.has_delivered.get() || !piece.is_empty());
        piece.is_empty() || self.listeners.emit(Event::Data(piece))
    }

    pub fn deliver_returned(&self) -> bool {
        let piece = self.returned.borrow_mut().pop();
        self.deliver(&piece.unwrap_or_default())
    }

    #[inline]
    pub fn end(&self) -> bool {
        self.stage.set(Stage::Ended);
        self.listeners.emit(Event::End) & self.listeners.emit(Event::Close(None))
    }

    /// Returns whether it was still open.
    pub fn fail(&self, error: io::Error) -> bool {
        let was_open = self.is_open();
        if was_open {
            self.stage.set(Stage::Failing);
            self.error.replace(Some(error));
            self.returned.take();
        }
        was_open
    }

    #[inline]
    pub fn announce_failure(&self) {
        if self.stage.get() == Stage::Failing {
            self.stage.set(Stage::Failed);
            let error = self.error.borrow().as_ref().map(copy_error);
            self.listeners.emit(Event::Close(error.as_ref()));
        }
    }

    /// Drops the listeners unheard.
    pub fn dismantle(&self) {
        self.fail(io::Error::other("the connection has left HTTP"));
        if !self.has_ended() {
            self.stage.set(Stage::Failed);
        }
        self.listeners.clear();
    }

    pub fn outcome(&self) -> Option<io::Result<()>> {
        self.is_over().then(|| self.error.borrow().as_ref().map(copy_error).map_or(Ok(()), Err))
    }

    pub fn past(&self) -> Option<Past> {
        Some(match self.outcome()? {
            Ok(()) if self.has_delivered.get() && !self.is_claimed.get() => Past::Read,
            Ok(()) => Past::Empty,
            Err(error) => Past::Lost(error),
        })
    }
}

/// Makes a type a source of bytes. It needs the methods `feed`, and `wake` for after a change to that.
macro_rules! source_of_feed {
    ($source:ty) => {
        impl $crate::stream::Source for $source {
            fn pause(&self) {
                self.feed().pause.update(|pause| pause.with_user(true));
                self.wake();
            }

            fn resume(&self) {
                self.feed().pause.update(|pause| pause.with_user(false));
                self.wake();
            }

            fn set_held(&self, held: bool) {
                self.feed().pause.update(|pause| pause.with_pipe(held));
                self.wake();
            }

            fn has_ended(&self) -> bool {
                self.feed().has_ended()
            }
        }

        impl $crate::stream::reading::Readable for $source {
            fn past(&self) -> Option<$crate::stream::reading::Past> {
                self.feed().past()
            }

            fn put_back(&self, bytes: $crate::stream::Bytes) {
                self.feed().put_back(bytes);
                self.wake();
            }

            fn set_claimed(&self, is_claimed: bool) {
                self.feed().is_claimed.set(is_claimed);
            }
        }
    };
}
pub(crate) use source_of_feed;
