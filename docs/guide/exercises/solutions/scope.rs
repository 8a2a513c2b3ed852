//! A solution to exercise 1: the callback scope.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

type Tick = Box<dyn FnOnce(&mut Scope)>;

#[derive(Default)]
pub struct Scope {
    ticks: VecDeque<Tick>,
}

impl Scope {
    /// Asks for `tick` to run as soon as the current callback has returned.
    pub fn next_tick(&mut self, tick: impl FnOnce(&mut Self) + 'static) {
        self.ticks.push_back(Box::new(tick));
    }

    /// Runs `callback` and then the ticks. Returns false if `callback` panicked.
    pub fn run(&mut self, callback: impl FnOnce(&mut Self)) -> bool {
        let finished = self.contain(callback);
        // Each tick leaves the queue before it runs, so it is free to add to the queue.
        while let Some(tick) = self.ticks.pop_front() {
            self.contain(tick);
        }
        finished
    }

    fn contain(&mut self, callback: impl FnOnce(&mut Self)) -> bool {
        catch_unwind(AssertUnwindSafe(|| callback(self))).is_ok()
    }
}
