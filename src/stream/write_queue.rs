//! Bytes that have been written but not yet sent.
//!
//! Small writes are copied onto the *tail*, so that any number of them leave in one system call.
//! A full tail is sealed as a chunk, so that a long queue is never moved in memory, and is freed
//! piece by piece as it is sent. A socket has a queue only while it has something to send.

use std::cell::RefCell;
use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use super::budget::Backlog;
use super::deadlines::Nanos;
use super::pool::Pool;
use crate::extend::KeepAlive;

/// A tail this long is sealed. It is above the high-water mark, so a writer that respects that
/// keeps reusing one buffer.
const SEAL_BYTES: usize = 128 * 1024;

thread_local! {
    static SPARE: RefCell<Pool<Box<WriteQueue>>> = const { RefCell::new(Pool::new()) };
}

#[derive(Default)]
pub(super) struct WriteQueue {
    chunks: VecDeque<Bytes>,
    tail: Vec<u8>,
    len: usize,
    /// How much of the first chunk has been sent. That memory is held until all of the chunk has gone.
    sent_of_first: usize,
    /// The turn whose writes filled the queue, and how many bytes are left of them.
    pub burst_turn: u64,
    pub burst_left: usize,
    /// Set once the peer has made us wait: since when it has taken nothing. Accepted bytes must
    /// be sent, so from then on they keep the loop alive, even if their socket does not.
    pub stalled: Option<(Nanos, KeepAlive)>,
    /// Its share of the memory budget, if it is for a client and has filled up or stalled.
    pub backlog: Option<Backlog>,
}

impl WriteQueue {
    #[inline(never)]
    pub fn from_pool() -> Box<Self> {
        SPARE.with_borrow_mut(Pool::take).unwrap_or_default()
    }

    pub fn return_to_pool(mut self: Box<Self>) {
        debug_assert_eq!(self.len, 0);
        (self.stalled, self.backlog) = (None, None);
        let bytes =
            size_of::<Self>() + self.tail.capacity() + self.chunks.capacity() * size_of::<Bytes>();
        SPARE.with_borrow_mut(|pool| pool.give_back(self, bytes));
    }

    /// Lends an empty buffer from the pool.
    pub fn with_scratch<R>(use_buffer: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let mut queue = Self::from_pool();
        let result = use_buffer(&mut queue.tail);
        queue.tail.clear();
        queue.return_to_pool();
        result
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The bytes that would be freed with it. A large buffer that others share is not its own.
    pub fn own_bytes(&self) -> usize {
        let shared = self.chunks.iter().filter(|chunk| !chunk.is_unique());
        let owns_the_first = self.chunks.front().is_some_and(Bytes::is_unique);
        let spent = if owns_the_first { self.sent_of_first } else { 0 };
        self.len + spent - shared.map(Bytes::len).sum::<usize>()
    }

    /// Appends `parts`, less their first `skip` bytes.
    #[inline]
    pub fn push_copies(&mut self, parts: &[&[u8]], mut skip: usize) {
        for part in parts {
            if skip < part.len() {
                self.len += part.len() - skip;
                self.tail.extend_from_slice(&part[skip..]);
            }
            skip = skip.saturating_sub(part.len());
        }
        if self.tail.len() >= SEAL_BYTES {
            self.seal_tail();
        }
    }

    pub fn push_shared(&mut self, bytes: Bytes) {
        self.seal_tail();
        self.len += bytes.len();
        self.chunks.push_back(bytes);
    }

    #[inline]
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &chunk[..]).chain([&self.tail[..]])
    }

    /// Forgets the first `count` bytes. Returns the part of `count` that lay beyond the queue.
    #[inline]
    pub fn consume(&mut self, count: usize) -> usize {
        self.burst_left = self.burst_left.saturating_sub(count);
        let own = count.min(self.len);
        self.len -= own;

        let mut left = own;
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.len() <= left) {
            left -= chunk.len();
            self.sent_of_first = 0;
        }
        match self.chunks.front_mut() {
            Some(chunk) => {
                chunk.advance(left);
                self.sent_of_first += left;
            }
            None => drop(self.tail.drain(..left)),
        }
        count - own
    }

    #[inline(never)]
    fn seal_tail(&mut self) {
        if !self.tail.is_empty() {
            // As a boxed slice it sheds its spare capacity, which no limit would count.
            self.chunks.push_back(std::mem::take(&mut self.tail).into_boxed_slice().into());
        }
    }
}
