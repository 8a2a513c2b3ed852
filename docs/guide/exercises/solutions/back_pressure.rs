//! A solution to exercise 5: partial writes and back-pressure.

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
        self.queue.len() < HIGH_WATER_MARK
    }

    /// Sends as much as the non-blocking `socket` will take. A full socket is not an error.
    pub fn flush(&mut self, socket: &mut impl Write) -> io::Result<()> {
        while !self.queue.is_empty() {
            match socket.write(self.queue.as_slices().0) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => drop(self.queue.drain(..count)),
                // Only now is it safe to stop: the kernel will send an event when there is room.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn queued_bytes(&self) -> usize {
        self.queue.len()
    }
}
