//! Making a fast sender wait, so that none of its lines is lost.

use std::time::{Duration, Instant};

use tidewheel::{now, sleep};

/// More than anyone types. Without it, one flooder could push the slower readers out of a room.
const MAX_LINES_PER_SECOND: u32 = 50;
const SECOND: Duration = Duration::from_secs(1);
/// The page's pings wait too, and it must not take the server for dead.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// The lines since a second began.
pub struct Pace {
    began: Instant,
    lines: u32,
}

impl Pace {
    pub fn new() -> Self {
        Self { began: now(), lines: 0 }
    }

    /// Counts `lines`, and waits if this second has had its share.
    pub async fn count(&mut self, lines: u32) {
        if now() - self.began >= SECOND {
            *self = Self::new();
        }
        self.lines += lines;
        if self.lines >= MAX_LINES_PER_SECOND {
            let due = (SECOND * self.lines / MAX_LINES_PER_SECOND).min(LONGEST_WAIT);
            sleep(due.saturating_sub(now() - self.began)).await;
        }
    }
}
