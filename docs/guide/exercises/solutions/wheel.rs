//! A solution to exercise 3: a timer wheel, in base 10.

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
pub fn place(now: u64, deadline: u64) -> (usize, usize) {
    let differs = |level: &usize| digit(now, *level) != digit(deadline, *level);
    let level = (0..LEVELS).rfind(differs).unwrap_or(0);
    (level, digit(deadline, level))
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
        // The slot at the present's own digit is empty, unless that digit has only just changed.
        for level in (1..LEVELS).rev() {
            for timer in std::mem::take(&mut self.slots[level][digit(self.now, level)]) {
                self.insert(timer);
            }
        }
        std::mem::take(&mut self.slots[0][digit(self.now, 0)])
    }
}
