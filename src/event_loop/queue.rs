//! The queue behind ticks, microtasks and immediates. Callbacks are numbered in the order they came.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use super::batch::{Batch, Row};
use super::scope::Origin;

/// Room that a queue keeps after a burst.
pub(crate) const SPARE_ENTRIES: usize = 1024;

/// A batch with its place in the queue. It is shared, so that it can run with the state released.
#[derive(Clone)]
pub(crate) struct Part {
    pub batch: Rc<dyn Batch>,
    pub origin: Origin,
    /// The number of the batch's first callback.
    pub first: u64,
}

impl Part {
    #[inline]
    pub fn index(&self, number: u64) -> usize {
        (number - self.first) as usize
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    parts: VecDeque<Part>,
    /// The numbers of the callbacks that have not been handed out.
    pub waiting: Range<u64>,
}

impl Queue {
    #[inline]
    pub fn push(&mut self, origin: Origin, callback: impl FnOnce() + 'static) -> u64 {
        let number = self.waiting.end;
        self.waiting.end += 1;
        let refused = match self.parts.back().filter(|last| std::ptr::eq(last.origin, origin)) {
            Some(last) => Row::append(&*last.batch, callback),
            None => Err(callback),
        };
        if let Err(callback) = refused {
            self.parts.push_back(Part { batch: Rc::new(Row::of(callback)), origin, first: number });
        }
        number
    }

    /// Hands out the next callbacks that share a batch, stopping short of number `end`. Those
    /// handed out before must have been run.
    pub fn pop(&mut self, end: u64) -> Option<(Part, Range<u64>)> {
        let next = self.waiting.start;
        while self.parts.get(1).is_some_and(|second| second.first <= next) {
            self.parts.pop_front();
        }
        if self.waiting.is_empty() {
            // The last batch stays, so that a line that queues one at a time allocates nothing.
            self.parts.shrink_to(SPARE_ENTRIES);
            let last = self.parts.front_mut()?;
            last.batch.clear();
            last.first = next;
        }
        let after = self.parts.get(1).map_or(self.waiting.end, |second| second.first);
        self.waiting.start = after.min(end);
        (next < self.waiting.start).then(|| (self.parts[0].clone(), next..self.waiting.start))
    }

    /// The part that holds callback `number`, if that has been neither run nor discarded.
    pub fn find(&self, number: u64) -> Option<&Part> {
        let after = self.parts.partition_point(|part| part.first <= number);
        let part = &self.parts[after.checked_sub(1)?];
        part.batch.has(part.index(number)).then_some(part)
    }

    /// Whether a callback is left, even one that was handed out just before a panic unwound.
    pub fn holds_any(&self) -> bool {
        self.numbers().any(|number| self.find(number).is_some())
    }

    /// The numbers that [`find`](Self::find) may know.
    pub fn numbers(&self) -> Range<u64> {
        self.parts.front().map_or(0, |first| first.first)..self.waiting.end
    }
}
