//! Timers: run a callback after a delay, repeatedly, at an instant or at a date.
//!
//! A timer never fires early. Timers fire by deadline, and then in the order they were made, even
//! when a stall has left many overdue. Any duration is legal.

mod agenda;
pub(crate) mod clock;
pub(crate) mod schedule;
mod shelves;
mod wheel;

use std::marker::PhantomData;
use std::time::{Duration, Instant, SystemTime};

use crate::event_loop::NotSend;
use crate::event_loop::scope::{Call, Origin, caller, run_callback};
use crate::event_loop::state::{with_loop, with_loop_or_panic};
use crate::event_loop::table::Key;
use crate::inspect::probe::{self, Event};
use clock::{Nanos, nanos};
use schedule::{Kind, since_1970};

/// Few enough to stay in the cache until they run.
const PREFETCHED: usize = 256;
/// This many due timers suggest that there are more.
const CROWD: usize = 16;

/// The time on the loop's clock, freshly read. Unlike [`Instant::now`], it follows a virtual clock.
pub fn now() -> Instant {
    with_loop(|state| state.timers.clock.instant()).unwrap_or_else(Instant::now)
}

/// [`now`] in the compact form that per-connection state can afford.
#[cfg(feature = "net")]
#[inline]
pub(crate) fn now_nanos() -> Nanos {
    with_loop_or_panic(|state| state.timers.clock.read())
}

/// Runs `callback` once, when `delay` has passed.
#[track_caller]
pub fn set_timeout(delay: Duration, callback: impl FnOnce() + 'static) -> Timer {
    add(Kind::Timeout, nanos(delay), callback)
}

/// A timeout that belongs to some other handle: it is unref'd, and not in the list of handles.
#[cfg(feature = "net")]
pub(crate) fn set_time_limit(delay: Duration, callback: impl FnOnce() + 'static) -> Timer {
    add(Kind::Limit, nanos(delay), callback).unref()
}

/// Runs `callback` once, at `instant`, or in the next turn if that has passed.
#[track_caller]
pub fn set_timeout_at(instant: Instant, callback: impl FnOnce() + 'static) -> Timer {
    let moment = with_loop_or_panic(|state| state.timers.clock.moment_of(instant));
    add(Kind::Instant, moment, callback)
}

/// Runs `callback` once, when the wall clock reaches `date`. If the system's clock is set in the
/// meantime, the timer follows it within a second.
#[track_caller]
pub fn set_timeout_at_date(date: SystemTime, callback: impl FnOnce() + 'static) -> Timer {
    add(Kind::Date, since_1970(date), callback)
}

/// Runs `callback` every `period`, until it is cancelled or panics.
///
/// Run *n* is due at *start* + *n* × `period`, so lateness does not add up, and runs missed in a
/// stall are skipped. A zero period runs once in every turn.
///
/// ```
/// # use std::time::Duration;
/// # tidewheel::run(|| {
/// let mut runs = 0;
/// tidewheel::set_interval(Duration::from_millis(2), move |timer| {
///     runs += 1;
///     if runs == 3 {
///         timer.cancel();
///     }
/// });
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn set_interval(period: Duration, callback: impl FnMut(Timer) + 'static) -> Timer {
    add(Kind::Interval, nanos(period), one_period(caller(), callback))
}

/// A handle to a timer, which keeps the loop alive. Dropping the handle does nothing, and once
/// the timer has fired or been cancelled, so do its methods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timer(pub(crate) Key, pub(crate) NotSend);

impl Timer {
    /// Stops the timer and drops its callback.
    #[inline]
    pub fn cancel(&self) {
        probe::note(|| Event::Cancelled(Call::Timer(self.0)));
        if let Some(callback) = with_loop(|state| state.timers.remove(self.0)).flatten() {
            callback.discard();
        }
    }

    /// Starts the delay or period again from now. A timer for an instant or a date is unchanged.
    #[inline]
    pub fn refresh(&self) {
        with_loop(|state| state.timers.refresh(self.0));
    }

    /// Lets the loop end without waiting for this timer. It still fires if the loop lives that long.
    pub fn unref(&self) -> Self {
        with_loop(|state| state.timers.set_referenced(self.0, false));
        *self
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        with_loop(|state| state.timers.set_referenced(self.0, true));
        *self
    }
}

#[inline]
#[track_caller]
fn add(kind: Kind, time: Nanos, callback: impl FnOnce() + 'static) -> Timer {
    let origin = caller();
    Timer(with_loop_or_panic(|state| state.timers.add(kind, time, origin, callback)), PhantomData)
}

/// An interval is a chain of one-shot callbacks, each of which stores the next.
fn one_period(origin: Origin, mut callback: impl FnMut(Timer) + 'static) -> impl FnOnce() {
    move || {
        let Some(key) = with_loop_or_panic(|state| state.timers.running_interval) else { return };
        callback(Timer(key, PhantomData));
        repeat(key, origin, callback);
    }
}

fn repeat(key: Key, origin: Origin, callback: impl FnMut(Timer) + 'static) {
    drop(with_loop_or_panic(|state| {
        state.timers.repeat(key, origin, one_period(origin, callback))
    }));
}

/// The timers phase.
pub(crate) fn run_due() {
    with_loop_or_panic(|state| state.timers.collect_due());
    for count in 1_usize.. {
        let next = with_loop_or_panic(|state| {
            if count % PREFETCHED == CROWD {
                state.timers.prefetch(PREFETCHED);
            }
            state.timers.begin_next()
        });
        let Some((key, callback)) = next else { return };
        if !run_callback(Call::Timer(key), callback.origin, || callback.run()) {
            Timer(key, PhantomData).cancel();
        }
    }
}
