//! The text of the `Date` field, formatted once a second.

use std::cell::Cell;
use std::io::Write;
use std::time::{Duration, SystemTime};

use crate::event_loop::state::with_loop;
use crate::timer::clock::{Nanos, nanos};

/// The last second of the year 9999, after which the format has no room.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

#[derive(Default)]
pub(super) struct DateCache {
    text: Cell<[u8; 29]>,
    /// On the loop's clock, which the loop has read anyway.
    stale_at: Cell<Nanos>,
}

impl DateCache {
    #[inline]
    pub fn get(&self) -> [u8; 29] {
        if with_loop(|state| state.timers.clock.latest()) >= Some(self.stale_at.get()) {
            self.refresh();
        }
        self.text.get()
    }

    #[cold]
    fn refresh(&self) {
        let Some((now, date)) =
            with_loop(|state| (state.timers.clock.read(), state.timers.clock.date()))
        else {
            return;
        };
        let since_1970 =
            date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().min(LATEST);
        let mut text = [0; 29];
        write!(&mut text[..], "{}", httpdate::HttpDate::from(SystemTime::UNIX_EPOCH + since_1970))
            .expect("an HTTP date has 29 bytes");
        self.text.set(text);
        self.stale_at.set(now.saturating_add(
            nanos(Duration::from_secs(1)) - Nanos::from(since_1970.subsec_nanos()),
        ));
    }
}
