//! Events, and the list of those who listen for them.
//!
//! There is one list for all of a stream's events. `on_data` and its siblings add a closure that
//! wants one kind; a protocol adds one object that wants several, which is cheaper to keep.

use std::any::Any;
use std::cell::RefCell;
use std::io;
use std::ops::BitOr;
use std::rc::Rc;

use super::listener_list::ListenerList;

/// Something that happened to a stream.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// An outgoing connection has been made.
    Connect,
    /// Bytes have arrived. They are only lent.
    Data(&'a [u8]),
    /// No more bytes will arrive.
    End,
    /// The queue has emptied after a write returned false.
    Drain,
    /// All that was written has been handed on. A listener hears this once.
    Flushed,
    /// The idle timeout has passed.
    Timeout,
    /// The stream is over, with the error if there was one.
    Close(Option<&'a io::Error>),
}

/// A set of kinds of [`Event`]. Combine them with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Events(u16);

impl Events {
    /// [`Event::Connect`].
    pub const CONNECT: Self = Self(1);
    /// [`Event::Data`].
    pub const DATA: Self = Self(1 << 1);
    /// [`Event::End`].
    pub const END: Self = Self(1 << 2);
    /// [`Event::Drain`].
    pub const DRAIN: Self = Self(1 << 3);
    /// [`Event::Flushed`].
    pub const FLUSHED: Self = Self(1 << 4);
    /// [`Event::Timeout`].
    pub const TIMEOUT: Self = Self(1 << 5);
    /// [`Event::Close`].
    pub const CLOSE: Self = Self(1 << 6);
    /// Beside `DATA`, asks a socket to end each event at a line's end. A pause, a close or the end
    /// of the socket's share of the turn can then come between any two lines.
    pub(crate) const BY_LINE: Self = Self(1 << 7);
    /// Beside other kinds, makes the listener leave after the first event that it hears.
    pub const ONCE: Self = Self(1 << 8);
    /// Every kind of event.
    pub(crate) const ALL: Self = Self((1 << 7) - 1);

    #[inline]
    pub(crate) fn without(self, kinds: Self) -> Self {
        Self(self.0 & !kinds.0)
    }

    #[inline]
    pub(crate) fn has(self, kind: Self) -> bool {
        self.0 & kind.0 != 0
    }
}

impl BitOr for Events {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Event<'_> {
    #[inline]
    fn name(self) -> &'static str {
        match self {
            Self::Connect => "on_connect",
            Self::Data(_) => "on_data",
            Self::End => "on_end",
            Self::Drain => "on_drain",
            Self::Flushed => "on_flushed",
            Self::Timeout => "on_timeout",
            Self::Close(_) => "on_close",
        }
    }

    /// Its kind, and the kinds that a listener has no more use for once it has happened.
    #[inline]
    pub(super) fn kind_and_spent(self) -> (Events, Events) {
        let none = Events::default();
        match self {
            Self::Connect => (Events::CONNECT, Events::CONNECT),
            Self::Data(_) => (Events::DATA, none),
            Self::End => (Events::END, Events::END | Events::DATA | Events::BY_LINE),
            Self::Drain => (Events::DRAIN, none),
            Self::Flushed => (Events::FLUSHED, Events::FLUSHED),
            Self::Timeout => (Events::TIMEOUT, none),
            Self::Close(_) => (Events::CLOSE, Events::ALL),
        }
    }
}

/// An object that hears a stream's events, each in a callback scope of its own.
pub trait Listener: Any {
    /// Called for each event of the kinds that it was added for.
    fn on_event(self: Rc<Self>, event: Event<'_>);
}

/// A closure can be a listener: no listener is ever called from inside itself.
impl<F: FnMut(Event<'_>) + 'static> Listener for RefCell<F> {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        (self.borrow_mut())(event);
    }
}

pub(crate) type Listeners = ListenerList<dyn Listener>;

impl Listeners {
    /// Returns false if a listener panicked.
    #[inline]
    pub fn emit(&self, event: Event<'_>) -> bool {
        let (kind, spent) = event.kind_and_spent();
        !self.wanted().has(kind | spent)
            || self.emit_with(event.name(), kind, spent, |it| it.on_event(event))
    }

    /// The first listener that is an `L`.
    pub fn find<L: Listener>(&self) -> Option<Rc<L>> {
        self.find_map(|listener| (Rc::clone(listener) as Rc<dyn Any>).downcast().ok())
    }
}
