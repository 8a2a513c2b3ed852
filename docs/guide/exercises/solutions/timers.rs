//! A solution to exercise 2: timers that keep their order and can be cancelled.

use std::collections::BTreeMap;
use std::time::Instant;

/// Names one timer.
/// The derived order compares the deadlines first, so it is the order in which timers fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerId {
    deadline: Instant,
    serial: u64,
}

pub struct Timers<T> {
    timers: BTreeMap<TimerId, T>,
    last_serial: u64,
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self { timers: BTreeMap::new(), last_serial: 0 }
    }
}

impl<T> Timers<T> {
    pub fn set(&mut self, deadline: Instant, callback: T) -> TimerId {
        self.last_serial += 1;
        let id = TimerId { deadline, serial: self.last_serial };
        self.timers.insert(id, callback);
        id
    }

    /// Removes a timer and returns its callback, unless it has fired or been cancelled already.
    pub fn cancel(&mut self, id: TimerId) -> Option<T> {
        self.timers.remove(&id)
    }

    /// Removes the next timer whose deadline is not after `now`. The loop takes them one at a time,
    /// because the callback of one may cancel the next.
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        let first = self.timers.first_entry()?;
        (first.key().deadline <= now).then(|| first.remove())
    }

    /// The earliest deadline, from which the loop works out how long it may sleep.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.keys().next().map(|id| id.deadline)
    }
}
