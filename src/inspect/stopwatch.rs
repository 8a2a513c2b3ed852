//! Finding slow callbacks without timing each one.
//!
//! A look at the clock costs more than a small callback. So the stopwatch times *laps*: calls in a
//! row that were registered by the same line. A slow lap still names exactly one line.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::Origin;
use crate::event_loop::state::{with_loop, with_loop_or_panic};

/// A callback that takes this long is logged as a warning. People start to notice such a wait, and
/// every client of the loop has to share it.
pub const SLOW_CALLBACK: Duration = Duration::from_millis(100);

/// While laps take less than [`QUICK_LAP`], they have up to this many calls. Otherwise they have
/// one, so that many middling calls are not taken for a slow one.
const CALLS_PER_QUICK_LAP: u32 = 32;
const QUICK_LAP: Duration = Duration::from_millis(1);

thread_local! {
    static RUNNING: Cell<Option<Origin>> = const { Cell::new(None) };
    /// The line that is being timed.
    static TIMED: Cell<Option<Origin>> = const { Cell::new(None) };
    static CALLS_LEFT: Cell<u32> = const { Cell::new(0) };
    /// When this lap began, and how many calls it may have.
    static LAP: Cell<Option<(Instant, u32)>> = const { Cell::new(None) };
    static LIMIT: Cell<Duration> = const { Cell::new(SLOW_CALLBACK) };
}

/// Replaces [`SLOW_CALLBACK`] for this thread's loop. `Duration::MAX` turns the warning off.
#[track_caller]
pub fn set_slow_callback_limit(limit: Duration) {
    with_loop_or_panic(|_| LIMIT.set(limit));
}

pub(super) fn reset() {
    LIMIT.set(SLOW_CALLBACK);
}

/// The line that registered the callback that is running.
#[inline]
pub(crate) fn running() -> Option<Origin> {
    RUNNING.get()
}

#[inline(always)]
pub(crate) fn replace_running(origin: Option<Origin>) -> Option<Origin> {
    RUNNING.replace(origin)
}

/// Returns the callback that this one runs inside, if any. A `go_between` may do no more than
/// pass events on to listeners. It joins their lap, unless it calls [`resume`] to ask for its own.
#[inline(always)]
pub(super) fn enter(origin: Origin, go_between: bool) -> Option<Origin> {
    if CALLS_LEFT.get() == 0 || !(is_timed(origin) || go_between) {
        next_lap(origin);
    }
    CALLS_LEFT.set(CALLS_LEFT.get() - 1);
    replace_running(Some(origin))
}

/// Makes sure that it is the running callback that is being timed.
#[inline]
pub(crate) fn resume() {
    if let Some(origin) = running().filter(|origin| !is_timed(origin)) {
        next_lap(origin);
    }
}

/// The first lap will count from `now`.
pub(super) fn start(now: Instant) {
    LAP.set(Some((now, CALLS_PER_QUICK_LAP)));
}

/// Ends the lap, and returns the time.
pub(super) fn stop() -> Instant {
    let now = end_lap().0;
    LAP.set(None);
    CALLS_LEFT.set(0);
    now
}

#[inline(always)]
fn is_timed(origin: Origin) -> bool {
    TIMED.get().is_some_and(|timed| std::ptr::eq(timed, origin))
}

#[inline(never)]
fn next_lap(origin: Origin) {
    let (began, calls) = LAP.get().filter(|_| TIMED.get().is_none()).unwrap_or_else(end_lap);
    TIMED.set(Some(origin));
    LAP.set(Some((began, calls)));
    CALLS_LEFT.set(calls);
}

/// Returns the time, and how many calls the next lap may have.
fn end_lap() -> (Instant, u32) {
    let now = Instant::now();
    let (Some(origin), Some((began, _))) = (TIMED.take(), LAP.get()) else {
        return (now, CALLS_PER_QUICK_LAP);
    };
    let took = now - began;
    if took >= LIMIT.get() {
        warn(origin, took);
        return (Instant::now(), 1); // The logger's time is nobody's fault.
    }
    (now, if took < QUICK_LAP { CALLS_PER_QUICK_LAP } else { 1 })
}

#[cold]
fn warn(origin: Origin, took: Duration) {
    // Before the first turn nobody is waiting, and starting up is often slow.
    if with_loop(|state| state.turns) > Some(0) {
        log::warn!("the callback registered at {origin} blocked the loop for {took:.0?}");
    }
}
