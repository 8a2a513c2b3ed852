//! A hierarchical timing wheel: a queue by deadline whose cost is the same however many wait.
//!
//! Time is cut into ticks of about a millisecond, and a tick's number is read as digits in base
//! 64. The wheel has a level for each digit, and a bucket for each value of it:
//!
//! | level | a bucket spans | the level spans |
//! |---|---|---|
//! | 0 | 1 ms | 67 ms |
//! | 1 | 67 ms | 4.3 s |
//! | 2 | 4.3 s | 4.6 min |
//! | 3 | 4.6 min | 4.9 h |
//! | 4 to 7 | and so on | all of time |
//!
//! A *note* is filed under the highest digit in which its tick differs from the *cursor*. So the
//! lowest occupied bucket of the lowest occupied level always holds the earliest note. When that
//! note is due, the cursor moves to it and its bucket *cascades*: the others now share one more
//! digit with the cursor, and drop to lower levels. No note can drop more than seven times.
//!
//! Ticks only choose buckets. Notes keep their exact deadlines.
//! The wheel has no clock: the time is an argument.

use super::clock::Nanos;
use crate::event_loop::table::Key;

/// A tick is 2^20 ns.
const TICK_BITS: u32 = 20;
const DIGIT_BITS: u32 = 6;
/// One for each bit of a level's `u64` occupancy mask.
const BUCKETS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const LEVELS: usize = (Nanos::BITS - TICK_BITS).div_ceil(DIGIT_BITS) as usize;

/// A reminder to look at a timer.
#[derive(Clone, Copy)]
pub(super) struct Note {
    pub deadline: Nanos,
    pub key: Key,
}

pub(super) struct Wheel {
    buckets: Vec<Bucket>,
    /// For each level, a bit for each bucket.
    occupied: [u64; LEVELS],
    /// A tick that is not after now. A note that is even earlier is filed as if it were this one.
    cursor: u64,
}

#[derive(Clone, Default)]
struct Bucket {
    notes: Vec<Note>,
    /// No note here is earlier. It may be too low after one has left, which costs one early look.
    earliest: Nanos,
}

impl Wheel {
    pub fn new(now: Nanos) -> Self {
        Self {
            buckets: vec![Bucket::default(); LEVELS * BUCKETS_PER_LEVEL],
            occupied: [0; LEVELS],
            cursor: now >> TICK_BITS,
        }
    }

    #[inline(always)]
    pub fn file(&mut self, note: Note) {
        let tick = (note.deadline >> TICK_BITS).max(self.cursor);
        let level = ((tick ^ self.cursor) | 1).ilog2() / DIGIT_BITS;
        let digit = (tick >> (level * DIGIT_BITS)) as usize % BUCKETS_PER_LEVEL;

        let bucket = &mut self.buckets[level as usize * BUCKETS_PER_LEVEL + digit];
        if bucket.notes.is_empty() || note.deadline < bucket.earliest {
            bucket.earliest = note.deadline;
        }
        bucket.notes.push(note);
        self.occupied[level as usize] |= 1 << digit;
    }

    /// A moment that is not after the earliest deadline, and usually equal to it.
    pub fn earliest(&self) -> Option<Nanos> {
        self.first_bucket().map(|index| self.buckets[index].earliest)
    }

    /// Takes one note from the first bucket, if `is_unwanted` says so of the one that it is shown.
    pub fn pop_if(&mut self, is_unwanted: impl FnOnce(&mut Note) -> bool) -> Option<Note> {
        let index = self.first_bucket()?;
        let note = self.buckets[index].notes.pop_if(is_unwanted);
        self.trim(index);
        note
    }

    /// Takes out the earliest tick if any of its notes is due.
    pub fn take_tick(&mut self, now: Nanos) -> Vec<Note> {
        while let Some(index) = self.first_bucket().filter(|at| self.buckets[*at].earliest <= now) {
            self.cursor = self.cursor.max(self.buckets[index].earliest >> TICK_BITS);
            let notes = self.empty(index);
            if index < BUCKETS_PER_LEVEL {
                return notes;
            }
            notes.into_iter().for_each(|note| self.file(note));
        }
        Vec::new()
    }

    /// The last moment of the tick that was taken last.
    pub fn end_of_tick(&self) -> Nanos {
        self.cursor << TICK_BITS | ((1 << TICK_BITS) - 1)
    }

    pub fn retain(&mut self, mut is_wanted: impl FnMut(&Note) -> bool) {
        for index in 0..self.buckets.len() {
            self.buckets[index].notes.retain(&mut is_wanted);
            self.trim(index);
        }
    }

    fn first_bucket(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|mask| *mask != 0)?;
        Some(level * BUCKETS_PER_LEVEL + self.occupied[level].trailing_zeros() as usize)
    }

    /// For a bucket that has lost notes.
    fn trim(&mut self, index: usize) {
        let notes = &mut self.buckets[index].notes;
        if notes.is_empty() {
            self.empty(index);
        } else if notes.capacity() > 4 * notes.len() {
            notes.shrink_to(2 * notes.len());
        }
    }

    fn empty(&mut self, index: usize) -> Vec<Note> {
        self.occupied[index / BUCKETS_PER_LEVEL] &= !(1 << (index % BUCKETS_PER_LEVEL));
        std::mem::take(&mut self.buckets[index].notes)
    }
}
