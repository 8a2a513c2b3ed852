//! Buffers for the kernel to read into.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// Twice the usual largest message, so that reading one such comes up short and proves a socket
/// drained. Any datagram fits too.
const READ_BYTES: usize = 128 * 1024;

/// An allocator puts a large block 16 bytes into a page, and there some processors copy at half
/// their speed.
const ALIGNMENT: usize = 4096;

thread_local! {
    /// As many as are ever in use at once: one, or two under TLS.
    static SPARE: RefCell<Vec<ReadBuffer>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct ReadBuffer {
    memory: Box<[u8]>,
    start: usize,
}

impl ReadBuffer {
    pub fn new(length: usize) -> Self {
        let memory = vec![0; length + ALIGNMENT].into_boxed_slice();
        Self { start: memory.as_ptr().addr().wrapping_neg() % ALIGNMENT, memory }
    }

    /// Lends a buffer that all of this thread's sockets share, so that an idle one needs none.
    #[inline]
    pub fn with_shared<R>(use_buffer: impl FnOnce(&mut [u8]) -> R) -> R {
        let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(|| Self::new(READ_BYTES));
        let result = use_buffer(&mut buffer);
        SPARE.with_borrow_mut(|spare| spare.push(buffer));
        result
    }
}

impl Deref for ReadBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..][..self.memory.len() - ALIGNMENT]
    }
}

impl DerefMut for ReadBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let length = self.memory.len() - ALIGNMENT;
        &mut self.memory[self.start..][..length]
    }
}
