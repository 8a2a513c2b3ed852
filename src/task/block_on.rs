//! Driving the loop from ordinary code until one future is done.

use std::io;
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};

use super::promise::poll_unless_abandoned;
use crate::EventLoop;
use crate::event_loop::Step;
use crate::event_loop::inbox::{self, Inbox};

impl EventLoop {
    /// Turns the loop until `future` is done, and leaves the rest of its work for later.
    ///
    /// The future may borrow from the caller. A panic in it is the caller's own, and passes through.
    ///
    /// # Errors
    ///
    /// If the future cannot finish: it awaits an abandoned promise, nothing keeps the loop alive,
    /// or [`stop`](crate::stop) was called.
    #[track_caller]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> io::Result<T> {
        let inbox = inbox::current();
        let signal = Arc::new(Signal { woken: AtomicBool::new(true), inbox });
        let waker = Waker::from(Arc::clone(&signal));
        let mut future = pin!(future);
        let mut last_step = Step::Alive;
        let reason = loop {
            let woken = signal.woken.swap(false, Ordering::AcqRel);
            if woken {
                match self.enter(|| poll_unless_abandoned(future.as_mut(), &waker)) {
                    Some(Poll::Ready(value)) => return Ok(value),
                    Some(Poll::Pending) => {}
                    None => break "it awaits a promise that was abandoned",
                }
            }
            match last_step {
                Step::Stopped => break "the loop was stopped",
                Step::Done if !woken => break "the loop has nothing left to do",
                Step::Done | Step::Alive => last_step = self.step(None)?,
            }
        };
        Err(io::Error::other(format!("the future cannot finish: {reason}")))
    }
}

struct Signal {
    woken: AtomicBool,
    inbox: Arc<Inbox>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        if self.woken.swap(true, Ordering::AcqRel) {
            return;
        }
        // Empty work, so that the turn ends instead of sleeping.
        if self.inbox.is_this_threads() {
            crate::set_immediate(|| {});
        } else {
            let _ = self.inbox.post(Location::caller(), || {});
        }
    }
}
