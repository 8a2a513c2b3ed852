//! Finding slow callbacks without timing each one.
//!
//! A look at the clock costs more than a small callback. So the stopwatch times a *run*: calls in a
//! row that have the same origin. A slow run still names exactly one line. Timing each call would
//! take an immediate from 10 ns to over 30.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::inspector::Inspector;
use crate::Origin;
use crate::event_loop::state::State;

/// A callback that takes this long is logged as a warning. People start to notice such a wait, and
/// every client of the loop has to share it.
pub const SLOW_CALLBACK: Duration = Duration::from_millis(100);

/// How many calls a run may have, by how long the run before it took. Slower calls get shorter runs,
/// so that many middling calls are not taken for a slow one.
fn calls_per_run(last_run: Option<Duration>, same_origin: bool) -> u32 {
    match last_run.map(|took| took.as_micros()) {
        Some(..20) if same_origin => 256,
        Some(..1000) | None => 32,
        Some(_) => 1,
    }
}

/// Replaces [`SLOW_CALLBACK`] for this thread's loop. `Duration::MAX` turns the warning off.
#[track_caller]
pub fn set_slow_callback_limit(limit: Duration) {
    Inspector::of(&State::current()).stopwatch.limit.set(Some(limit));
}

#[derive(Default)]
pub(super) struct Stopwatch {
    /// The origin of the run that is being timed.
    origin: Cell<Option<Origin>>,
    began: Cell<Option<Instant>>,
    calls_left: Cell<u32>,
    limit: Cell<Option<Duration>>,
}

impl Stopwatch {
    /// The next run will count from `now`.
    pub fn start(&self, now: Instant) {
        self.began.set(Some(now));
    }

    #[inline]
    pub fn begin_call(&self, origin: Origin) {
        let same_origin = self.origin.get().is_some_and(|timed| std::ptr::eq(timed, origin));
        if same_origin && self.calls_left.get() > 0 {
            self.calls_left.update(|left| left - 1);
        } else {
            self.begin_run(origin, same_origin);
        }
    }

    /// Ends the run that is being timed, if there is one, and returns how long it took.
    pub fn stop(&self, now: Instant) -> Option<Duration> {
        let (origin, began) = (self.origin.take(), self.began.replace(Some(now)));
        let (origin, took) = (origin?, now - began?);
        // Before the first turn nobody is waiting, and starting up is often slow.
        if took >= self.limit.get().unwrap_or(SLOW_CALLBACK) && crate::extend::turns() > 0 {
            log::warn!("the callback registered at {origin} blocked the loop for {took:.0?}");
            self.start(Instant::now()); // The logger's time is not the next callback's.
        }
        Some(took)
    }

    #[cold]
    fn begin_run(&self, origin: Origin, same_origin: bool) {
        let last_run = self.origin.get().and_then(|_| self.stop(Instant::now()));
        self.calls_left.set(calls_per_run(last_run, same_origin) - 1);
        self.origin.set(Some(origin));
    }
}
