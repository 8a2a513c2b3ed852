//! Making a loop. This is where the loop is given its clock, and `inspect` as its observer.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Instant, SystemTime};
use std::{fmt, io};

use crate::event_loop::Status;
use crate::event_loop::inbox::Inbox;
use crate::event_loop::observer::Observer;
use crate::event_loop::state::{State, Work};
use crate::inspect::inspector::Inspector;
use crate::timer::clock::Clock;
use crate::{EventLoop, OnPanic};

/// Events taken from the kernel in one poll. The rest arrive in the next turn.
const EVENTS_PER_POLL: usize = 1024;

/// No watcher has this token, so its event does nothing but end the sleep.
const WAKE_TOKEN: mio::Token = mio::Token(usize::MAX);

/// Runs `main` as the main script of a new loop, then turns the loop until nothing is left to do.
///
/// ```
/// use std::time::Duration;
///
/// tidewheel::run(|| {
///     tidewheel::set_timeout(Duration::from_millis(5), || println!("second"));
///     println!("first");
///     Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
///
/// # Errors
///
/// An error from `main` is returned at once. If callbacks panicked, the loop went on, and the
/// error now gives the first message and their number.
///
/// # Panics
///
/// If this thread already has a loop.
#[track_caller]
pub fn run(main: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    assert!(
        State::try_current().is_none(),
        "this thread already has an event loop: call the code directly, or `run` it on another thread"
    );
    let event_loop = EventLoop::new()?;
    event_loop.enter(main)?;
    event_loop.run_to_the_end()
}

impl EventLoop {
    /// Creates a loop with the default settings. Fails if this thread already has one.
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Starts describing a loop with other settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Runs for the last time. A job that another thread posts just as the loop finishes is either
    /// run or refused, and never accepted and then dropped.
    pub(crate) fn run_to_the_end(self) -> io::Result<()> {
        while self.turn_while(|| true)? == Status::Done && !self.state.inbox.close_if_empty() {}
        self.state.take_panics().and(self.tear_down())
    }
}

impl fmt::Debug for EventLoop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("EventLoop").finish_non_exhaustive()
    }
}

/// The settings of a new [`EventLoop`].
///
/// ```
/// use std::time::Duration;
/// use tidewheel::{EventLoop, now, set_timeout};
///
/// let event_loop = EventLoop::builder().virtual_clock().build()?;
/// let start = now();
/// event_loop.enter(|| set_timeout(Duration::from_secs(3600), || println!("an hour later")));
/// event_loop.run()?; // returns at once
/// assert_eq!(now() - start, Duration::from_secs(3600));
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug, Default)]
#[must_use = "call `build` to create the loop"]
pub struct Builder {
    virtual_clock: bool,
    on_panic: OnPanic,
}

impl Builder {
    /// Replaces real time with a clock that stands still until the loop would sleep, and then
    /// jumps to the next timer. It waits for pool jobs, such as file operations and name look-ups,
    /// which therefore take no time on it, but only for five real seconds each.
    /// [`EventLoop::advance`] moves it in any case.
    pub fn virtual_clock(mut self) -> Self {
        self.virtual_clock = true;
        self
    }

    /// Chooses what a panic in a callback does.
    pub fn on_panic(mut self, on_panic: OnPanic) -> Self {
        self.on_panic = on_panic;
        self
    }

    /// Creates the loop, which is this thread's until it is dropped. Fails if there is one already.
    pub fn build(self) -> io::Result<EventLoop> {
        if State::try_current().is_some() {
            return Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                "this thread already has an event loop: drop that one first, or use another thread",
            ));
        }
        let (poll, inspector) = (mio::Poll::new()?, Inspector::from_environment()?);
        let waker = mio::Waker::new(poll.registry(), WAKE_TOKEN)?;
        let inbox = Inbox::new(Box::new(move || waker.wake()));
        let clock = Clock::new(Instant::now(), self.virtual_clock.then(SystemTime::now));
        let wants_details = inspector.wants_details();
        let state =
            Rc::new(State::new(Some(poll), inbox, clock, Box::new(inspector), self.on_panic));
        state.observer_wants_details.set(wants_details);
        State::set_current(Some(Rc::clone(&state)));
        Ok(EventLoop { state })
    }
}

impl State {
    pub(crate) fn new(
        poll: Option<mio::Poll>,
        inbox: Inbox,
        clock: Clock,
        observer: Box<dyn Observer>,
        on_panic: OnPanic,
    ) -> Self {
        let room_for_events = if poll.is_some() { EVENTS_PER_POLL } else { 0 };
        Self {
            poll: poll.map(RefCell::new),
            events: RefCell::new(mio::Events::with_capacity(room_for_events)),
            clock,
            inbox: Arc::new(inbox),
            work: Work::default(),
            observer,
            observer_wants_details: Cell::default(),
            on_panic,
            panics: RefCell::default(),
            turns: Cell::default(),
            is_running: Cell::default(),
            is_draining_ticks: Cell::default(),
            stop_requested: Cell::default(),
            is_done: Cell::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{inspect, now, set_timeout, sleep, spawn};

    #[test]
    fn two_loops_share_a_thread_when_their_states_are_swapped() {
        let start_host = |seconds| {
            State::set_current(None);
            let event_loop = EventLoop::builder().virtual_clock().build().unwrap();
            let (start, slept) = (now(), Rc::new(Cell::new(0)));
            let report = Rc::clone(&slept);
            spawn(async move {
                sleep(Duration::from_secs(seconds)).await;
                report.set((now() - start).as_secs());
            });
            event_loop.turn(Some(Duration::ZERO)).unwrap();
            (event_loop, slept, set_timeout(Duration::ZERO, || {}))
        };
        let [first, second] = [5, 9].map(start_host);
        first.2.cancel(); // The second loop is the current one, so this finds nothing.

        for ((event_loop, slept, _), seconds) in [(first, 5), (second, 9)] {
            State::set_current(Some(Rc::clone(&event_loop.state)));
            event_loop.run().unwrap();
            assert_eq!((slept.get(), inspect::load().callbacks().timers), (seconds, 2));
        }
    }
}
