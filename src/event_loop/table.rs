//! The table behind every handle: a slab whose keys notice when their entry is gone.
//!
//! A slab reuses a slot at once, so a bare index could reach a stranger. Each entry therefore
//! gets a serial number, and a [`Key`] finds an entry only if the numbers match. The counter
//! belongs to the thread, not the table, so a key from an earlier loop finds nothing either.

use std::cell::Cell;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use slab::Slab;

/// A table this small is not worth shrinking.
const SMALL_CAPACITY: usize = 1024;

thread_local! {
    static NEXT_SERIAL: Cell<u64> = const { Cell::new(0) };
}

/// A number that this thread has not handed out before.
#[inline]
pub(crate) fn next_serial() -> u64 {
    NEXT_SERIAL.replace(NEXT_SERIAL.get() + 1)
}

/// A slot, and the low bits of the serial number of its tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    slot: u32,
    generation: NonZeroU32,
}

impl Key {
    #[inline]
    pub fn new(slot: usize, serial: u64) -> Self {
        // The set bit leaves zero free, so that an `Option` of a handle takes no extra room.
        let generation = NonZeroU32::MIN | ((serial as u32) << 1);
        Self { slot: slot as u32, generation }
    }

    #[inline]
    pub fn slot(self) -> usize {
        self.slot as usize
    }
}

pub(crate) struct Table<T> {
    entries: Slab<(u64, T)>,
    /// The most entries there have been since the table last shrank.
    peak: usize,
    /// Entries cannot move. These are the slots that kept the last shrink from halving the table.
    in_the_way: Vec<usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), peak: 0, in_the_way: Vec::new() }
    }
}

impl<T> Table<T> {
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Key {
        let serial = next_serial();
        let slot = self.entries.insert((serial, value));
        self.peak = self.peak.max(self.entries.len());
        Key::new(slot, serial)
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&T> {
        let (serial, value) = self.entries.get(key.slot())?;
        (Key::new(key.slot(), *serial) == key).then_some(value)
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let (serial, value) = self.entries.get_mut(key.slot())?;
        (Key::new(key.slot(), *serial) == key).then_some(value)
    }

    #[inline(always)]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.get_mut(key)?;
        Some(self.entries.remove(key.slot()).1)
    }

    /// The serial number of whatever is in `slot` now. Older entries have lower ones.
    #[inline]
    pub fn serial_at(&self, slot: usize) -> Option<u64> {
        self.entries.get(slot).map(|(serial, _)| *serial)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|(_, (_, value))| value)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Gives memory back after a burst. Waiting until three quarters of the entries have gone
    /// spreads the cost over their removals.
    pub fn release_spare_memory(&mut self) {
        let mut way_cleared = false;
        while self.in_the_way.pop_if(|slot| !self.entries.contains(*slot)).is_some() {
            way_cleared = self.in_the_way.is_empty();
        }
        if self.entries.capacity() > SMALL_CAPACITY
            && (self.entries.len() * 4 < self.peak || way_cleared)
        {
            self.entries.shrink_to_fit();
            self.peak = self.entries.len();
            let (slots, half) =
                (self.entries.iter().map(|(slot, _)| slot), self.entries.capacity() / 2);
            self.in_the_way = slots.filter(|slot| *slot >= half).collect();
        }
    }
}

/// Access by bare slot, for an owner that knows the slot to be occupied.
impl<T> Index<usize> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: usize) -> &T {
        &self.entries[slot].1
    }
}

impl<T> IndexMut<usize> for Table<T> {
    #[inline]
    fn index_mut(&mut self, slot: usize) -> &mut T {
        &mut self.entries[slot].1
    }
}

/// Sets a handle's `referenced` flag, and keeps the count of referenced handles in step.
#[inline]
pub(crate) fn set_referenced(flag: &mut bool, count: &mut usize, referenced: bool) {
    *count = *count + usize::from(referenced) - usize::from(*flag);
    *flag = referenced;
}
