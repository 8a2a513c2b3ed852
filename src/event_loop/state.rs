//! Everything a loop owns, and the thread-local through which it is found.
//!
//! One rule makes every call legal from every callback: **the state is never borrowed while user
//! code runs**, and a user value's `Drop` is user code. So a closure given to [`with_loop`] only
//! moves things in and out. Whatever it takes out is run or dropped after it has returned.

use std::cell::RefCell;
use std::io;
use std::mem::{ManuallyDrop, replace, take};
use std::panic::Location;
use std::rc::Rc;

use super::hooks::Hooks;
use super::immediate::Immediates;
use super::inbox::Mail;
use super::scope::{OnPanic, Panics};
use super::ticks::Ticks;
use super::watcher::{Readiness, Watcher, Watchers};
use crate::inspect::probe;
use crate::timer::clock::Clock;
use crate::timer::schedule::Timers;

/// Events taken from the kernel in one poll. The rest arrive in the next turn.
const EVENTS_PER_POLL: usize = 1024;

thread_local! {
    /// The `EventLoop` empties this. A thread-local with no destructor of its own is quicker to reach.
    static CURRENT: ManuallyDrop<RefCell<Option<State>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

pub(crate) struct State {
    /// Shared so that a user's `Source::register` can run with the state released.
    pub poll: Rc<RefCell<mio::Poll>>,
    pub events: mio::Events,
    /// The last poll's events. Kept only to reuse its memory.
    pub ready: Vec<(Watcher, Readiness)>,
    pub timers: Timers,
    pub watchers: Watchers,
    pub ticks: Ticks,
    pub immediates: Immediates,
    pub hooks: Hooks,
    pub mail: Mail,
    pub panics: Panics,
    pub turns: u64,
    /// How often tasks have been woken in this turn.
    pub wake_ups: u32,
    pub stop_requested: bool,
    pub running: bool,
}

impl State {
    pub fn new(clock: Clock, on_panic: OnPanic) -> io::Result<Self> {
        let poll = mio::Poll::new()?;
        Ok(Self {
            mail: Mail::new(poll.registry())?,
            poll: Rc::new(RefCell::new(poll)),
            events: mio::Events::with_capacity(EVENTS_PER_POLL),
            ready: Vec::new(),
            timers: Timers::new(clock),
            watchers: Watchers::default(),
            ticks: Ticks::default(),
            immediates: Immediates::new(),
            hooks: Hooks::default(),
            panics: Panics::new(on_panic),
            turns: 0,
            wake_ups: 0,
            stop_requested: false,
            running: false,
        })
    }

    /// Gives back what a burst needed. A moment with nothing else to do is the time for it.
    pub fn release_spare_memory(&mut self) {
        self.timers.release_spare_memory();
        self.watchers.release_spare_memory();
        self.mail.release_spare_memory();
    }

    /// Takes out all that holds user values, for the caller to drop. `None` if there is nothing.
    pub fn take_contents(&mut self) -> Option<impl Sized + use<>> {
        let jobs = self.mail.close();
        let empty = jobs.is_empty()
            && self.watchers.is_empty()
            && self.timers.is_empty()
            && !self.immediates.holds_any()
            && !self.ticks.holds_any();
        let fresh_timers = Timers::new(self.timers.clock.clone());
        (!empty).then(|| {
            (
                jobs,
                take(&mut self.watchers),
                replace(&mut self.timers, fresh_timers),
                replace(&mut self.immediates, Immediates::new()),
                take(&mut self.ticks),
            )
        })
    }
}

/// Lends the loop's state to `action`. `None` if this thread has no loop, which is how a handle
/// that outlives its loop stays harmless.
#[inline]
pub(crate) fn with_loop<R>(action: impl FnOnce(&mut State) -> R) -> Option<R> {
    CURRENT.with(|current| {
        let mut current = current.borrow_mut();
        // Not `map`, which would drop an unused `action`, and what it holds, inside the borrow.
        let state = current.as_mut()?;
        Some(action(state))
    })
}

pub(crate) fn has_loop() -> bool {
    with_loop(|_| ()).is_some()
}

/// [`with_loop`] for functions that create something, and so cannot do without a loop.
#[inline]
#[track_caller]
pub(crate) fn with_loop_or_panic<R>(action: impl FnOnce(&mut State) -> R) -> R {
    #[cold]
    fn no_loop(caller: &Location<'_>) -> ! {
        panic!(
            "this thread has no event loop: call this inside `tidewheel::run`, or create an `EventLoop` first (at {caller})"
        )
    }
    let caller = Location::caller();
    CURRENT.with(|current| action(current.borrow_mut().as_mut().unwrap_or_else(|| no_loop(caller))))
}

pub(super) fn install(state: State) -> io::Result<()> {
    CURRENT.with(|current| match &mut *current.borrow_mut() {
        Some(_) => Err(io::Error::new(
            io::ErrorKind::AlreadyExists,
            "this thread already has an event loop: drop that one first, or use another thread",
        )),
        empty => {
            *empty = Some(state);
            Ok(())
        }
    })
}

pub(super) fn uninstall() {
    CURRENT.with(|current| current.take());
}

/// Held while the loop runs callbacks. A callback that turned the loop would meet itself.
pub(super) struct Running;

impl Running {
    #[track_caller]
    pub fn begin() -> Self {
        let nested = with_loop_or_panic(|state| replace(&mut state.running, true));
        assert!(
            !nested,
            "the event loop is already running: instead of driving it from a callback, return, and continue in a later one"
        );
        probe::work_began();
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        probe::work_ended();
        with_loop(|state| {
            state.running = false;
            // The caller may be another loop, which now sleeps on this one's descriptor. If this
            // fails, a job has already arrived, and `next_timeout` says so.
            let _ = state.mail.ask_to_be_woken();
        });
    }
}
