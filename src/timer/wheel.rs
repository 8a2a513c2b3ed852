//! A hierarchical timing wheel: insert, cancel and postpone in O(1), however many entries wait.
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
//! An entry is filed under the highest digit in which its tick differs from the *cursor*. So the
//! lowest occupied bucket of the lowest occupied level always holds the earliest entry. When that
//! entry is due, the cursor moves to it and its bucket *cascades*: the others now share one more
//! digit with the cursor, and drop to lower levels. No entry can drop more than seven times.
//!
//! Ticks only choose buckets. Entries keep their exact deadlines and come out in exact order.
//! The wheel has no clock: the time is an argument.

use std::collections::VecDeque;

use super::clock::{NEVER, Nanos};
use crate::event_loop::table::{Key, Table};

/// A tick is 2^20 ns.
const TICK_BITS: u32 = 20;
const DIGIT_BITS: u32 = 6;
/// One for each bit of a level's `u64` occupancy mask.
const BUCKETS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const LEVELS: usize = (Nanos::BITS - TICK_BITS).div_ceil(DIGIT_BITS) as usize;
/// Room that an emptied list keeps, so that steady use allocates nothing and a burst is given back.
const SPARE_ENTRIES: usize = 64;

pub(super) struct Wheel<T> {
    entries: Table<Entry<T>>,
    buckets: Vec<Bucket>,
    occupied: [u64; LEVELS],
    /// A tick that is not after now. An entry that is even earlier is filed as if it were this one.
    cursor: u64,
    /// Expired entries as (deadline, serial number, slot), in that order.
    due: VecDeque<(Nanos, u64, u32)>,
}

struct Entry<T> {
    deadline: Nanos,
    place: Place,
    value: T,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Stored, but waiting for nothing.
    Parked,
    Filed {
        bucket: u16,
        position: u32,
    },
    Due,
}

#[derive(Clone, Default)]
struct Bucket {
    slots: Vec<u32>,
    /// No entry here is earlier. It may be too low after a cancel, which costs one early look.
    earliest: Nanos,
}

impl<T> Wheel<T> {
    pub fn new(now: Nanos) -> Self {
        Self {
            entries: Table::default(),
            buckets: vec![Bucket::default(); LEVELS * BUCKETS_PER_LEVEL],
            occupied: [0; LEVELS],
            cursor: now >> TICK_BITS,
            due: VecDeque::new(),
        }
    }

    /// Stores `value`, parked until it is scheduled.
    #[inline]
    pub fn insert(&mut self, value: T) -> Key {
        self.entries.insert(Entry { deadline: NEVER, place: Place::Parked, value })
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.entries.get_mut(key).map(|entry| &mut entry.value)
    }

    /// The deadline that the entry waits for, or last waited for, and whether it is parked.
    pub fn status(&mut self, key: Key) -> Option<(Nanos, bool)> {
        self.entries.get_mut(key).map(|entry| (entry.deadline, entry.place == Place::Parked))
    }

    #[inline]
    pub fn schedule(&mut self, key: Key, deadline: Nanos) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let postponed = deadline >= std::mem::replace(&mut entry.deadline, deadline);
        let place = entry.place;
        // A postponed entry stays where it is. The next cascade of its bucket will refile it.
        if !(postponed && matches!(place, Place::Filed { .. })) {
            self.unfile(place, key.slot());
            self.file(key.slot());
        }
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        let entry = self.entries.remove(key)?;
        self.unfile(entry.place, key.slot());
        Some(entry.value)
    }

    /// A moment that is not after the earliest deadline, and usually equal to it.
    pub fn next_deadline(&self) -> Nanos {
        match self.due.front() {
            Some((deadline, ..)) => *deadline,
            None => self.first_bucket().map_or(NEVER, |bucket| self.buckets[bucket].earliest),
        }
    }

    /// Lines up every entry whose deadline is not after `now`, for [`pop_due`](Self::pop_due).
    pub fn expire(&mut self, now: Nanos) {
        while let Some(bucket) = self.first_bucket()
            && self.buckets[bucket].earliest <= now
        {
            self.cascade(bucket, now);
        }
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Parks and returns the next expired entry, by deadline and then by age.
    #[inline]
    pub fn pop_due(&mut self) -> Option<Key> {
        loop {
            let (_, serial, slot) = self.due.pop_front()?;
            let key = Key::new(slot as usize, serial);
            // It may have been removed or rescheduled while it stood in line.
            if let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.place == Place::Due)
            {
                entry.place = Place::Parked;
                return Some(key);
            }
        }
    }

    /// Each entry with its deadline, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&T, Nanos)> {
        self.entries.values().map(|entry| (&entry.value, entry.deadline))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn release_spare_memory(&mut self) {
        self.entries.release_spare_memory();
        self.due.shrink_to(SPARE_ENTRIES);
    }

    fn first_bucket(&self) -> Option<usize> {
        let level = self.occupied.iter().position(|mask| *mask != 0)?;
        Some(level * BUCKETS_PER_LEVEL + self.occupied[level].trailing_zeros() as usize)
    }

    fn cascade(&mut self, bucket: usize, now: Nanos) {
        self.cursor = self.cursor.max(self.buckets[bucket].earliest >> TICK_BITS);
        let slots = std::mem::take(&mut self.buckets[bucket].slots);
        self.mark_empty(bucket);

        let already_due = self.due.len();
        for slot in slots {
            let entry = &mut self.entries[slot as usize];
            let deadline = entry.deadline;
            // An overdue entry of a later tick is refiled too, so that only one tick is sorted at a time.
            if deadline <= now && deadline >> TICK_BITS <= self.cursor {
                entry.place = Place::Due;
                let serial = self.entries.serial_at(slot as usize).expect("a filed entry exists");
                self.due.push_back((deadline, serial, slot));
            } else {
                self.file(slot as usize);
            }
        }
        self.due.make_contiguous()[already_due..].sort_unstable();
    }

    #[inline]
    fn file(&mut self, slot: usize) {
        let entry = &mut self.entries[slot];
        let tick = (entry.deadline >> TICK_BITS).max(self.cursor);
        let level = ((tick ^ self.cursor) | 1).ilog2() / DIGIT_BITS;
        let digit = (tick >> (level * DIGIT_BITS)) as usize % BUCKETS_PER_LEVEL;
        let index = level as usize * BUCKETS_PER_LEVEL + digit;

        let bucket = &mut self.buckets[index];
        if bucket.slots.is_empty() || entry.deadline < bucket.earliest {
            bucket.earliest = entry.deadline;
        }
        entry.place = Place::Filed { bucket: index as u16, position: bucket.slots.len() as u32 };
        bucket.slots.push(slot as u32);
        self.occupied[level as usize] |= 1 << digit;
    }

    #[inline]
    fn unfile(&mut self, place: Place, slot: usize) {
        let Place::Filed { bucket, position } = place else { return };
        let slots = &mut self.buckets[bucket as usize].slots;
        debug_assert_eq!(slots[position as usize] as usize, slot);
        slots.swap_remove(position as usize);
        match slots.get(position as usize) {
            Some(moved) => self.entries[*moved as usize].place = place,
            None if slots.is_empty() => self.mark_empty(bucket as usize),
            None => {}
        }
    }

    fn mark_empty(&mut self, bucket: usize) {
        self.occupied[bucket / BUCKETS_PER_LEVEL] &= !(1 << (bucket % BUCKETS_PER_LEVEL));
        self.buckets[bucket].slots.shrink_to(SPARE_ENTRIES);
    }
}
