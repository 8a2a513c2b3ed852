//! Watchers: how anything outside the loop's core, sockets included, plugs into it.
//!
//! A watcher is an object that the loop owns and calls at four moments (see [`Watch`]). Its slot
//! in the table is its mio token. The slot is freed only in the close phase, after the poll's
//! events have all been handed out, so an event can never reach a newcomer to the slot.

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::marker::PhantomData;
use std::rc::Rc;

use mio::event::{Event, Source};

use super::NotSend;
use super::queue::SPARE_ENTRIES;
use super::scope::{Call, Origin, caller, run_callback};
use super::state::{with_loop, with_loop_or_panic};
use super::table::{Key, Table, set_referenced};
use crate::inspect::probe;

/// The calls that the loop makes to the object behind a [`Watcher`].
///
/// Each runs in a callback scope. A panic closes the watcher.
#[allow(unused_variables)]
pub trait Watch: Any {
    /// Poll phase: a registered source may be ready. Events are edge-triggered, so either work
    /// until `WouldBlock`, or remember what is left and call [`Watcher::run_again`].
    fn on_ready(&self, watcher: Watcher, readiness: Readiness) {}

    /// Pending phase, once after [`Watcher::run_again`].
    fn on_run_again(&self, watcher: Watcher) {}

    /// The end of the current phase, once after [`Watcher::run_at_end_of_phase`].
    fn on_end_of_phase(&self, watcher: Watcher) {}

    /// Close phase, once after [`Watcher::close`]. Afterwards the loop lets go of the object.
    fn on_close(&self, watcher: Watcher) {}

    /// What to call it in the list of [handles](crate::inspect::handles) and in a trace.
    fn kind(&self) -> &'static str {
        "watcher"
    }

    /// What tells it from others in that list, such as an address. Any callback may ask for this.
    fn detail(&self) -> String {
        String::new()
    }
}

/// What the kernel said about a source. These are hints: only the call itself tells the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Readiness {
    /// A read is worth trying: it may give bytes, the end of the stream or an error.
    pub readable: bool,
    /// A write is worth trying.
    pub writable: bool,
    /// The peer has finished sending. Bytes may still be waiting.
    pub read_closed: bool,
    /// An error is waiting on the source.
    pub error: bool,
    /// Urgent data has arrived.
    pub priority: bool,
}

impl Readiness {
    pub(super) fn of(event: &Event) -> Self {
        let (read_closed, error) = (event.is_read_closed(), event.is_error());
        Self {
            // A pipe whose writer has gone is reported as closed, but not as readable.
            readable: event.is_readable() || read_closed || error,
            writable: event.is_writable() || event.is_write_closed() || error,
            read_closed,
            error,
            priority: event.is_priority(),
        }
    }
}

/// A handle to an object that the loop owns and calls. For one source and one closure, use
/// [`watch`](crate::watch).
///
/// It keeps the loop alive until it is closed or unref'd. Dropping the handle does nothing, and
/// a handle that outlives its object is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Watcher(pub(crate) Key, pub(crate) NotSend);

impl Watcher {
    /// Hands `object` to the loop.
    #[track_caller]
    pub fn new(object: Rc<impl Watch>) -> Self {
        Self::new_with(|_| object)
    }

    /// [`new`](Self::new) for an object that wants to hold its own handle.
    #[track_caller]
    pub fn new_with<T: Watch>(make: impl FnOnce(Self) -> Rc<T>) -> Self {
        let (object, origin) = (NOTHING.with(Rc::clone), caller());
        let entry = Entry {
            object,
            origin,
            referenced: true,
            listed: true,
            go_between: false,
            queued: [false; 3],
        };
        let watcher = with_loop_or_panic(|state| {
            state.watchers.referenced += 1;
            Self(state.watchers.table.insert(entry), PhantomData)
        });
        let if_make_panics = CloseOnDrop(watcher);
        let object = make(watcher);
        std::mem::forget(if_make_panics);
        probe::note(|| probe::Event::Opened(watcher.0, &*object));
        with_loop_or_panic(|state| state.watchers.table[watcher.0.slot()].object = object);
        watcher
    }

    /// The object, if it is a `T` and its close phase has not passed.
    #[inline(always)]
    pub fn get<T: Watch>(&self) -> Option<Rc<T>> {
        let object: Rc<dyn Any> =
            with_loop(|state| Some(Rc::clone(&state.watchers.table.get_mut(self.0)?.object)))??;
        object.downcast().ok()
    }

    /// Sends the events of `source` to [`Watch::on_ready`].
    pub fn register(
        &self,
        source: &mut (impl Source + ?Sized),
        interest: mio::Interest,
    ) -> io::Result<()> {
        self.with_registry(|registry| {
            registry.register(source, mio::Token(self.0.slot()), interest)
        })
    }

    /// Stops the events of `source`. Call it before dropping a source: if its descriptor has been
    /// duplicated, closing it is not enough.
    pub fn deregister(&self, source: &mut (impl Source + ?Sized)) -> io::Result<()> {
        self.with_registry(|registry| registry.deregister(source))
    }

    /// Asks for [`Watch::on_run_again`] in the next pending phase. The loop will not sleep first.
    pub fn run_again(&self) {
        self.enqueue(Queue::Pending);
    }

    /// Asks for [`Watch::on_end_of_phase`], to do once what several callbacks may ask for.
    #[inline]
    pub fn run_at_end_of_phase(&self) {
        self.enqueue(Queue::EndOfPhase);
    }

    /// Stops all calls but one: [`Watch::on_close`], in the next close phase.
    pub fn close(&self) {
        self.enqueue(Queue::Closing);
    }

    /// Lets the loop end while this watcher is still open.
    pub fn unref(&self) -> Self {
        self.set_referenced(false)
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.set_referenced(true)
    }

    /// [`unref`](Self::unref) for a part of something else, which the list of handles leaves out.
    pub(crate) fn unlist(&self) -> Self {
        self.set_listed(false);
        self.unref()
    }

    pub(crate) fn set_listed(&self, listed: bool) {
        self.change(|entry| entry.listed = listed);
    }

    pub(crate) fn set_origin(&self, origin: Origin) {
        self.change(|entry| entry.origin = origin);
    }

    /// For an object whose own code is quick, so that only its listeners need to be timed.
    #[cfg(feature = "net")]
    pub(crate) fn set_go_between(&self, go_between: bool) {
        self.change(|entry| entry.go_between = go_between);
    }

    #[inline]
    fn change(&self, change: impl FnOnce(&mut Entry)) {
        with_loop(|state| state.watchers.table.get_mut(self.0).map(change));
    }

    pub(crate) fn set_referenced(&self, referenced: bool) -> Self {
        with_loop(|state| {
            let Watchers { table, referenced: count, .. } = &mut state.watchers;
            table
                .get_mut(self.0)
                .map(|entry| set_referenced(&mut entry.referenced, count, referenced))
        });
        *self
    }

    #[inline]
    fn enqueue(&self, queue: Queue) {
        with_loop(|state| {
            if let Some(entry) = state.watchers.table.get_mut(self.0)
                && !std::mem::replace(&mut entry.queued[queue as usize], true)
            {
                probe::note(|| probe::Event::Queued(queue.call(self.0), entry.origin));
                state.watchers.queues[queue as usize].push_back(*self);
            }
        });
    }

    fn with_registry(
        &self,
        action: impl FnOnce(&mio::Registry) -> io::Result<()>,
    ) -> io::Result<()> {
        let poll =
            with_loop(|state| state.watchers.table.get_mut(self.0).map(|_| Rc::clone(&state.poll)));
        let poll = poll.flatten().ok_or_else(|| io::Error::other("the watcher is closed"))?;
        action(poll.borrow().registry())
    }

    /// Makes one call to the object, unless it is closing.
    #[inline]
    pub(super) fn call(self, call: Call, hook: impl FnOnce(&dyn Watch)) {
        let found = with_loop_or_panic(|state| {
            let entry = state.watchers.table.get_mut(self.0)?;
            (!entry.queued[Queue::Closing as usize])
                .then(|| (Rc::clone(&entry.object), entry.origin, entry.go_between))
        });
        let Some((object, origin, go_between)) = found else {
            return probe::note(|| probe::Event::Cancelled(call));
        };
        let finished = run_callback(call, origin, || {
            if !go_between {
                probe::resume();
            }
            hook(&*object);
        });
        if !finished {
            self.close();
        }
    }
}

#[derive(Clone, Copy)]
enum Queue {
    Pending,
    EndOfPhase,
    Closing,
}

impl Queue {
    #[inline]
    fn call(self, watcher: Key) -> Call {
        match self {
            Self::Pending => Call::RunAgain(watcher),
            Self::EndOfPhase => Call::EndOfPhase(watcher),
            Self::Closing => Call::Close(watcher),
        }
    }
}

struct Entry {
    object: Rc<dyn Watch>,
    origin: Origin,
    referenced: bool,
    listed: bool,
    go_between: bool,
    /// Which queues hold this watcher, so that asking twice gives one call.
    queued: [bool; 3],
}

#[derive(Default)]
pub(crate) struct Watchers {
    table: Table<Entry>,
    queues: [VecDeque<Watcher>; 3],
    pub referenced: usize,
}

impl Watchers {
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn has_work_ready(&self) -> bool {
        self.queues.iter().any(|queue| !queue.is_empty())
    }

    /// Each open watcher's object and origin, and whether it is referenced.
    pub fn list(&self) -> impl Iterator<Item = (Rc<dyn Watch>, Origin, bool)> {
        let is_open = |entry: &&Entry| entry.listed && !entry.queued[Queue::Closing as usize];
        let open = self.table.values().filter(is_open);
        open.map(|entry| (Rc::clone(&entry.object), entry.origin, entry.referenced))
    }

    /// The watcher that an event is for.
    #[inline]
    pub(super) fn find(&self, mio::Token(slot): mio::Token) -> Option<Watcher> {
        let key = Key::new(slot, self.table.serial_at(slot)?);
        probe::note(|| probe::Event::Queued(Call::Ready(key), self.table[slot].origin));
        Some(Watcher(key, PhantomData))
    }

    pub fn release_spare_memory(&mut self) {
        self.table.release_spare_memory();
        self.queues.iter_mut().for_each(|queue| queue.shrink_to(SPARE_ENTRIES));
    }
}

pub(super) fn run_ready(watcher: Watcher, readiness: Readiness) {
    watcher.call(Call::Ready(watcher.0), |object| object.on_ready(watcher, readiness));
}

pub(super) fn run_pending() {
    run_requested(Queue::Pending, |object, watcher| object.on_run_again(watcher));
}

pub(super) fn run_end_of_phase() {
    run_requested(Queue::EndOfPhase, |object, watcher| object.on_end_of_phase(watcher));
}

fn run_requested(queue: Queue, hook: impl Fn(&dyn Watch, Watcher)) {
    for watcher in batch(queue) {
        with_loop_or_panic(|state| {
            state
                .watchers
                .table
                .get_mut(watcher.0)
                .map(|entry| entry.queued[queue as usize] = false)
        });
        watcher.call(queue.call(watcher.0), |object| hook(object, watcher));
    }
}

pub(super) fn run_closing() {
    for watcher in batch(Queue::Closing) {
        let (object, origin) = with_loop_or_panic(|state| {
            let entry = &state.watchers.table[watcher.0.slot()];
            (Rc::clone(&entry.object), entry.origin)
        });
        run_callback(Call::Close(watcher.0), origin, || object.on_close(watcher));
        watcher.unref();
        with_loop_or_panic(|state| state.watchers.table.remove(watcher.0));
        // Dropping the object drops the user's closures, and that is user code too.
        run_callback(Call::Drop, origin, || drop(object));
    }
}

/// The watchers that are in `queue` now, taken out one at a time.
fn batch(queue: Queue) -> impl Iterator<Item = Watcher> {
    let length = with_loop_or_panic(|state| state.watchers.queues[queue as usize].len());
    (0..length).map_while(move |_| {
        with_loop_or_panic(|state| state.watchers.queues[queue as usize].pop_front())
    })
}

/// Stands in for an object that is still being made.
struct Nothing;

impl Watch for Nothing {}

thread_local! {
    static NOTHING: Rc<Nothing> = Rc::new(Nothing);
}

/// Ties a watcher's life to a value's.
#[derive(Debug)]
pub(crate) struct CloseOnDrop(pub Watcher);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Keeps the loop alive until the result is dropped. `kind` says what for.
#[track_caller]
pub(crate) fn keep_alive(kind: &'static str) -> CloseOnDrop {
    struct Reason(&'static str);

    impl Watch for Reason {
        fn kind(&self) -> &'static str {
            self.0
        }
    }

    CloseOnDrop(Watcher::new(Rc::new(Reason(kind))))
}
