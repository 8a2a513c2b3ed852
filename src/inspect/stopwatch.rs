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

/// Returns the callback that this one runs inside, if any.
#[inline(always)]
pub(super) fn enter(origin: Origin) -> Option<Origin> {
    if !is_timed(origin) || CALLS_LEFT.get() == 0 {
        next_lap(Some(origin));
    }
    CALLS_LEFT.set(CALLS_LEFT.get() - 1);
    replace_running(Some(origin))
}

#[inline(always)]
pub(super) fn leave(outer: Option<Origin>) {
    RUNNING.set(outer);
    if outer.is_some_and(|outer| !is_timed(outer)) {
        next_lap(outer);
    }
}

/// Ends the lap, and returns the time.
pub(super) fn stop() -> Instant {
    next_lap(None)
}

#[inline(always)]
fn is_timed(origin: Origin) -> bool {
    TIMED.get().is_some_and(|timed| std::ptr::eq(timed, origin))
}

#[inline(never)]
fn next_lap(next: Option<Origin>) -> Instant {
    let mut now = Instant::now();
    let mut calls = CALLS_PER_QUICK_LAP;
    if let (Some(origin), Some((began, allowed))) = (TIMED.replace(next), LAP.get()) {
        let took = now - began;
        if took >= QUICK_LAP {
            calls = 1;
        }
        if took >= LIMIT.get() {
            warn(origin, took, allowed - CALLS_LEFT.get());
            now = Instant::now(); // The logger's time is nobody's fault.
        }
    }
    LAP.set(Some((now, calls)));
    CALLS_LEFT.set(calls);
    now
}

#[cold]
fn warn(origin: Origin, took: Duration, calls: u32) {
    // Before the first turn nobody is waiting, and starting up is often slow.
    if with_loop(|state| state.turns) > Some(0) {
        let over = if calls > 1 { format!(", over {calls} calls") } else { String::new() };
        log::warn!("the callback registered at {origin} blocked the loop for {took:.0?}{over}");
    }
}
