//! Timers as a program sees them, and the phase that runs them.
//!
//! A timer never fires early. Timers fire by deadline, and then in the order they were made, even
//! when a stall has left many overdue. Any duration is legal.

use std::cell::{OnceCell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use super::NotSend;
use super::observer::{Call, Detail};
use super::scope::{caller, capture};
use super::state::State;
use crate::context::Context;
use crate::speed::Callback;
use crate::table::Key;
use crate::timer::clock::{Nanos, nanos, since_1970};
use crate::timer::{Entry, Kind};

/// The time on the loop's clock, freshly read. Unlike [`Instant::now`], it follows a virtual clock.
pub fn now() -> Instant {
    State::try_current().map_or_else(Instant::now, |state| state.clock.instant())
}

/// Runs `callback` once, when `delay` has passed.
#[inline]
#[track_caller]
pub fn set_timeout(delay: Duration, callback: impl FnOnce() + 'static) -> Timer {
    add(Kind::Timeout, nanos(delay), capture(callback))
}

/// Runs `callback` once, at `instant`, or in the next turn if that has passed.
#[track_caller]
pub fn set_timeout_at(instant: Instant, callback: impl FnOnce() + 'static) -> Timer {
    let moment = State::current().clock.moment_of(instant);
    add(Kind::AtInstant, moment, capture(callback))
}

/// Runs `callback` once, when the wall clock reaches `date`. If the system's clock is set in the
/// meantime, the timer follows it within a second.
#[track_caller]
pub fn set_timeout_at_date(date: SystemTime, callback: impl FnOnce() + 'static) -> Timer {
    add(Kind::AtDate, since_1970(date), capture(callback))
}

/// A timeout that [`Timer::refresh`] starts again even after it has fired, as a debounce needs. It
/// keeps its callback until it is cancelled, and keeps the loop alive only while it counts down.
#[track_caller]
pub fn set_rearmable_timeout(delay: Duration, callback: impl FnMut(Timer) + 'static) -> Timer {
    add_repeating(Kind::Rearmable, delay, callback)
}

/// Runs `callback` every `period`, until it cancels the timer that it is given, or panics.
///
/// Run *n* is due at *start* + *n* × `period`, so lateness does not add up, and runs missed in a
/// stall are skipped. A zero period runs once in every turn.
#[track_caller]
pub fn set_interval(period: Duration, callback: impl FnMut(Timer) + 'static) -> Timer {
    add_repeating(Kind::Interval, period, callback)
}

#[track_caller]
fn add_repeating(kind: Kind, time: Duration, callback: impl FnMut(Timer) + 'static) -> Timer {
    // The callback is given its own handle, which exists only once the timer has been added.
    let (handle, callback) = (Rc::new(OnceCell::new()), RefCell::new(callback));
    let (own_handle, context) = (Rc::clone(&handle), Context::current());
    let run = move || {
        let timer = *own_handle.get().expect("it is set before the timer can fire");
        Context::enter(context.clone(), || (callback.borrow_mut())(timer));
    };
    let timer = add(kind, nanos(time), Callback::repeating(caller(), run));
    *handle.get_or_init(|| timer)
}

#[inline]
#[track_caller]
pub(crate) fn add(kind: Kind, time: Nanos, callback: Callback) -> Timer {
    let (state, entry) = (State::current(), Entry { callback, kind, time, referenced: true });
    let key = state.work.timers.borrow_mut().add(&state.clock, entry);
    state.report(Detail::Queued(Call::Timer(key)));
    Timer(key, PhantomData)
}

/// A handle to a timer, which keeps the loop alive. Dropping the handle does nothing, and
/// neither does using it once the timer is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timer(pub(crate) Key, pub(crate) NotSend);

impl Timer {
    /// Stops the timer and drops its callback.
    #[inline]
    pub fn cancel(&self) {
        let Some(state) = State::try_current() else { return };
        state.report(Detail::Cancelled(Call::Timer(self.0)));
        let callback = state.work.timers.borrow_mut().remove(self.0);
        drop(callback);
    }

    /// Starts the delay or period again from now. A timer for an instant or a date is unchanged.
    /// A [`set_timeout`] that has fired is over; a [`set_rearmable_timeout`] is not.
    #[inline]
    pub fn refresh(&self) {
        let Some(state) = State::try_current() else { return };
        state.work.timers.borrow_mut().refresh(&state.clock, self.0);
        state.report(Detail::Queued(Call::Timer(self.0)));
    }

    /// Lets the loop end without waiting for this timer. It still fires if the loop lives that long.
    pub fn unref(&self) -> Self {
        self.set_referenced(false)
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.set_referenced(true)
    }

    fn set_referenced(&self, referenced: bool) -> Self {
        if let Some(state) = State::try_current() {
            state.work.timers.borrow_mut().change(self.0, |entry| entry.referenced = referenced);
        }
        *self
    }
}

pub(crate) fn run_due(state: &State) {
    let timers = &state.work.timers;
    timers.borrow_mut().advance(&state.clock);
    let next = || timers.borrow_mut().pop_due();
    while let Some((key, deadline, callback)) = next() {
        let origin = callback.origin();
        if state.run(Call::Timer(key), origin, || callback.call()) {
            timers.borrow_mut().finish(&state.clock, key, deadline);
            state.report(Detail::Queued(Call::Timer(key))); // It may have a next deadline now.
        } else {
            // An interval that has panicked is stopped. Dropping its callback is user code too.
            state.run(Call::Drop, origin, || Timer(key, PhantomData).cancel());
        }
    }
}
