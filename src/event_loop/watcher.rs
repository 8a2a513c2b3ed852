//! Watchers: how sockets, and all else that is not built into the loop, plug into it.
//!
//! A watcher is an object that the loop owns, and calls at the four moments that [`Watch`] lists.
//! Its index in the table is its mio token, which the kernel hands back with each event. Such an
//! index is freed only in the close phase, after all of the poll's events have been handed out, so
//! an event can never reach a later watcher with the same index.

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::marker::PhantomData;
use std::mem::replace;
use std::rc::Rc;

use mio::event::Source;

use super::NotSend;
use super::observer::{Call, Detail};
use super::scope::caller;
use super::state::State;
use crate::context::Context;
use crate::speed::SPARE_CAPACITY;
use crate::table::{Key, Table};
use crate::{Origin, Readiness};

/// The calls that the loop makes to the object behind a [`Watcher`]. A panic in one closes it.
#[allow(unused_variables)]
pub trait Watch: Any {
    /// Poll phase: a registered source may be ready. The kernel says so only once, so either work
    /// until `WouldBlock`, or remember what is left and call [`Watcher::run_again`].
    fn on_ready(&self, watcher: Watcher, readiness: Readiness) {}

    /// Pending phase, once after [`Watcher::run_again`].
    fn on_run_again(&self, watcher: Watcher) {}

    /// The end of the current phase, once after [`Watcher::run_at_end_of_phase`].
    fn on_end_of_phase(&self, watcher: Watcher) {}

    /// Close phase, once after [`Watcher::close`]. Afterwards the loop lets go of the object.
    fn on_close(&self, watcher: Watcher) {}

    /// What to call it in the list of open handles and in a trace.
    fn kind(&self) -> &'static str {
        "watcher"
    }

    /// What tells it from others in that list, such as an address. Any callback may ask for this.
    fn detail(&self) -> String {
        String::new()
    }
}

/// A handle to an object that the loop owns and calls. For one source and one closure, use
/// [`watch`](crate::watch).
///
/// It keeps the loop alive until it is closed or unref'd. Dropping the handle does nothing, and
/// a handle that outlives its object is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Watcher(pub(crate) Key, pub(crate) NotSend);

#[derive(Default)]
pub(crate) struct Watchers {
    pub table: Table<Entry>,
    /// One for each [`Request`].
    pub queues: [VecDeque<Watcher>; 5],
    /// How many of the entries are referenced.
    pub keeping_alive: usize,
}

pub(crate) struct Entry {
    pub object: Rc<dyn Watch>,
    pub origin: Origin,
    pub context: Option<Context>,
    pub referenced: bool,
    /// Whether the list of open handles shows it.
    pub listed: bool,
    /// Which of the queues it is in, so that asking twice gives one call.
    queued: [bool; 5],
}

/// The calls that a watcher can ask for. Each has a queue, which its phase serves.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Request {
    RunAgain,
    EndOfPhase,
    Close,
    /// These last two serve `hooks.rs`, through `on_run_again`. They do not keep the loop awake.
    Prepare,
    Check,
}

impl Watcher {
    /// Hands `object` to the loop.
    #[track_caller]
    pub fn new(object: Rc<impl Watch>) -> Self {
        let (state, origin, context) = (State::current(), caller(), Context::current());
        let queued = [false; 5];
        let entry = Entry { object, origin, context, referenced: true, listed: true, queued };
        let key = state.work.watchers.borrow_mut().table.insert(entry);
        state.work.watchers.borrow_mut().keeping_alive += 1;
        state.report(Detail::WatcherOpened(key));
        Self(key, PhantomData)
    }

    /// The object, if it is a `T` and its close phase has not passed.
    #[inline]
    pub fn get<T: Watch>(&self) -> Option<Rc<T>> {
        let object: Rc<dyn Any> = self.with_entry(|entry| Rc::clone(&entry.object))?;
        object.downcast().ok()
    }

    /// Sends the events of `source` to [`Watch::on_ready`].
    pub fn register(
        &self,
        source: &mut (impl Source + ?Sized),
        interest: mio::Interest,
    ) -> io::Result<()> {
        let token = mio::Token(self.0.index as usize);
        self.loop_if_open()?.poll()?.registry().register(source, token, interest)
    }

    /// Stops the events of `source`. Call it before dropping a source: if its descriptor has been
    /// duplicated, closing it is not enough.
    pub fn deregister(&self, source: &mut (impl Source + ?Sized)) -> io::Result<()> {
        self.loop_if_open()?.poll()?.registry().deregister(source)
    }

    /// Asks for [`Watch::on_run_again`] in the next pending phase. The loop will not sleep first.
    pub fn run_again(&self) {
        self.request(Request::RunAgain);
    }

    /// Asks for [`Watch::on_end_of_phase`], to do once what several callbacks may ask for.
    pub fn run_at_end_of_phase(&self) {
        self.request(Request::EndOfPhase);
    }

    /// Stops all calls but one: [`Watch::on_close`], in the next close phase.
    pub fn close(&self) {
        self.request(Request::Close);
    }

    /// Lets the loop end while this watcher is still open.
    pub fn unref(&self) -> Self {
        self.set_referenced(false)
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.set_referenced(true)
    }

    /// [`reref`](Self::reref) if `referenced`, and otherwise [`unref`](Self::unref).
    pub fn set_referenced(&self, referenced: bool) -> Self {
        if let Some(state) = State::try_current()
            && let Watchers { table, keeping_alive, .. } = &mut *state.work.watchers.borrow_mut()
            && let Some(entry) = table.get_mut(self.0)
        {
            *keeping_alive -= usize::from(replace(&mut entry.referenced, referenced));
            *keeping_alive += usize::from(referenced);
        }
        *self
    }

    /// Frees the index at once. Before the close phase, that is safe only if no source was registered.
    #[inline]
    pub(crate) fn remove(self) -> Option<Entry> {
        let state = State::try_current()?;
        let entry = state.work.watchers.borrow_mut().table.remove(self.0)?;
        state.work.watchers.borrow_mut().keeping_alive -= usize::from(entry.referenced);
        state.report(Detail::WatcherRemoved(self.0));
        Some(entry)
    }

    #[inline]
    pub(crate) fn with_entry<R>(&self, action: impl FnOnce(&mut Entry) -> R) -> Option<R> {
        State::try_current()?.work.watchers.borrow_mut().table.get_mut(self.0).map(action)
    }

    fn loop_if_open(&self) -> io::Result<Rc<State>> {
        let state = self.with_entry(|_| State::current());
        state.ok_or_else(|| io::Error::other("the watcher is closed"))
    }

    #[inline]
    pub(crate) fn request(&self, request: Request) {
        let was_queued =
            self.with_entry(|entry| replace(&mut entry.queued[request as usize], true));
        if was_queued == Some(false) {
            let state = State::current();
            state.work.watchers.borrow_mut().queues[request as usize].push_back(*self);
            state.report(Detail::Queued(Call::Requested(request, self.0)));
        }
    }

    /// Calls one of the object's methods in a callback scope. A closing one gets only `on_close`.
    #[inline]
    pub(crate) fn call(self, state: &State, call: Call, method: impl FnOnce(&dyn Watch)) {
        let found = state.work.watchers.borrow().table.get(self.0).and_then(|entry| {
            let is_wanted = !entry.is_closing() || call == Call::Requested(Request::Close, self.0);
            is_wanted.then(|| (Rc::clone(&entry.object), entry.origin, entry.context.clone()))
        });
        let Some((object, origin, context)) = found else {
            return state.report(Detail::Cancelled(call));
        };
        if !state.run(call, origin, move || Context::enter(context, || method(&*object))) {
            self.close();
        }
    }
}

impl Entry {
    pub fn is_closing(&self) -> bool {
        self.queued[Request::Close as usize]
    }
}

impl Watchers {
    pub fn has_work_ready(&self) -> bool {
        self.queues[..Request::Prepare as usize].iter().any(|queue| !queue.is_empty())
    }
}

pub(super) fn run_ready(state: &State, events: &mio::Events) {
    state.report(Detail::Polled);
    for event in events {
        let key = state.work.watchers.borrow().table.key_at(event.token().0);
        if let Some(watcher) = key.map(|key| Watcher(key, PhantomData)) {
            watcher.call(state, Call::Ready(watcher.0), |it| it.on_ready(watcher, event.into()));
        }
    }
}

/// Serves the watchers that are in one of the queues now, but not those that join it meanwhile.
#[inline]
pub(super) fn run_requested(state: &State, request: Request) {
    let count = state.work.watchers.borrow().queues[request as usize].len();
    if count > 0 {
        serve(state, request, count);
    }
}

fn serve(state: &State, request: Request, count: usize) {
    let watchers = &state.work.watchers;
    let next = |_| watchers.borrow_mut().queues[request as usize].pop_front();
    for watcher in (0..count).filter_map(next) {
        // It may ask again from now on. A request to close stays, to keep all other calls away.
        watcher.with_entry(|entry| entry.queued[request as usize] = request == Request::Close);
        watcher.call(state, Call::Requested(request, watcher.0), |object| match request {
            Request::RunAgain | Request::Prepare | Request::Check => object.on_run_again(watcher),
            Request::EndOfPhase => object.on_end_of_phase(watcher),
            Request::Close => object.on_close(watcher),
        });
        if request == Request::Close
            && let Some(entry) = watcher.remove()
        {
            // Dropping the object drops the user's closures, and that is user code too.
            state.run(Call::Drop, entry.origin, move || drop(entry));
        }
    }
    watchers.borrow_mut().queues[request as usize].shrink_to(SPARE_CAPACITY);
}
