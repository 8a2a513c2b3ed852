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
/// An extra bucket, where entries wait to be filed. So none can join a batch that is under way, and
/// one that is cancelled in the same turn is never filed at all.
const NEWCOMERS: usize = LEVELS * BUCKETS_PER_LEVEL;
/// What a removed entry leaves in its bucket. Closing the gap would mean a visit to another entry.
const GAP: u32 = u32::MAX;
/// Room that an emptied list keeps, so that setting and cancelling allocates nothing.
const SPARE_ENTRIES: usize = 64;

pub(super) struct Wheel<T> {
    entries: Table<Entry<T>>,
    buckets: Vec<Bucket>,
    /// For each level, a bit for each bucket. The last word is for [`NEWCOMERS`], and is never set.
    occupied: [u64; LEVELS + 1],
    /// A tick that is not after now. An entry that is even earlier is filed as if it were this one.
    cursor: u64,
    /// The batch is all that is due by this time.
    batch_end: Nanos,
    /// The batch's earliest tick, in order.
    due: VecDeque<(Nanos, Key)>,
}

struct Entry<T> {
    deadline: Nanos,
    place: Place,
    value: T,
}

#[derive(Clone, Copy, PartialEq)]
struct Place {
    bucket: u32,
    position: u32,
}

/// Two places that are in no bucket. An enum would say this better, but copying its odd-sized
/// parts stalls the processor for longer than all the rest of a cancel takes.
impl Place {
    /// Stored, but waiting for nothing.
    const PARKED: Self = Self { bucket: u32::MAX, position: 0 };
    const DUE: Self = Self { bucket: u32::MAX, position: 1 };

    #[inline]
    fn is_filed(self) -> bool {
        self.bucket != u32::MAX
    }
}

#[derive(Clone, Default)]
struct Bucket {
    slots: Vec<u32>,
    gaps: usize,
    /// No entry here is earlier. It may be too low after a cancel, which costs one early look.
    earliest: Nanos,
}

impl<T> Wheel<T> {
    pub fn new(now: Nanos) -> Self {
        Self {
            entries: Table::default(),
            buckets: vec![Bucket::default(); NEWCOMERS + 1],
            occupied: [0; LEVELS + 1],
            cursor: now >> TICK_BITS,
            batch_end: 0,
            due: VecDeque::new(),
        }
    }

    /// Stores `value`, parked until it is scheduled.
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Key {
        self.entries.insert(Entry { deadline: NEVER, place: Place::PARKED, value })
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.entries.get_mut(key).map(|entry| &mut entry.value)
    }

    /// The deadline that the entry waits for, or last waited for, and whether it is parked.
    pub fn status(&mut self, key: Key) -> Option<(Nanos, bool)> {
        self.entries.get_mut(key).map(|entry| (entry.deadline, entry.place == Place::PARKED))
    }

    #[inline(always)]
    pub fn schedule(&mut self, key: Key, deadline: Nanos) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let postponed = deadline >= std::mem::replace(&mut entry.deadline, deadline);
        let place = entry.place;
        // A postponed entry stays where it is. The next cascade of its bucket will refile it.
        if !(place.is_filed() && postponed && deadline > self.batch_end) {
            self.unfile(place);
            self.put(key.slot(), NEWCOMERS);
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        let Entry { place, value, .. } = self.entries.remove(key)?;
        self.unfile(place);
        Some(value)
    }

    /// A moment that is not after the earliest deadline, and usually equal to it.
    pub fn next_deadline(&mut self) -> Nanos {
        self.file_newcomers();
        match self.due.front() {
            Some((deadline, ..)) => *deadline,
            None => self.first_bucket().map_or(NEVER, |bucket| self.buckets[bucket].earliest),
        }
    }

    /// Makes a batch of every entry whose deadline is not after `now`, for [`pop_due`](Self::pop_due).
    pub fn expire(&mut self, now: Nanos) {
        self.batch_end = now;
        // A virtual clock's jump leaves entries in line, and a newcomer may be earlier than they are.
        while let Some((_, key)) = self.due.pop_front() {
            if self.entries.get(key).is_some_and(|entry| entry.place == Place::DUE) {
                self.put(key.slot(), NEWCOMERS);
            }
        }
        self.file_newcomers();
        self.line_up();
    }

    /// The entries that are lined up, the next first.
    pub fn upcoming(&self) -> impl Iterator<Item = &T> {
        self.due.iter().filter_map(|(_, key)| Some(&self.entries.get(*key)?.value))
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Parks and returns the next expired entry, by deadline and then by age.
    #[inline]
    pub fn pop_due(&mut self) -> Option<Key> {
        loop {
            if self.due.is_empty() {
                self.line_up();
            }
            let (_, key) = self.due.pop_front()?;
            // It may have been removed or rescheduled while it stood in line.
            if let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.place == Place::DUE)
            {
                entry.place = Place::PARKED;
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

    fn file_newcomers(&mut self) {
        if !self.buckets[NEWCOMERS].slots.is_empty() {
            self.empty(NEWCOMERS).for_each(|slot| self.file(slot, self.entries[slot].deadline));
        }
    }

    fn first_bucket(&self) -> Option<usize> {
        let level = self.occupied[..LEVELS].iter().position(|mask| *mask != 0)?;
        Some(level * BUCKETS_PER_LEVEL + self.occupied[level].trailing_zeros() as usize)
    }

    /// Only one tick at a time is lined up, so that its entries are still in the cache when they run.
    fn line_up(&mut self) {
        while self.due.is_empty()
            && let Some(bucket) = self.first_bucket()
            && self.buckets[bucket].earliest <= self.batch_end
        {
            self.cascade(bucket);
        }
    }

    fn cascade(&mut self, bucket: usize) {
        self.cursor = self.cursor.max(self.buckets[bucket].earliest >> TICK_BITS);
        for slot in self.empty(bucket) {
            let entry = &mut self.entries[slot];
            let deadline = entry.deadline;
            if deadline <= self.batch_end && deadline >> TICK_BITS <= self.cursor {
                entry.place = Place::DUE;
                let serial = self.entries.serial_at(slot).expect("a filed entry exists");
                self.due.push_back((deadline, Key::new(slot, serial)));
            } else {
                self.file(slot, deadline);
            }
        }
        let due = self.due.make_contiguous();
        due.sort_unstable_by_key(|(deadline, _)| *deadline);
        for tie in due.chunk_by_mut(|one, other| one.0 == other.0).filter(|run| run.len() > 1) {
            tie.sort_unstable_by_key(|(_, key)| self.entries.serial_at(key.slot()));
        }
    }

    #[inline(always)]
    fn file(&mut self, slot: usize, deadline: Nanos) {
        let tick = (deadline >> TICK_BITS).max(self.cursor);
        let level = ((tick ^ self.cursor) | 1).ilog2() / DIGIT_BITS;
        let digit = (tick >> (level * DIGIT_BITS)) as usize % BUCKETS_PER_LEVEL;
        let index = level as usize * BUCKETS_PER_LEVEL + digit;

        let bucket = &mut self.buckets[index];
        if bucket.slots.is_empty() || deadline < bucket.earliest {
            bucket.earliest = deadline;
        }
        self.occupied[level as usize] |= 1 << digit;
        self.put(slot, index);
    }

    #[inline(always)]
    fn put(&mut self, slot: usize, index: usize) {
        if self.buckets[index].gaps > self.buckets[index].slots.len() / 2 {
            self.close_gaps(index);
        }
        let bucket = &mut self.buckets[index];
        let position = bucket.slots.len() as u32;
        self.entries[slot].place = Place { bucket: index as u32, position };
        bucket.slots.push(slot as u32);
    }

    #[inline(always)]
    fn unfile(&mut self, place: Place) {
        let Some(bucket) = self.buckets.get_mut(place.bucket as usize) else { return };
        bucket.slots[place.position as usize] = GAP;
        bucket.gaps += 1;
        if bucket.gaps == bucket.slots.len() {
            self.mark_empty(place.bucket as usize);
        }
    }

    #[cold]
    fn close_gaps(&mut self, index: usize) {
        let bucket = &mut self.buckets[index];
        bucket.slots.retain(|slot| *slot != GAP);
        bucket.gaps = 0;
        for (position, slot) in (0..).zip(&bucket.slots) {
            self.entries[*slot as usize].place = Place { bucket: index as u32, position };
        }
    }

    /// Empties a bucket, and returns the slots of its entries.
    fn empty(&mut self, index: usize) -> impl Iterator<Item = usize> + use<T> {
        let slots = std::mem::take(&mut self.buckets[index].slots);
        self.mark_empty(index);
        slots.into_iter().filter(|slot| *slot != GAP).map(|slot| slot as usize)
    }

    fn mark_empty(&mut self, index: usize) {
        self.occupied[index / BUCKETS_PER_LEVEL] &= !(1 << (index % BUCKETS_PER_LEVEL));
        let bucket = &mut self.buckets[index];
        bucket.gaps = 0;
        bucket.slots.clear();
        bucket.slots.shrink_to(SPARE_ENTRIES);
    }
}
