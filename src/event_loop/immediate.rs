//! Immediates: callbacks for the check phase, just after the loop has looked for I/O.
//!
//! A handle is a number in the queue. The few that are cancelled or unref'd are noted beside it.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use super::NotSend;
use super::queue::{Part, Queue};
use super::scope::{Call, Origin, caller, run_callback};
use super::state::{with_loop, with_loop_or_panic};
use super::table::next_serial;
use crate::inspect::probe::{self, Event};

/// Runs `callback` in the next check phase. An immediate queued by an immediate waits a turn.
#[inline]
#[track_caller]
pub fn set_immediate(callback: impl FnOnce() + 'static) -> Immediate {
    let origin = caller();
    with_loop_or_panic(|state| {
        let number = state.immediates.queue.push(origin, callback);
        probe::note(|| Event::Queued(Call::Immediate(number), origin));
        Immediate { queue: state.immediates.identity, number, _thread: PhantomData }
    })
}

/// A callback queued by [`set_immediate`]. Dropping the handle does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Immediate {
    queue: u64,
    number: u64,
    _thread: NotSend,
}

impl Immediate {
    /// Drops the callback, if it has not run yet.
    pub fn cancel(&self) {
        if let Some(part) = self.set_referenced(false) {
            probe::note(|| Event::Cancelled(Call::Immediate(self.number)));
            part.batch.discard(part.index(self.number));
        }
    }

    /// Lets the loop sleep or end without waiting for this callback.
    pub fn unref(&self) -> Self {
        self.set_referenced(false);
        *self
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.set_referenced(true);
        *self
    }

    /// Returns where the callback is, if it is still waiting.
    fn set_referenced(&self, referenced: bool) -> Option<Part> {
        with_loop(|state| {
            let Immediates { identity, queue, ignored } = &mut state.immediates;
            let part = (*identity == self.queue).then(|| queue.find(self.number))??;
            if referenced {
                ignored.remove(&self.number)
            } else {
                ignored.insert(self.number)
            };
            Some(part.clone())
        })?
    }
}

pub(crate) struct Immediates {
    /// Tells this loop's handles from those of an earlier loop.
    identity: u64,
    queue: Queue,
    /// The numbers that the loop does not wait for.
    ignored: BTreeSet<u64>,
}

impl Immediates {
    pub fn new() -> Self {
        Self { identity: next_serial(), queue: Queue::default(), ignored: BTreeSet::new() }
    }

    pub fn holds_any(&self) -> bool {
        self.queue.holds_any()
    }

    #[inline]
    pub fn has_referenced(&self) -> bool {
        self.queue.waiting.end - self.queue.waiting.start > self.ignored.len() as u64
    }

    /// The origin of each, and whether it is referenced.
    pub fn list(&self) -> impl Iterator<Item = (Origin, bool)> {
        let found =
            |number| Some((self.queue.find(number)?.origin, !self.ignored.contains(&number)));
        self.queue.numbers().filter_map(found)
    }
}

pub(super) fn run_queued() {
    let due = with_loop_or_panic(|state| state.immediates.queue.waiting.clone());
    if due.is_empty() {
        return;
    }
    while let Some((part, numbers)) =
        with_loop_or_panic(|state| state.immediates.queue.pop(due.end))
    {
        // A part is a run of callbacks from one line. One that it no longer has was cancelled.
        for number in numbers.filter(|number| part.batch.has(part.index(*number))) {
            run_callback(Call::Immediate(number), part.origin, || {
                part.batch.run(part.index(number))
            });
        }
    }
    with_loop_or_panic(|state| state.immediates.ignored.retain(|number| *number >= due.end));
}
