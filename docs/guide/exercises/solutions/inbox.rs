//! A solution to exercise 9: waking the loop from another thread.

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
        // Looking and pushing happen under one lock, or the loop could empty the inbox in between.
        let mut messages = self.messages.lock().unwrap();
        let is_first = messages.is_empty();
        messages.push(message);
        drop(messages);
        if is_first { self.waker.wake() } else { Ok(()) }
    }

    /// Returns the messages, oldest first.
    pub fn take_all(&self) -> Vec<T> {
        std::mem::take(&mut self.messages.lock().unwrap())
    }
}
