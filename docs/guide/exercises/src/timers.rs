//! Exercise 2: timers that keep their order and can be cancelled. Run `cargo test --test timers`.
//!
//! This is the tiny loop's list of timers. `T` stands for the callback, and the time is an argument,
//! so the tests never have to sleep. You may change every private field. Make it so that:
//!
//! 1. Timers come due by deadline, and those with equal deadlines in the order they were set.
//! 2. `cancel` removes the timer that it is asked to, and does nothing if that one has gone.

use std::time::Instant;

/// Names one timer.
#[derive(Clone, Copy, Debug)]
pub struct TimerId; // TODO: give it what `cancel` needs to find the timer.

pub struct Timers<T> {
    timers: Vec<(Instant, T)>,
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self { timers: Vec::new() }
    }
}

impl<T> Timers<T> {
    pub fn set(&mut self, deadline: Instant, callback: T) -> TimerId {
        self.timers.push((deadline, callback));
        TimerId
    }

    /// Removes a timer and returns its callback, unless it has fired or been cancelled already.
    pub fn cancel(&mut self, _id: TimerId) -> Option<T> {
        None // TODO
    }

    /// Removes the next timer whose deadline is not after `now`. The loop takes them one at a time,
    /// because the callback of one may cancel the next.
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        // TODO: this finds the due timer that was set first, which may not be the earliest.
        let index = self.timers.iter().position(|timer| timer.0 <= now)?;
        Some(self.timers.remove(index).1)
    }

    /// The earliest deadline, from which the loop works out how long it may sleep.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.iter().map(|timer| timer.0).min()
    }
}
