//! Immediates: callbacks for the check phase, just after the loop has looked for I/O.

use std::marker::PhantomData;

use super::NotSend;
use super::observer::{Call, Detail};
use super::scope::{caller, enqueue};
use super::state::State;

/// Runs `callback` in the next check phase. An immediate queued by an immediate waits a turn.
#[inline]
#[track_caller]
pub fn set_immediate(callback: impl FnOnce() + 'static) -> Immediate {
    let state = State::current();
    let number = enqueue(&state.work.immediates, callback);
    state.report(Detail::QueuedFrom(Call::Immediate(number), caller()));
    Immediate(number, PhantomData)
}

/// A callback queued by [`set_immediate`]. Dropping the handle does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Immediate(u64, NotSend);

impl Immediate {
    /// Drops the callback, if it has not run yet.
    pub fn cancel(&self) {
        let Some(state) = State::try_current() else { return };
        state.report(Detail::Cancelled(Call::Immediate(self.0)));
        state.work.unreferenced_immediates.borrow_mut().remove(&self.0);
        let callback = state.work.immediates.borrow_mut().remove(self.0);
        drop(callback);
    }

    /// Lets the loop sleep or end without waiting for this callback.
    pub fn unref(&self) -> Self {
        if let Some(state) = State::try_current()
            && state.work.immediates.borrow().contains(self.0)
        {
            state.work.unreferenced_immediates.borrow_mut().insert(self.0);
        }
        *self
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        State::try_current()
            .map(|state| state.work.unreferenced_immediates.borrow_mut().remove(&self.0));
        *self
    }
}

pub(super) fn any_referenced(state: &State) -> bool {
    state.work.immediates.borrow().len() > state.work.unreferenced_immediates.borrow().len()
}

pub(super) fn run_queued(state: &State) {
    // The end is fixed first, so that an immediate that queues another cannot keep the phase going.
    let end = state.work.immediates.borrow().end();
    let next = || state.work.immediates.borrow_mut().pop_before(end);
    while let Some((number, mut callback)) = next() {
        state.run(Call::Immediate(number), callback.origin, || callback.call());
    }
    state.work.unreferenced_immediates.borrow_mut().retain(|number| *number >= end);
}
