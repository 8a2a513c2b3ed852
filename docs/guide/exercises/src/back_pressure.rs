//! Exercise 5: partial writes and back-pressure. Run `cargo test --test back_pressure`.
//!
//! The program calls [`Output::write`]. The loop calls [`Output::flush`] after that, and again each
//! time that the socket becomes writable. For now `flush` ignores how much the socket took, as the
//! tiny loop does. Make it so that:
//!
//! 1. `flush` sends until the queue is empty or the socket says `WouldBlock`, and keeps the rest.
//! 2. It tries again after `Interrupted`, and returns any other error. A socket that takes zero
//!    bytes will never take more, so that is the error `WriteZero`.
//! 3. `write` returns false if [`HIGH_WATER_MARK`] bytes or more are now waiting.

use std::collections::VecDeque;
use std::io::{self, Write};

pub const HIGH_WATER_MARK: usize = 64 * 1024;

/// The bytes that are on their way to one socket.
#[derive(Default)]
pub struct Output {
    queue: VecDeque<u8>,
}

impl Output {
    /// Always queues all of `bytes`. False means "please stop until the queue has emptied".
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        self.queue.extend(bytes);
        true // TODO
    }

    /// Sends as much as the non-blocking `socket` will take. A full socket is not an error.
    pub fn flush(&mut self, socket: &mut impl Write) -> io::Result<()> {
        // TODO: look at what `write` returns.
        let _ = socket.write(self.queue.make_contiguous());
        self.queue.clear();
        Ok(())
    }

    pub fn queued_bytes(&self) -> usize {
        self.queue.len()
    }
}
