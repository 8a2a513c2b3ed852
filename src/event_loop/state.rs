//! Everything that a loop owns, as one value, and the thread-local through which it is found.
//!
//! One rule makes every call legal from every callback: **no `RefCell` that user code can reach is
//! borrowed while user code runs**, and dropping a user's value is user code too. So the loop takes a
//! callback out of its queue first, and only then calls it or drops it.

use std::any::Any;
use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeSet;
use std::io;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;

use super::inbox::Inbox;
use super::observer::Observer;
use super::scope::OnPanic;
use super::watcher::Watchers;
use crate::speed::Queue;
use crate::timer::Timers;
use crate::timer::clock::Clock;

thread_local! {
    /// The `EventLoop` empties this when it is dropped, so it needs no destructor of its own.
    static CURRENT: ManuallyDrop<RefCell<Option<Rc<State>>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

pub(crate) struct State {
    /// `None` if whoever drives the loop brings its events, and not the kernel.
    pub poll: Option<RefCell<mio::Poll>>,
    pub events: RefCell<mio::Events>,
    pub clock: Clock,
    pub inbox: Arc<Inbox>,
    pub work: Work,
    pub observer: Box<dyn Observer>,
    pub observer_wants_details: Cell<bool>,
    pub on_panic: OnPanic,
    /// The first contained panic that has yet to be reported, and how many there have been.
    pub panics: RefCell<Option<(String, u64)>>,
    pub turns: Cell<u64>,
    pub is_running: Cell<bool>,
    pub is_draining_ticks: Cell<bool>,
    pub stop_requested: Cell<bool>,
    /// Whether the latest turn left nothing to keep the loop alive.
    pub is_done: Cell<bool>,
}

/// The parts that hold the program's callbacks and values.
#[derive(Default)]
pub(crate) struct Work {
    pub ticks: RefCell<Queue>,
    pub microtasks: RefCell<Queue>,
    pub immediates: RefCell<Queue>,
    /// The numbers of those immediates that have been unref'd.
    pub unreferenced_immediates: RefCell<BTreeSet<u64>>,
    pub timers: RefCell<Timers>,
    pub watchers: RefCell<Watchers>,
    /// Jobs from other threads that have been taken from the inbox, and have yet to run.
    pub jobs: RefCell<Queue>,
    /// What the layers above keep for each loop, such as the HTTP client's connections.
    pub locals: RefCell<Vec<Rc<dyn Any>>>,
}

impl State {
    /// This thread's loop. A handle's methods use this, and do nothing if the loop has gone.
    #[inline]
    pub fn try_current() -> Option<Rc<Self>> {
        CURRENT.with(|current| current.borrow().clone())
    }

    /// This thread's loop, for functions that create something and so cannot do without one.
    #[inline]
    #[track_caller]
    pub fn current() -> Rc<Self> {
        Self::try_current().expect(
            "this thread has no event loop: call this inside `tidewheel::run`, or create an `EventLoop` first",
        )
    }

    pub fn poll(&self) -> io::Result<RefMut<'_, mio::Poll>> {
        self.poll.as_ref().map(RefCell::borrow_mut).ok_or_else(crate::error::no_poll)
    }

    /// Makes `state` this thread's loop. Swapping states is all it takes to run several on one thread.
    pub fn set_current(state: Option<Rc<Self>>) {
        CURRENT.with(|current| current.replace(state));
    }
}
