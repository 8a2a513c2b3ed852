//! The two queues that belong to no phase: ticks and microtasks.
//!
//! Both are drained after every callback, ticks first. Unlike a phase, a drain also runs what is
//! added during it, so a tick that always queues another starves the loop, as it does in Node.

use std::cell::RefCell;

use super::observer::{Call, Detail};
use super::scope::{caller, enqueue};
use super::state::State;
use crate::on_drop::OnDrop;
use crate::speed::Queue;

/// Runs `callback` as soon as the current callback returns, before any microtask.
#[track_caller]
pub fn next_tick(callback: impl FnOnce() + 'static) {
    let state = State::current();
    enqueue(&state.work.ticks, callback);
    state.report(Detail::QueuedFrom(Call::Tick, caller()));
}

/// Runs `callback` after the current callback and its ticks. Promises and tasks use this queue.
#[track_caller]
pub fn queue_microtask(callback: impl FnOnce() + 'static) {
    let state = State::current();
    enqueue(&state.work.microtasks, callback);
    state.report(Detail::QueuedFrom(Call::Microtask, caller()));
}

#[inline]
pub(super) fn are_queued(state: &State) -> bool {
    !state.work.ticks.borrow().is_empty() || !state.work.microtasks.borrow().is_empty()
}

#[inline]
pub(super) fn drain(state: &State) {
    // A tick may itself run a listener in a callback scope. The ticks behind it must still wait.
    if are_queued(state) && !state.is_draining_ticks.replace(true) {
        drain_both_queues(state);
    }
}

fn drain_both_queues(state: &State) {
    let _even_after_a_panic = OnDrop(|| state.is_draining_ticks.set(false));
    state.report(Detail::TicksBegan);
    while are_queued(state) {
        drain_queue(state, &state.work.ticks, Call::Tick);
        drain_queue(state, &state.work.microtasks, Call::Microtask);
    }
    state.report(Detail::TicksEnded);
}

fn drain_queue(state: &State, queue: &RefCell<Queue>, call: Call) {
    let next = || queue.borrow_mut().pop();
    while let Some(mut callback) = next() {
        state.contain(call, callback.origin, || callback.call());
    }
}
