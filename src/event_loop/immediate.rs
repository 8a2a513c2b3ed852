//! Immediates: callbacks for the check phase, just after the loop has looked for I/O.
//!
//! They are numbered in queue order, so a handle finds its entry by subtraction.

use std::collections::VecDeque;
use std::marker::PhantomData;

use super::NotSend;
use super::callback::Callback;
use super::scope::{Call, caller, run_callback};
use super::state::{State, with_loop, with_loop_or_panic};
use super::table::{next_serial, set_referenced};
use super::ticks::SPARE_CALLBACKS;
use crate::inspect::probe::{self, Event};

/// Runs `callback` in the next check phase. An immediate queued by an immediate waits a turn.
#[inline]
#[track_caller]
pub fn set_immediate(callback: impl FnOnce() + 'static) -> Immediate {
    let origin = caller();
    with_loop_or_panic(|state| {
        let immediates = &mut state.immediates;
        let number = immediates.first_number + immediates.queue.len() as u64;
        probe::note(|| Event::Queued(Call::Immediate(number), origin));
        let callback = Some(state.shelves.store(origin, callback));
        immediates.queue.push_back(Entry { callback, referenced: true });
        immediates.referenced += 1;
        Immediate { queue: immediates.identity, number, _thread: PhantomData }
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
        if let Some(callback) = self.with_entry(Entry::finish).flatten() {
            probe::note(|| Event::Cancelled(Call::Immediate(self.number)));
            with_loop_or_panic(|state| state.shelves.claim(callback)).discard();
        }
    }

    /// Lets the loop sleep or end without waiting for this callback.
    pub fn unref(&self) -> Self {
        self.set_referenced(false)
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.set_referenced(true)
    }

    fn set_referenced(&self, referenced: bool) -> Self {
        self.with_entry(|entry, count| set_referenced(&mut entry.referenced, count, referenced));
        *self
    }

    fn with_entry<R>(&self, action: impl FnOnce(&mut Entry, &mut usize) -> R) -> Option<R> {
        with_loop(|state| {
            let Immediates { identity, first_number, queue, referenced } = &mut state.immediates;
            let entry = queue.get_mut(self.number.checked_sub(*first_number)? as usize)?;
            (*identity == self.queue && entry.callback.is_some()).then(|| action(entry, referenced))
        })?
    }
}

struct Entry {
    /// `None` once cancelled: the entry stays, so that the numbers after it hold.
    callback: Option<Callback>,
    referenced: bool,
}

impl Entry {
    fn finish(&mut self, referenced_count: &mut usize) -> Option<Callback> {
        set_referenced(&mut self.referenced, referenced_count, false);
        self.callback.take()
    }
}

pub(crate) struct Immediates {
    /// Tells this loop's handles from those of an earlier loop.
    identity: u64,
    first_number: u64,
    queue: VecDeque<Entry>,
    pub referenced: usize,
}

impl Immediates {
    pub fn new() -> Self {
        Self { identity: next_serial(), first_number: 0, queue: VecDeque::new(), referenced: 0 }
    }

    /// Each callback, and whether it is referenced.
    pub fn list(&self) -> impl Iterator<Item = (Callback, bool)> {
        self.queue.iter().filter_map(|entry| Some((entry.callback?, entry.referenced)))
    }

    #[inline]
    fn pop(&mut self) -> Option<(u64, Callback)> {
        let mut entry = self.queue.pop_front()?;
        self.first_number += 1;
        Some((self.first_number - 1, entry.finish(&mut self.referenced)?))
    }
}

pub(super) fn run_queued() {
    let batch = with_loop_or_panic(|state| state.immediates.queue.len());
    let pop = |state: &mut State| {
        state.immediates.pop().map(|(number, callback)| (number, state.shelves.claim(callback)))
    };
    for _ in 0..batch {
        if let Some((number, callback)) = with_loop_or_panic(pop) {
            run_callback(Call::Immediate(number), callback.origin, || callback.run());
        }
    }
    if batch > SPARE_CALLBACKS {
        with_loop_or_panic(|state| state.immediates.queue.shrink_to(SPARE_CALLBACKS));
    }
}
