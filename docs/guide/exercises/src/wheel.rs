//! Exercise 3: a timer wheel, in base 10. Run `cargo test --test wheel`.
//!
//! Time is a whole number here, and [`Wheel::step`] adds one to it. The wheel has a level for each
//! decimal digit and ten slots in each level. For now every timer goes into the same slot, so each
//! step looks at them all, as the tiny loop does in each turn.
//!
//! 1. Write [`place`], which chooses a timer's slot.
//! 2. Rewrite [`Wheel::step`], so that it looks only at the slots whose time has come.

/// A `u64` has up to 20 decimal digits.
const LEVELS: usize = 20;

/// Ask a timer for its deadline each time that you need it. The tests count how often that is.
pub trait Timer {
    fn deadline(&self) -> u64;
}

/// One digit of `time`. Level 0 is the ones, level 1 the tens, and so on.
pub fn digit(time: u64, level: usize) -> usize {
    (time / 10_u64.pow(level as u32) % 10) as usize
}

/// The level and the slot for `deadline`, which is not before `now`.
///
/// The level is that of the highest digit in which the two differ, or 0 if they are equal. The slot
/// is the deadline's digit at that level.
pub fn place(_now: u64, _deadline: u64) -> (usize, usize) {
    (0, 0) // TODO
}

pub struct Wheel<T> {
    now: u64,
    /// Indexed by level and then by slot.
    slots: [[Vec<T>; 10]; LEVELS],
}

impl<T: Timer> Wheel<T> {
    pub fn starting_at(now: u64) -> Self {
        Self { now, slots: Default::default() }
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    /// Adds a timer. Callers from outside give only deadlines that are after `now`.
    pub fn insert(&mut self, timer: T) {
        let (level, slot) = place(self.now, timer.deadline());
        self.slots[level][slot].push(timer);
    }

    /// Moves the time on by one, and returns the timers that are due, in the order they were added.
    pub fn step(&mut self) -> Vec<T> {
        self.now += 1;
        // TODO: cascade the slots that the time has just reached, and return the one that is due.
        let slots = self.slots.iter_mut().flatten();
        slots.flat_map(|slot| slot.extract_if(.., |timer| timer.deadline() <= self.now)).collect()
    }
}
