//! The table behind every handle: a slab whose keys notice when their entry is gone.
//!
//! A slab stores values and hands out their indices. It reuses an index at once, so an old handle
//! with a bare index could reach somebody else's value. Each entry therefore gets a serial number,
//! and a [`Key`] finds an entry only if the numbers match. The counter belongs to the thread, so a
//! key from another loop finds nothing either.

use std::cell::Cell;
use std::num::NonZeroU32;

use crate::speed::ShrinkingSlab;

/// A number that is higher than any that this thread has handed out before.
#[inline]
pub(crate) fn next_serial() -> u64 {
    thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });
    NEXT.replace(NEXT.get() + 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub index: u32,
    /// The low bits of the serial number. It is never zero, so an `Option<Key>` takes no more room.
    pub generation: NonZeroU32,
}

impl Key {
    #[inline]
    fn new(index: usize, serial: u64) -> Self {
        Self { index: index as u32, generation: NonZeroU32::MIN | ((serial as u32) << 1) }
    }
}

pub(crate) struct Table<T>(ShrinkingSlab<(u64, T)>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(ShrinkingSlab::new())
    }
}

impl<T> Table<T> {
    pub fn insert(&mut self, value: T) -> Key {
        let serial = next_serial();
        Key::new(self.0.insert((serial, value)), serial)
    }

    pub fn get(&self, key: Key) -> Option<&T> {
        self.get_with_serial(key).map(|(_, value)| value)
    }

    /// The serial number tells which of two entries is the older.
    pub fn get_with_serial(&self, key: Key) -> Option<(u64, &T)> {
        let (serial, value) = self.0.get(key.index as usize)?;
        (Key::new(key.index as usize, *serial) == key).then_some((*serial, value))
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let (serial, value) = self.0.get_mut(key.index as usize)?;
        (Key::new(key.index as usize, *serial) == key).then_some(value)
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.get(key)?;
        Some(self.0.remove(key.index as usize).1)
    }

    /// The key of whichever entry is at `index` now.
    pub fn key_at(&self, index: usize) -> Option<Key> {
        self.0.get(index).map(|(serial, _)| Key::new(index, *serial))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, (_, value))| value)
    }

    pub fn into_values(mut self) -> impl Iterator<Item = T> {
        std::mem::take(&mut *self.0).into_iter().map(|(_, (_, value))| value)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
