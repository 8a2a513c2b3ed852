//! All that the loop tells the inspector.
//!
//! The load figures and the stopwatch are always on, and cost a few additions per callback. The
//! trace and the watchdog need every event, so they sit behind one flag.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

pub(crate) use super::stopwatch::{replace_running, resume, running};
use super::{load, stopwatch, trace, watchdog};
use crate::event_loop::scope::Call;
use crate::event_loop::table::Key;
use crate::event_loop::turn::Phase;
use crate::{Origin, Watch};

thread_local! {
    static OBSERVED: Cell<bool> = const { Cell::new(false) };
}

/// Something that only the trace or the watchdog cares about.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "trace"), expect(dead_code, reason = "most of it is for the trace"))]
pub(crate) enum Event<'a> {
    TurnBegan(u64),
    TurnEnded,
    PhaseBegan(Phase),
    PhaseEnded,
    /// With the longest that it may last.
    SleepBegan(Option<Duration>),
    PollReturned,
    /// The loop has been given a watcher's object.
    Opened(Key, &'a dyn Watch),
    Queued(Call, Origin),
    /// With a word for its kind, and how long it has to wait.
    TimerSet(Key, Origin, &'static str, Duration),
    /// A queued call will not be made after all.
    Cancelled(Call),
    CallBegan(Call, Origin),
    CallEnded,
    DrainBegan,
    DrainEnded,
    LoopEnded,
}

/// Whether anyone listens to [`note`], for events that take work to describe.
#[inline(always)]
pub(crate) fn is_observed() -> bool {
    OBSERVED.get()
}

pub(super) fn observe() {
    OBSERVED.set(true);
}

/// May be called with the loop's state borrowed: it neither logs nor touches the loop.
#[inline(always)]
pub(crate) fn note<'a>(event: impl FnOnce() -> Event<'a>) {
    #[cold]
    fn pass_on(event: Event<'_>) {
        watchdog::record(event);
        trace::record(event);
    }
    if is_observed() {
        pass_on(event());
    }
}

pub(crate) fn loop_began() -> io::Result<()> {
    OBSERVED.set(trace::start()?);
    stopwatch::reset();
    load::reset();
    Ok(())
}

/// The thread has gone into the loop.
#[inline]
pub(crate) fn work_began() {
    let now = Instant::now();
    load::work_began(now);
    stopwatch::start(now);
}

/// The thread is leaving the loop, or is about to poll. Returns the time.
#[inline]
pub(crate) fn work_ended() -> Instant {
    let now = stopwatch::stop();
    load::work_ended(now);
    now
}

#[inline]
pub(crate) fn poll_returned(now: Instant, was_idle: bool) {
    load::poll_returned(now, was_idle);
    stopwatch::start(now);
    note(|| Event::PollReturned);
}

#[inline]
pub(crate) fn phase_began(phase: Phase) {
    load::set_phase(phase);
    note(|| Event::PhaseBegan(phase));
}

/// Held while a callback runs. It keeps the callback that this one runs inside, if any.
pub(crate) struct Frame(Option<Origin>);

impl Frame {
    #[inline(always)]
    pub fn enter(call: Call, origin: Origin) -> Self {
        load::count(call);
        let outer = stopwatch::enter(
            origin,
            matches!(call, Call::Ready(_) | Call::RunAgain(_) | Call::EndOfPhase(_)),
        );
        note(|| Event::CallBegan(call, origin));
        Self(outer)
    }
}

impl Drop for Frame {
    #[inline(always)]
    fn drop(&mut self) {
        note(|| Event::CallEnded);
        replace_running(self.0);
    }
}
