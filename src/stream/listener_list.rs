//! The one list of listeners, under streams, servers, datagram sockets and WebSockets.
//!
//! Its rules hold for all of them. Listeners are called oldest first, each in a callback scope of
//! its own, and any of them may add or remove others. One that is added during an event does not hear
//! that event. A panic does not keep the event from the rest: the owner is told afterwards.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;

use super::Events;
use crate::extend::Scope;

pub(crate) struct ListenerList<L: ?Sized> {
    /// Most lists have one listener, and then they need no allocation.
    entries: RefCell<SmallVec<[Entry<L>; 1]>>,
    wanted: Cell<Events>,
    emitting: Cell<bool>,
    /// A listener has gone during an emit, and its entry is still to be removed.
    has_gaps: Cell<bool>,
}

struct Entry<L: ?Sized> {
    /// `None` once removed. The entry stays until no emit depends on the positions.
    listener: Option<(Rc<L>, Scope)>,
    events: Events,
}

impl<L: ?Sized> Default for ListenerList<L> {
    fn default() -> Self {
        let (entries, wanted, emitting, has_gaps) = Default::default();
        Self { entries, wanted, emitting, has_gaps }
    }
}

impl<L: ?Sized> ListenerList<L> {
    #[track_caller]
    pub fn add(&self, events: Events, listener: Rc<L>) {
        let entry = Entry { listener: Some((listener, Scope::capture())), events };
        self.entries.borrow_mut().push(entry);
        self.wanted.set(self.wanted.get() | events);
    }

    /// The kinds of event that someone listens for.
    #[inline]
    pub fn wanted(&self) -> Events {
        self.wanted.get()
    }

    /// Calls those who listen for `kind`, and takes the `spent` kinds away from all. Returns false if
    /// one of them panicked.
    // Out of line, it leaves its callers' check for any listener small enough to be inlined. A plain
    // request has four events that nobody hears, and those calls were 1.4% of `http-pipelined`.
    #[inline(never)]
    pub fn emit_with(
        &self,
        name: &'static str,
        kind: Events,
        spent: Events,
        mut call: impl FnMut(Rc<L>),
    ) -> bool {
        // A microtask that runs between two listeners may emit on this very list.
        let is_nested = self.emitting.replace(true);
        let count = self.entries.borrow().len();
        let (mut all_finished, mut is_claimed) = (true, false);
        for position in 0..count {
            let mut entries = self.entries.borrow_mut();
            let Entry { listener, events } = &mut entries[position];
            let mut hears = events.has(kind) && listener.is_some();
            if hears && events.has(Events::ONCE) {
                // Of several who each wait for one piece of data, only the first gets this one.
                hears = kind != Events::DATA || !std::mem::replace(&mut is_claimed, true);
                *events = if hears { Events::default() } else { *events };
            }
            *events = events.without(spent);
            let found = if events.has(Events::ALL) {
                listener.as_ref().filter(|_| hears).cloned()
            } else {
                self.has_gaps.set(true);
                listener.take()
            };
            drop(entries);
            all_finished &= match found {
                Some((listener, scope)) if hears => scope.call(name, || call(listener)),
                Some((listener, scope)) => scope.drop_listener(listener),
                None => true,
            };
        }
        self.emitting.set(is_nested);
        if self.has_gaps.take() || spent != Events::default() {
            self.tidy();
        }
        all_finished
    }

    pub fn find_map<T>(&self, pick: impl Fn(&Rc<L>) -> Option<T>) -> Option<T> {
        self.entries.borrow().iter().find_map(|entry| pick(&entry.listener.as_ref()?.0))
    }

    /// Replaces each listener's kinds with what `keep` returns, and drops those that have none left.
    pub fn retain(&self, keep: impl Fn(&Rc<L>, Events) -> Events) {
        let mut removed = SmallVec::<[_; 2]>::new();
        for Entry { listener, events } in self.entries.borrow_mut().iter_mut() {
            *events = listener.as_ref().map_or(*events, |(listener, _)| keep(listener, *events));
            removed.extend(listener.take_if(|_| !events.has(Events::ALL)));
        }
        self.tidy();
        drop(removed);
    }

    pub fn remove(&self, unwanted: &Rc<L>) {
        self.retain(|listener, events| match Rc::ptr_eq(listener, unwanted) {
            true => Events::default(),
            false => events,
        });
    }

    #[cfg(feature = "http")]
    pub fn clear(&self) {
        self.retain(|_, _| Events::default());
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

/// The list for an owner that has only one kind of event. `F` is a `dyn FnMut`.
pub(crate) type CallbackList<F> = ListenerList<RefCell<F>>;

impl<F: ?Sized> CallbackList<F> {
    #[track_caller]
    pub fn push(&self, listener: Rc<RefCell<F>>) {
        self.add(Events::DATA, listener);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.wanted().has(Events::DATA)
    }

    /// Returns false if one of them panicked.
    #[inline]
    pub fn call_each(&self, name: &'static str, mut call: impl FnMut(&mut F)) -> bool {
        self.is_empty()
            || self
                .emit_with(name, Events::DATA, Events::default(), |it| call(&mut it.borrow_mut()))
    }
}
