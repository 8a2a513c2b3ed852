//! The `Date` field, formatted once a second.

use std::cell::{Cell, Ref, RefCell};
use std::io::Write;
use std::time::{Duration, SystemTime};

use crate::event_loop::state::with_loop;
use crate::timer::clock::{Nanos, nanos};

/// The last second of the year 9999, after which the format has no room.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

const LINE_BYTES: usize = "Date: Thu, 01 Jan 1970 00:00:00 GMT\r\n".len();

pub(super) struct DateCache {
    line: RefCell<[u8; LINE_BYTES]>,
    /// On the loop's clock, which the loop has read anyway.
    stale_at: Cell<Nanos>,
}

impl Default for DateCache {
    fn default() -> Self {
        Self { line: RefCell::new([0; LINE_BYTES]), stale_at: Cell::new(0) }
    }
}

impl DateCache {
    #[inline]
    pub fn get(&self) -> Ref<'_, [u8; LINE_BYTES]> {
        if with_loop(|state| state.timers.clock.latest()) >= Some(self.stale_at.get()) {
            self.refresh();
        }
        self.line.borrow()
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
        let mut text = [0; LINE_BYTES];
        write!(
            &mut text[..],
            "Date: {}\r\n",
            httpdate::HttpDate::from(SystemTime::UNIX_EPOCH + since_1970)
        )
        .expect("an HTTP date has a fixed length");
        self.line.replace(text);
        self.stale_at.set(now.saturating_add(
            nanos(Duration::from_secs(1)) - Nanos::from(since_1970.subsec_nanos()),
        ));
    }
}
