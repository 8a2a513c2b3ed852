//! Exercise 1: the callback scope. Run `cargo test --test scope`.
//!
//! The loop calls every callback through [`Scope::run`]. For now that only makes the call, as the
//! tiny loop does, so a panic ends the server and a tick never runs. Change `run` so that:
//!
//! 1. A panic in the callback is caught, and `run` returns false.
//! 2. Before `run` returns, all ticks have run, oldest first. That includes ticks that other ticks
//!    queue, and ticks that the callback queued before it panicked.
//! 3. A panic in a tick is caught too. It does not stop the other ticks or change the result.

use std::collections::VecDeque;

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
        // TODO: catch a panic, and run the ticks.
        callback(self);
        true
    }
}
