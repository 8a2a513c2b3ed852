//! The `Date` field, formatted once a second.

use std::cell::{Cell, Ref, RefCell};
use std::io::Write;
use std::time::{Duration, SystemTime};

use crate::extend::{date, recent_uptime, uptime};

/// The last second of the year 9999, after which the format has no room.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

const LINE_BYTES: usize = "Date: Thu, 01 Jan 1970 00:00:00 GMT\r\n".len();

pub(super) struct DateCache {
    line: RefCell<[u8; LINE_BYTES]>,
    /// On the loop's clock, which the loop has read anyway.
    stale_at: Cell<Duration>,
}

impl Default for DateCache {
    fn default() -> Self {
        Self { line: RefCell::new([0; LINE_BYTES]), stale_at: Cell::default() }
    }
}

impl DateCache {
    #[cfg(feature = "http2")]
    #[inline]
    pub fn value(&self) -> Ref<'_, [u8]> {
        Ref::map(self.line(), |line| &line["Date: ".len()..LINE_BYTES - "\r\n".len()])
    }

    /// The whole field, as HTTP/1 sends it.
    #[inline]
    pub fn line(&self) -> Ref<'_, [u8; LINE_BYTES]> {
        if recent_uptime() >= self.stale_at.get() {
            self.refresh();
        }
        self.line.borrow()
    }

    #[cold]
    fn refresh(&self) {
        let (now, date) = (uptime(), date());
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
        let into_second = Duration::from_nanos(since_1970.subsec_nanos().into());
        self.stale_at.set(now + Duration::from_secs(1) - into_second);
    }
}
