//! The numbers that a seed stands for.
//!
//! Each host and each connection draws from a generator of its own. So one more write, or one fault
//! less, leaves the rest of the run as it was, and that is what lets a failure be shrunk.

/// SplitMix64, which is quick, and the same on every system.
#[derive(Clone)]
pub(super) struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A generator for the part called `name`. Taking it does not advance this one.
    pub fn branch(&self, name: u64) -> Self {
        Self(Self(self.0 ^ Self(name).next()).next())
    }

    #[inline]
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.next()) * u128::from(bound)) >> 64) as u64
    }

    /// Both ends are included.
    #[inline]
    pub fn between(&mut self, low: u64, high: u64) -> u64 {
        low + self.below((high - low).saturating_add(1))
    }

    #[inline]
    pub fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    pub fn chance(&mut self, share: f64) -> bool {
        (self.below(1 << 53) as f64) < share * (1_u64 << 53) as f64
    }

    /// [`between`](Self::between), with each order of magnitude as likely as any other.
    pub fn of_any_size(&mut self, low: u64, high: u64) -> u64 {
        let least = 1 << self.between(low.ilog2().into(), high.ilog2().into());
        self.between(low.max(least), high.min(least | (least - 1)))
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u64 + 1) as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_number_of_a_range_is_drawn_and_no_other() {
        let mut random = Random::new(1);
        for draw in [Random::between, Random::of_any_size] {
            let drawn: BTreeSet<_> = (0..5000).map(|_| draw(&mut random, 3, 40)).collect();
            assert_eq!(drawn, (3..=40).collect());
        }
    }
}
