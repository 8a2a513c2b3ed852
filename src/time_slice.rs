//! Fairness: when to stop working through one source's backlog and let the loop turn.

use std::time::{Duration, Instant};

/// Long enough that turning the loop costs next to nothing, and too short for anyone to notice.
const SLICE: Duration = Duration::from_millis(1);

/// The most items between two looks at the clock.
const MAX_STRIDE: u32 = 64;

/// About a millisecond of real time, for working through a backlog such as pipelined requests.
///
/// A look at the clock can cost a third as much as an item, so the looks start after the first
/// item and thin out as the items prove quick.
#[derive(Debug, Default)]
pub struct TimeSlice {
    started: Option<Instant>,
    items: u32,
    next_look: u32,
}

impl TimeSlice {
    /// A slice of which nothing is spent.
    pub fn new() -> Self {
        Self::default()
    }

    /// Call this between two items. If it is true, leave the rest for the next turn.
    #[inline]
    pub fn is_spent(&mut self) -> bool {
        self.items += 1;
        if self.items < self.next_look {
            return false;
        }
        self.next_look = self.items + (3 * self.items).min(MAX_STRIDE);
        #[cfg(feature = "sim")]
        if let Some(is_spent) = crate::sim::current::is_slice_spent() {
            return self.items > 1 && is_spent;
        }
        let now = Instant::now();
        now - *self.started.get_or_insert(now) >= SLICE
    }
}
