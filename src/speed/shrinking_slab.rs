//! A slab that gives its memory back. A plain one would keep 32 MB after a million timers.
//!
//! A slab's values cannot move, so only its empty end can be freed. Freeing it takes a walk over the
//! whole slab, so that is done only as often as the removals have paid for.

use std::ops::{Deref, DerefMut};

use slab::Slab;

use super::SPARE_CAPACITY;

/// What one removal pays for. This many steps take less than a microsecond.
const STEPS_PER_REMOVAL: usize = 256;

/// With fewer values than this, few walks can be left to make, so none is put off.
const FEW: usize = 64;

pub(crate) struct ShrinkingSlab<T> {
    slab: Slab<T>,
    removals_since_shrink: usize,
}

impl<T> ShrinkingSlab<T> {
    pub const fn new() -> Self {
        Self { slab: Slab::new(), removals_since_shrink: 0 }
    }

    #[inline]
    pub fn remove(&mut self, index: usize) -> T {
        let value = self.slab.remove(index);
        self.removals_since_shrink += 1;
        let capacity = self.slab.capacity();
        if capacity > SPARE_CAPACITY.max(4 * self.slab.len()) && !self.slab.contains(capacity - 1) {
            self.shrink();
        }
        value
    }

    #[cold]
    fn shrink(&mut self) {
        let is_paid_for = self.removals_since_shrink >= self.slab.capacity() / STEPS_PER_REMOVAL;
        if is_paid_for || self.slab.len() < FEW {
            self.slab.shrink_to_fit();
            self.removals_since_shrink = 0;
        }
    }
}

impl<T> Deref for ShrinkingSlab<T> {
    type Target = Slab<T>;

    #[inline]
    fn deref(&self) -> &Slab<T> {
        &self.slab
    }
}

impl<T> DerefMut for ShrinkingSlab<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Slab<T> {
        &mut self.slab
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_shrinks_when_the_survivor_at_its_far_end_has_gone() {
        let mut slab = ShrinkingSlab::new();
        (0..100_000).for_each(|value| assert_eq!(slab.insert(value), value));
        (100..99_999).for_each(|index| assert_eq!(slab.remove(index), index));
        assert_eq!(slab.capacity(), 100_000);
        slab.remove(99_999);
        assert_eq!((slab.capacity(), slab[99]), (100, 99));
    }
}
