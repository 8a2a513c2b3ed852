//! The two queues that belong to no phase: ticks and microtasks.
//!
//! Both drain after every callback, ticks first. Unlike a phase, a drain also runs what is added
//! during it, so a tick that always queues another starves the loop, as it does in Node.

use std::cell::Cell;

use super::queue::Queue;
use super::scope::{Call, Origin, caller, contain};
use super::state::{State, with_loop, with_loop_or_panic};
use crate::inspect::probe::{self, Event};

thread_local! {
    /// Set by each push. It is looked at after every callback, so it has to be quick to reach.
    static MAY_HAVE_WORK: Cell<bool> = const { Cell::new(false) };
}

/// Runs `callback` as soon as the current callback returns, before any microtask.
#[track_caller]
pub fn next_tick(callback: impl FnOnce() + 'static) {
    let origin = caller();
    with_loop_or_panic(|state| push(state, Call::Tick, origin, callback));
}

/// Runs `callback` after the current callback and its ticks. Promises and tasks use this queue.
#[track_caller]
pub fn queue_microtask(callback: impl FnOnce() + 'static) {
    let origin = caller();
    with_loop_or_panic(|state| push(state, Call::Microtask, origin, callback));
}

/// [`queue_microtask`] for handle methods and drops, which must not panic when the loop is gone.
pub(crate) fn try_queue_microtask(origin: Origin, callback: impl FnOnce() + 'static) {
    with_loop(|state| push(state, Call::Microtask, origin, callback));
}

#[inline]
fn push(state: &mut State, call: Call, origin: Origin, callback: impl FnOnce() + 'static) {
    probe::note(|| Event::Queued(call, origin));
    MAY_HAVE_WORK.set(true);
    state.ticks.queue(call).push(origin, callback);
}

#[derive(Default)]
pub(crate) struct Ticks {
    ticks: Queue,
    microtasks: Queue,
    /// A tick may open a callback scope of its own, which must leave the order alone.
    draining: bool,
}

impl Ticks {
    #[inline]
    pub fn has_waiting(&self) -> bool {
        !(self.ticks.waiting.is_empty() && self.microtasks.waiting.is_empty())
    }

    pub fn holds_any(&self) -> bool {
        self.ticks.holds_any() || self.microtasks.holds_any()
    }

    #[inline]
    fn queue(&mut self, call: Call) -> &mut Queue {
        if call == Call::Tick { &mut self.ticks } else { &mut self.microtasks }
    }
}

#[inline]
pub(super) fn drain() {
    if MAY_HAVE_WORK.get() {
        drain_both_queues();
    }
}

#[inline(never)]
fn drain_both_queues() {
    if with_loop(|state| state.ticks.draining) != Some(false) {
        return;
    }
    let _draining = Draining::begin();
    while with_loop_or_panic(|state| state.ticks.has_waiting()) {
        drain_queue(Call::Tick);
        drain_queue(Call::Microtask);
    }
    MAY_HAVE_WORK.set(false);
}

#[inline(always)]
fn drain_queue(call: Call) {
    while let Some((part, numbers)) =
        with_loop_or_panic(|state| state.ticks.queue(call).pop(u64::MAX))
    {
        // A part is a run of callbacks from one line, and `run` calls one of them.
        for number in numbers {
            contain(call, part.origin, || part.batch.run(part.index(number)));
        }
    }
}

struct Draining;

impl Draining {
    fn begin() -> Self {
        with_loop(|state| state.ticks.draining = true);
        probe::note(|| Event::DrainBegan);
        Self
    }
}

impl Drop for Draining {
    fn drop(&mut self) {
        probe::note(|| Event::DrainEnded);
        with_loop(|state| state.ticks.draining = false);
    }
}
