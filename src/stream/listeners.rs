//! Events, and the list of those who listen for them.
//!
//! There is one list for all of a stream's events. `on_data` and its siblings add a closure that
//! wants one kind; a protocol adds one object that wants several, which is cheaper to keep.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::io;
use std::ops::BitOr;
use std::rc::Rc;

use smallvec::SmallVec;

use crate::extend::Scope;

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
pub struct Events(u8);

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
    fn kind_and_spent(self) -> (Events, Events) {
        let none = Events::default();
        match self {
            Self::Connect => (Events::CONNECT, Events::CONNECT),
            Self::Data(_) => (Events::DATA, none),
            Self::End => (Events::END, Events::END | Events::DATA | Events::BY_LINE),
            Self::Drain => (Events::DRAIN, none),
            Self::Flushed => (Events::FLUSHED, Events::FLUSHED),
            Self::Timeout => (Events::TIMEOUT, none),
            Self::Close(_) => (Events::CLOSE, Events(u8::MAX)),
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

struct Entry {
    /// `None` once removed. The entry stays until no emit depends on the positions.
    listener: Option<(Rc<dyn Listener>, Scope)>,
    events: Events,
}

#[derive(Default)]
pub(crate) struct Listeners {
    /// Most streams have one listener, and then the list needs no allocation.
    entries: RefCell<SmallVec<[Entry; 1]>>,
    wanted: Cell<Events>,
    emitting: Cell<bool>,
    /// A listener was removed during an emit.
    has_gaps: Cell<bool>,
}

impl Listeners {
    #[track_caller]
    pub fn add(&self, events: Events, listener: Rc<dyn Listener>) {
        let entry = Entry { listener: Some((listener, Scope::capture())), events };
        self.entries.borrow_mut().push(entry);
        self.wanted.set(self.wanted.get() | events);
    }

    /// The kinds that someone listens for.
    #[inline]
    pub fn wanted(&self) -> Events {
        self.wanted.get()
    }

    /// Calls those who were listening when it began, oldest first. False if one of them panicked.
    #[inline]
    pub fn emit(&self, event: Event<'_>) -> bool {
        let (kind, spent) = event.kind_and_spent();
        !self.wanted().has(kind | spent) || self.call_each(event, kind, spent)
    }

    #[inline(never)]
    fn call_each(&self, event: Event<'_>, kind: Events, spent: Events) -> bool {
        self.emitting.set(true);
        let count = self.entries.borrow().len();
        let mut all_finished = true;
        for position in 0..count {
            all_finished &= match self.prepare(position, kind, spent) {
                Some((listener, scope, true)) => {
                    scope.call(event.name(), move || listener.on_event(event))
                }
                Some((listener, scope, false)) => scope.drop_listener(listener),
                None => true,
            };
        }
        self.emitting.set(false);
        if self.has_gaps.take() || spent != Events::default() {
            self.tidy();
        }
        all_finished
    }

    #[inline]
    fn prepare(
        &self,
        position: usize,
        kind: Events,
        spent: Events,
    ) -> Option<(Rc<dyn Listener>, Scope, bool)> {
        let entry = &mut self.entries.borrow_mut()[position];
        let hears = entry.events.has(kind);
        entry.events.0 &= !spent.0;
        let listener = match entry.events.0 {
            0 => entry.listener.take(),
            _ if hears => entry.listener.clone(),
            _ => None,
        };
        listener.map(|(listener, scope)| (listener, scope, hears))
    }

    /// The first listener that is an `L`.
    pub fn find<L: Listener>(&self) -> Option<Rc<L>> {
        let entries = self.entries.borrow();
        entries.iter().find_map(|entry| (entry.listener.clone()?.0 as Rc<dyn Any>).downcast().ok())
    }

    /// Takes `events` away from the listeners that are `L`s.
    pub fn narrow<L: Listener>(&self, events: Events) {
        for entry in self.entries.borrow_mut().iter_mut() {
            if entry
                .listener
                .as_ref()
                .is_some_and(|(listener, _)| (&**listener as &dyn Any).is::<L>())
            {
                entry.events.0 &= !events.0;
            }
        }
        self.tidy();
    }

    pub fn remove_if(&self, unwanted: impl Fn(&dyn Listener, Events) -> bool) {
        let removed: SmallVec<[_; 2]> = (self.entries.borrow_mut().iter_mut())
            .filter_map(|entry| {
                entry.listener.take_if(|(listener, _)| unwanted(&**listener, entry.events))
            })
            .collect();
        self.tidy();
        drop(removed);
    }

    #[cfg(feature = "http")]
    pub fn clear(&self) {
        self.remove_if(|_, _| true);
    }

    fn tidy(&self) {
        let mut entries = self.entries.borrow_mut();
        let live = entries.iter().filter(|entry| entry.listener.is_some());
        self.wanted.set(live.fold(Events::default(), |all, entry| all | entry.events));
        self.has_gaps.set(self.emitting.get());
        if !self.emitting.get() {
            entries.retain(|entry| entry.listener.is_some());
        }
    }
}
