//! Where a stream of bytes is cut.
//!
//! Each connection has its own habit, since some faults show only when messages come whole and joined,
//! and others only when they come a byte at a time.

use super::random::Random;

/// Enough for a request's head, and few enough that a large body does not take all day.
const MAX_SINGLE_BYTES: u64 = 512;

pub(super) struct Cuts {
    /// One in this many reads and writes is cut.
    rarity: u64,
    /// How many of the next pieces are single bytes.
    single_bytes: u64,
}

impl Cuts {
    pub fn new(random: &mut Random) -> Self {
        let rarity = [2, 4, 8, 16, 16, 64, 64, 1024][random.below(8) as usize];
        let single_bytes =
            if random.one_in(32) { random.of_any_size(4, MAX_SINGLE_BYTES) } else { 0 };
        Self { rarity, single_bytes }
    }

    /// How many of `length` bytes go into the next segment.
    #[inline]
    pub fn for_segment(&self, length: usize, random: &mut Random) -> usize {
        if length < 2 || !random.one_in(self.rarity) {
            return length;
        }
        // The likeliest places for a fault are the few bytes at either end: a length, or a line's end.
        let most = length as u64 - 1;
        let near_an_end = random.between(1, most.min(4));
        (match random.below(4) {
            0 => near_an_end,
            1 => length as u64 - near_an_end,
            _ => random.between(1, most),
        }) as usize
    }

    /// How many of the `length` bytes that have arrived the next read gets.
    #[inline]
    pub fn for_read(&mut self, length: usize, random: &mut Random) -> usize {
        if self.single_bytes > 0 {
            self.single_bytes -= 1;
            return length.min(1);
        }
        let piece = self.for_segment(length, random);
        if piece < length && random.one_in(16) {
            self.single_bytes = random.between(1, 16);
        }
        piece
    }
}
