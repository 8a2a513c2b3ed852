//! The `Date` field, formatted once a second.

use std::cell::{Cell, Ref, RefCell};
use std::io::Write;
use std::time::{Duration, SystemTime};

use crate::extend::{date, recent_uptime, uptime};

/// The last second of the year 9999, after which the format has no room.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

const DATE_BYTES: usize = "Thu, 01 Jan 1970 00:00:00 GMT".len();

pub(super) struct DateCache {
    text: RefCell<[u8; DATE_BYTES]>,
    /// On the loop's clock, which the loop has read anyway.
    stale_at: Cell<Duration>,
}

impl Default for DateCache {
    fn default() -> Self {
        Self { text: RefCell::new([0; DATE_BYTES]), stale_at: Cell::default() }
    }
}

impl DateCache {
    #[inline]
    pub fn get(&self) -> Ref<'_, [u8; DATE_BYTES]> {
        if recent_uptime() >= self.stale_at.get() {
            self.refresh();
        }
        self.text.borrow()
    }

    #[cold]
    fn refresh(&self) {
        let (now, date) = (uptime(), date());
        let since_1970 =
            date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().min(LATEST);
        let mut text = [0; DATE_BYTES];
        write!(&mut text[..], "{}", httpdate::HttpDate::from(SystemTime::UNIX_EPOCH + since_1970))
            .expect("an HTTP date has a fixed length");
        self.text.replace(text);
        let into_second = Duration::from_nanos(since_1970.subsec_nanos().into());
        self.stale_at.set(now + Duration::from_secs(1) - into_second);
    }
}
