//! A hierarchical timing wheel: a queue by deadline that sorts only what is nearly due.
//!
//! Most timers are cancelled before they fire, so keeping them all in order would be wasted work.
//! The wheel reads a deadline as digits in base 64. It has a *level* for each digit, and in each
//! level a *slot* for each value of that digit:
//!
//! | level | a slot spans | the level spans |
//! |---|---|---|
//! | 0 | 66 µs | 4.2 ms |
//! | 1 | 4.2 ms | 268 ms |
//! | 2 | 268 ms | 17 s |
//! | 3 to 7 | and so on | all of time |
//!
//! The *cursor* is how far the wheel has turned. A deadline goes to the level of the highest digit
//! in which it differs from the cursor, so the first occupied slot holds the earliest deadline. When
//! that is due, the cursor moves to it and the slot *cascades*: its deadlines now share more digits
//! with the cursor, and move to lower levels. Those that differ in no digit go into a small heap,
//! which puts them in exact order.
//!
//! The entries themselves stay in a table. What moves is a [`Record`], which is an entry's key and a
//! copy of its deadline. Removing or postponing an entry changes only the table, so neither has to
//! search. The record is then *stale*, and is dropped or moved when the wheel comes to it.
//!
//! The wheel has no clock and knows nothing of the loop: the time is an argument.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::{replace, take};

use super::clock::{NEVER, Nanos};
use crate::speed::{Prefetch, SPARE_CAPACITY};
use crate::table::{Key, Table};

/// The bits of a deadline that are below its lowest digit.
const FINE_BITS: u32 = 16;
const DIGIT_BITS: u32 = 6;
const SLOTS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const LEVELS: usize = (Nanos::BITS - FINE_BITS).div_ceil(DIGIT_BITS) as usize;

/// The records of removed entries are swept out when they outnumber the entries by this many.
const SWEEP_MARGIN: usize = 32;

pub(crate) struct Wheel<T> {
    /// Each value with its deadline. One whose deadline is `NEVER` is *parked*, and needs no record.
    entries: Table<(Nanos, T)>,
    /// New keys wait here, so that a timer which is set during the timers phase cannot run in it.
    incoming: Vec<Key>,
    slots: Vec<Slot>,
    /// For each level, a bit for each slot that has records.
    occupied: [u64; LEVELS],
    /// Each record is paired with its entry's serial number, which orders equal deadlines.
    heap: BinaryHeap<Reverse<(Nanos, u64, Key)>>,
    cursor: Nanos,
    now: Nanos,
    /// How many entries have been removed since the last sweep, each leaving a stale record.
    removed: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Record {
    deadline: Nanos,
    key: Key,
}

#[derive(Clone, Default)]
struct Slot {
    records: Vec<Record>,
    /// The earliest deadline that has been put here since the slot was empty.
    earliest: Nanos,
}

impl<T> Default for Wheel<T> {
    fn default() -> Self {
        let (entries, incoming, slots, occupied, heap) = Default::default();
        Self { entries, incoming, slots, occupied, heap, cursor: 0, now: 0, removed: 0 }
    }
}

impl<T: Prefetch> Wheel<T> {
    pub fn insert(&mut self, deadline: Nanos, value: T) -> Key {
        self.sweep_if_needed();
        let key = self.entries.insert((deadline, value));
        self.incoming.push(key);
        key
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        let (deadline, value) = self.entries.remove(key)?;
        self.removed += usize::from(deadline != NEVER);
        Some(value)
    }

    /// Gives an entry a later deadline, or any deadline if it is parked.
    pub fn postpone(&mut self, key: Key, deadline: Nanos) {
        let Some((current, _)) = self.entries.get_mut(key) else { return };
        debug_assert!(deadline >= *current || *current == NEVER, "its record would come too late");
        if replace(current, deadline) == NEVER {
            self.incoming.push(key);
        }
    }

    /// Makes due all the entries that are here now and whose deadline is not after `now`.
    pub fn advance(&mut self, now: Nanos) {
        debug_assert!(now >= self.now, "time runs forward");
        self.now = now;
        self.place_incoming();
    }

    /// Parks the next due entry, and returns its key and the deadline that it had. Entries come by
    /// deadline, and then in the order that they were inserted.
    pub fn pop_due(&mut self) -> Option<(Key, Nanos)> {
        let Record { deadline, key } = self.peek_due()?;
        self.heap.pop();
        self.entries.get_mut(key)?.0 = NEVER;
        Some((key, deadline))
    }

    /// The earliest deadline. If a stale record shares its slot, this may be a little before it.
    pub fn next_deadline(&mut self) -> Option<Nanos> {
        self.sweep_if_needed();
        self.place_incoming();
        loop {
            if let Some(record) = self.peek_heap() {
                return Some(record.deadline);
            }
            // A slot is worth waking for only if one of its records is not stale.
            let index = occupied_slots(self.occupied).next()?;
            let Slot { records, earliest } = &mut self.slots[index];
            match records.pop_if(|record| is_stale(&self.entries, *record)) {
                Some(stale) => self.place_entry(stale.key),
                None if records.is_empty() => drop(self.take_slot(index)),
                None => return Some(*earliest),
            }
        }
    }

    /// An entry's deadline and its value.
    pub fn get_mut(&mut self, key: Key) -> Option<(Nanos, &mut T)> {
        self.entries.get_mut(key).map(|(deadline, value)| (*deadline, value))
    }

    /// Each entry's deadline and value, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &(Nanos, T)> {
        self.entries.values()
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.entries.into_values().map(|(_, value)| value)
    }

    pub fn peek_due(&mut self) -> Option<Record> {
        loop {
            // Whatever is in the heap is earlier than all that is in the slots.
            if let Some(record) = self.peek_heap() {
                return (record.deadline <= self.now).then_some(record);
            }
            let first = occupied_slots(self.occupied).next();
            self.cascade(first.filter(|index| self.slots[*index].earliest <= self.now)?);
        }
    }

    /// The heap's first record that is not stale.
    fn peek_heap(&mut self) -> Option<Record> {
        while let Some(&Reverse((deadline, _, key))) = self.heap.peek() {
            if !is_stale(&self.entries, Record { deadline, key }) {
                return Some(Record { deadline, key });
            }
            self.heap.pop();
            self.place_entry(key);
        }
        self.heap.shrink_to(SPARE_CAPACITY);
        None
    }

    fn cascade(&mut self, index: usize) {
        debug_assert!(self.slots[index].earliest > self.cursor, "the cursor only moves forward");
        self.cursor = self.slots[index].earliest;
        let records = self.take_slot(index);
        if index < SLOTS_PER_LEVEL {
            T::prefetch(records.iter().filter_map(|record| Some(&self.entries.get(record.key)?.1)));
        }
        records.into_iter().for_each(|record| self.place(record));
    }

    fn take_slot(&mut self, index: usize) -> Vec<Record> {
        self.occupied[index / SLOTS_PER_LEVEL] &= !(1 << (index % SLOTS_PER_LEVEL));
        take(&mut self.slots[index].records)
    }

    fn place_incoming(&mut self) {
        take(&mut self.incoming).into_iter().for_each(|key| self.place_entry(key));
    }

    /// Gives an entry an up-to-date record, unless it is parked or has been removed.
    fn place_entry(&mut self, key: Key) {
        if let Some(&(deadline, _)) = self.entries.get(key).filter(|entry| entry.0 != NEVER) {
            self.place(Record { deadline, key });
        }
    }

    fn place(&mut self, record: Record) {
        let (digits, cursor) = (record.deadline >> FINE_BITS, self.cursor >> FINE_BITS);
        if digits > cursor {
            let level = (digits ^ cursor).ilog2() / DIGIT_BITS;
            let digit = (digits >> (level * DIGIT_BITS)) as usize % SLOTS_PER_LEVEL;
            if self.slots.is_empty() {
                self.slots = vec![Slot::default(); LEVELS * SLOTS_PER_LEVEL];
            }
            let slot = &mut self.slots[level as usize * SLOTS_PER_LEVEL + digit];
            if slot.records.is_empty() || record.deadline < slot.earliest {
                slot.earliest = record.deadline;
            }
            slot.records.push(record);
            self.occupied[level as usize] |= 1 << digit;
        } else if let Some((serial, _)) = self.entries.get_with_serial(record.key) {
            self.heap.push(Reverse((record.deadline, serial, record.key)));
        }
    }

    /// Without this, a program that keeps cancelling far-off timers would pile up their records.
    fn sweep_if_needed(&mut self) {
        if self.removed > self.entries.len() + SWEEP_MARGIN {
            self.removed = 0;
            let exists = |key: Key| self.entries.get(key).is_some();
            self.incoming.retain(|key| exists(*key));
            self.heap.retain(|Reverse((_, _, key))| exists(*key));
            for index in occupied_slots(self.occupied) {
                self.slots[index].records.retain(|record| exists(record.key));
                self.slots[index].records.shrink_to_fit();
            }
        }
    }
}

fn is_stale<T>(entries: &Table<(Nanos, T)>, record: Record) -> bool {
    entries.get(record.key).is_none_or(|(deadline, _)| *deadline != record.deadline)
}

/// The indices of the bits that are set, which is the order in which those slots come due.
fn occupied_slots(mut occupied: [u64; LEVELS]) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let level = occupied.iter().position(|bits| *bits != 0)?;
        let digit = occupied[level].trailing_zeros() as usize;
        occupied[level] &= !(1 << digit);
        Some(level * SLOTS_PER_LEVEL + digit)
    })
}

#[cfg(test)]
mod tests;
