//! Driving the loop from outside: a turn at a time, from a test or from another loop.
//!
//! A poll's descriptor is readable whenever any of its sources has an event, so an outer loop, such
//! as a GUI's, can watch that one descriptor in place of all of ours.

use std::io;
use std::time::Duration;

use crate::EventLoop;
use crate::event_loop::turn::{self, Phase};
use crate::event_loop::{Status, timers};

impl EventLoop {
    /// Turns the loop once, sleeping no longer than `max_wait`, and then runs the timers that it
    /// slept for. Returns whether there is more to do, which is false once nothing keeps the loop
    /// alive, and for the turn that [`stop`](crate::stop) ends.
    #[track_caller]
    pub fn turn(&self, max_wait: Option<Duration>) -> io::Result<bool> {
        let (state, _running) = (&*self.state, self.begin_turning());
        let may_turn = || !state.stop_requested.get() && turn::is_alive(state);
        if may_turn() && turn::turn(state, |state| turn::poll(state, max_wait))? && may_turn() {
            turn::phase(state, Phase::Timers, timers::run_due);
        }
        Ok(self.take_status() == Status::Alive)
    }

    /// Moves the virtual clock forward. The timers that this makes due run in the next turn.
    ///
    /// # Panics
    ///
    /// If the loop was built without [`virtual_clock`](crate::Builder::virtual_clock).
    #[track_caller]
    pub fn advance(&self, by: Duration) {
        let clock = &self.state.clock;
        assert!(
            clock.is_virtual(),
            "real time cannot be moved: build the loop with `.virtual_clock()`"
        );
        clock.advance(by);
    }

    /// Whether the next turn has something to do without waiting. Timers do not count.
    pub fn has_work_ready(&self) -> bool {
        turn::has_work_ready(&self.state)
    }

    /// How long an outer loop may sleep. When that time has passed, or this loop's descriptor is
    /// readable, it calls `turn(Some(Duration::ZERO))`, and then asks again. `None` is no limit.
    /// Once `turn` has returned false it polls no more, so stop watching until there is new work.
    #[cfg(unix)]
    pub fn next_timeout(&self) -> Option<Duration> {
        // Inside a callback, a look at the wheel would let new timers join those that are running.
        if self.state.is_running.get() {
            return Some(Duration::ZERO);
        }
        self.state.clock.read();
        // A loop that is not alive runs no timers, so waking for one would be in vain.
        turn::sleep_time(&self.state).filter(|_| turn::is_alive(&self.state))
    }
}

/// The descriptor that an outer loop watches for reading, level-triggered.
#[cfg(unix)]
impl std::os::fd::AsRawFd for EventLoop {
    fn as_raw_fd(&self) -> std::os::fd::RawFd {
        self.state.poll().expect("a loop that a program has made has a poll").as_raw_fd()
    }
}
