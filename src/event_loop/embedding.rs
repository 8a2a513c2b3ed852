//! Running this loop inside another, such as a GUI's.
//!
//! A poll's descriptor is readable whenever any of its sources has an event, so the outer loop can
//! watch that one descriptor in place of all of ours.

use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use super::state::with_loop_or_panic;
use super::{EventLoop, turn};

/// The descriptor that an outer loop watches for reading, level-triggered.
impl AsRawFd for EventLoop {
    fn as_raw_fd(&self) -> RawFd {
        with_loop_or_panic(|state| state.poll.borrow().as_raw_fd())
    }
}

impl EventLoop {
    /// How long an outer loop may sleep. When that time has passed, or this loop's descriptor is
    /// readable, it calls `turn(Some(Duration::ZERO))`, and then asks again. `None` is no limit.
    /// Once `turn` has returned false it polls no more, so stop watching until there is new work.
    pub fn next_timeout(&self) -> Option<Duration> {
        // Inside a callback, a look at the timers would disturb the batch that is running.
        if self.has_work_ready() || with_loop_or_panic(|state| state.running) {
            return Some(Duration::ZERO);
        }
        // A loop that is not alive runs no timers, so waking for one would be in vain.
        with_loop_or_panic(|state| {
            state.timers.clock.read();
            state.timers.time_until_next().filter(|_| turn::is_alive(state))
        })
    }
}
