//! The loop itself: who owns it, how it starts and how it ends.
//!
//! A thread has at most one loop, found through a thread-local, so no function takes a loop
//! argument. Read [`turn`] next: it is the whole loop in one short function.

mod batch;
#[cfg(unix)]
mod embedding;
pub(crate) mod hooks;
pub(crate) mod immediate;
pub(crate) mod inbox;
pub(crate) mod queue;
pub(crate) mod scope;
pub(crate) mod source;
pub(crate) mod spin;
pub(crate) mod state;
pub(crate) mod table;
pub(crate) mod ticks;
pub(crate) mod time_slice;
pub(crate) mod turn;
pub(crate) mod watcher;

use std::io;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use crate::inspect::probe::{self, Event, Frame};
use crate::timer::clock::Clock;
use scope::{Call, OnPanic, caller};
use state::{Running, State, with_loop, with_loop_or_panic};

/// Marks a handle as belonging to the thread that made it.
pub(crate) type NotSend = PhantomData<*const ()>;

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
        !state::has_loop(),
        "this thread already has an event loop: call the code directly, or `run` it on another thread"
    );
    let event_loop = EventLoop::new()?;
    event_loop.enter(main)?;
    event_loop.run_to_the_end()
}

/// Makes [`run`] return at the end of this turn, even though handles are still open.
///
/// Queued writes get one last try. Without a loop this does nothing.
pub fn stop() {
    with_loop(|state| state.stop_requested = true);
}

/// This thread's loop, for programs and tests that drive it themselves. Others call [`run`].
///
/// Dropping it drops every callback, unrun, and closes every handle.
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
#[derive(Debug)]
pub struct EventLoop(NotSend);

impl EventLoop {
    /// Creates a loop with the default settings. Fails if this thread already has one.
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Starts describing a loop with other settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Runs `script` as a callback: its ticks and microtasks run, and its writes are sent,
    /// before this returns. A panic in `script` is the caller's own, and passes through.
    #[track_caller]
    pub fn enter<R>(&self, script: impl FnOnce() -> R) -> R {
        let _running = Running::begin();
        let origin = caller();
        turn::script(|| {
            let _frame = Frame::enter(Call::Script, origin);
            script()
        })
    }

    /// Turns the loop until nothing keeps it alive, or until [`stop`]. It can be run again.
    ///
    /// # Errors
    ///
    /// If polling fails, or if callbacks have panicked since `run` last returned.
    #[track_caller]
    pub fn run(&self) -> io::Result<()> {
        self.step_while_alive()?;
        scope::report_panics()
    }

    /// Turns the loop once, sleeping no longer than `max_wait`. Returns whether there is more to
    /// do, which is false once nothing keeps the loop alive, and for the turn that [`stop`] ends.
    #[track_caller]
    pub fn turn(&self, max_wait: Option<Duration>) -> io::Result<bool> {
        Ok(self.step(max_wait)? == Step::Alive)
    }

    /// Moves the virtual clock forward. The timers that this makes due run in the next turn.
    ///
    /// # Panics
    ///
    /// If the loop was built without [`Builder::virtual_clock`].
    #[track_caller]
    pub fn advance(&self, by: Duration) {
        let moved = with_loop_or_panic(|state| state.timers.clock.advance(by));
        assert!(moved, "real time cannot be moved: build the loop with `.virtual_clock()`");
    }

    /// Whether the next turn has something to do without waiting. Timers do not count.
    pub fn has_work_ready(&self) -> bool {
        with_loop_or_panic(|state| turn::has_work_ready(state) || state.ticks.has_waiting())
    }

    #[track_caller]
    pub(crate) fn step(&self, max_wait: Option<Duration>) -> io::Result<Step> {
        let _running = Running::begin();
        turn::script(|| {}); // The caller may have queued work outside any callback.
        Self::turn_if_alive(max_wait)
    }

    #[track_caller]
    fn step_while_alive(&self) -> io::Result<Step> {
        let mut step = self.step(None)?;
        let _running = Running::begin();
        while step == Step::Alive {
            step = Self::turn_if_alive(None)?;
        }
        Ok(step)
    }

    fn turn_if_alive(max_wait: Option<Duration>) -> io::Result<Step> {
        if with_loop_or_panic(|state| turn::is_alive(state) && !state.stop_requested) {
            turn::turn(max_wait)?;
        }
        Ok(with_loop_or_panic(|state| match std::mem::take(&mut state.stop_requested) {
            true => Step::Stopped,
            false if turn::is_alive(state) => Step::Alive,
            false => Step::Done,
        }))
    }

    /// Runs for the last time. A job that another thread posts just as the loop runs dry is
    /// either run or refused, never accepted and then dropped.
    pub(crate) fn run_to_the_end(self) -> io::Result<()> {
        while self.step_while_alive()? == Step::Done && !inbox::current().close_if_empty() {}
        scope::report_panics()
    }
}

/// How a turn left the loop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    Alive,
    Stopped,
    Done,
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        // A callback's `Drop` may use the loop, even to add callbacks, so the loop stays current
        // until a round finds nothing more to drop.
        let mut panic = None;
        while let Some(contents) = with_loop(State::take_contents).flatten() {
            panic = panic.or(catch_unwind(AssertUnwindSafe(|| drop(contents))).err());
        }
        probe::note(|| Event::LoopEnded);
        state::uninstall();
        if let Some(panic) = panic.filter(|_| !std::thread::panicking()) {
            resume_unwind(panic);
        }
    }
}

/// The settings of a new [`EventLoop`].
#[derive(Debug, Default)]
#[must_use = "call `build` to create the loop"]
pub struct Builder {
    virtual_clock: bool,
    on_panic: OnPanic,
}

impl Builder {
    /// Replaces real time with a clock that stands still until the loop would sleep, and then
    /// jumps to the next timer. [`EventLoop::advance`] moves it too.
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
        state::install(State::new(Clock::new(self.virtual_clock), self.on_panic)?)?;
        let event_loop = EventLoop(PhantomData);
        probe::loop_began()?;
        Ok(event_loop)
    }
}
