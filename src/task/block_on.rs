//! Driving the loop from ordinary code until one future is done.
//!
//! The future may borrow from the caller, so the loop cannot own it. It gets a task without a future,
//! which keeps track of its wakers, and the caller does the polling between turns.

use std::io;
use std::pin::pin;
use std::task::Poll;

use super::spawn::{Stage, Task};
use crate::EventLoop;
use crate::event_loop::Status;
use crate::on_drop::OnDrop;

impl EventLoop {
    /// Turns the loop until `future` is done, and leaves the rest of its work for later.
    ///
    /// The future may borrow from the caller. A panic in it is the caller's own, and passes through.
    ///
    /// # Errors
    ///
    /// If the future cannot finish: nothing is left that could wake it, nothing keeps the loop
    /// alive, or [`stop`](crate::stop) was called.
    #[track_caller]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> io::Result<T> {
        let (task, mut future) = (Task::new(None), pin!(future));
        let _at_the_end = OnDrop(|| _ = task.watcher().remove());
        let mut status = Status::Alive;
        let reason = loop {
            if let Poll::Ready(value) = self.enter(|| task.poll(future.as_mut())) {
                return Ok(value);
            }
            // A future that yields is queued at once, and the loop still gets its turn.
            let first_turn = self.state.turns.get();
            let go_on =
                || task.stage.get() == Stage::Waiting || self.state.turns.get() == first_turn;
            if status != Status::Stopped {
                status = self.turn_while(go_on)?;
            } else {
                break "the loop was stopped";
            }
            match (task.stage.get(), status) {
                (Stage::Queued, _) => {}
                (_, Status::Stopped) => break "the loop was stopped",
                (Stage::Ended(_), _) => {
                    break "there is nothing left that could wake it, as when it awaits an abandoned promise";
                }
                _ => break "the loop has nothing left to do",
            }
        };
        Err(io::Error::other(format!("the future cannot finish: {reason}")))
    }
}
