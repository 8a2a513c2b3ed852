//! Exercise 9: waking the loop from another thread. Run `cargo test --test inbox`.
//!
//! Any thread may call [`Inbox::post`]. The loop calls [`Inbox::take_all`] after each poll. For now
//! nothing tells a sleeping loop that a message has come. Make it so that:
//!
//! 1. A message never waits while the loop sleeps. The `waker` ends the poll.
//! 2. Waking is a system call, so all the messages between two calls of `take_all` cost only one.

use std::io;
use std::sync::Mutex;

/// A way to end the loop's sleep. It is a trait so that a test can count the calls.
pub trait WakeLoop: Send + Sync {
    fn wake(&self) -> io::Result<()>;
}

impl WakeLoop for mio::Waker {
    fn wake(&self) -> io::Result<()> {
        mio::Waker::wake(self)
    }
}

/// Threads share it through an `Arc`.
pub struct Inbox<T> {
    messages: Mutex<Vec<T>>,
    pub waker: Box<dyn WakeLoop>,
}

impl<T> Inbox<T> {
    pub fn new(waker: impl WakeLoop + 'static) -> Self {
        Self { messages: Mutex::new(Vec::new()), waker: Box::new(waker) }
    }

    pub fn post(&self, message: T) -> io::Result<()> {
        self.messages.lock().unwrap().push(message);
        Ok(()) // TODO: the loop may be asleep.
    }

    /// Returns the messages, oldest first.
    pub fn take_all(&self) -> Vec<T> {
        std::mem::take(&mut self.messages.lock().unwrap())
    }
}
