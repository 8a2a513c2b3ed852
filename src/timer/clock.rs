//! The loop's clock, real or virtual, as nanoseconds since the loop was made.

use std::time::{Duration, Instant, SystemTime};

/// A moment on the loop's clock, or a span. It reaches 584 years.
pub(crate) type Nanos = u64;

/// A moment that never comes. Spans and deadlines beyond the clock's reach saturate to it.
pub(crate) const NEVER: Nanos = Nanos::MAX;

#[inline]
pub(crate) fn nanos(span: Duration) -> Nanos {
    span.as_nanos().try_into().unwrap_or(NEVER)
}

#[derive(Clone)]
pub(crate) struct Clock {
    origin: Instant,
    /// The date at the origin, if the clock is virtual.
    virtual_origin: Option<SystemTime>,
    latest: Nanos,
}

impl Clock {
    pub fn new(is_virtual: bool) -> Self {
        Self { origin: Instant::now(), virtual_origin: is_virtual.then(SystemTime::now), latest: 0 }
    }

    pub fn is_virtual(&self) -> bool {
        self.virtual_origin.is_some()
    }

    /// The time now. Deadlines always start from this: a cached time would make them early.
    #[inline]
    pub fn read(&mut self) -> Nanos {
        if !self.is_virtual() {
            self.latest = nanos(self.origin.elapsed());
        }
        self.latest
    }

    /// What [`read`](Self::read) last gave, which is no older than the last poll.
    #[cfg(feature = "http")]
    #[inline]
    pub fn latest(&self) -> Nanos {
        self.latest
    }

    pub fn instant(&mut self) -> Instant {
        self.origin + Duration::from_nanos(self.read())
    }

    pub fn moment_of(&self, instant: Instant) -> Nanos {
        nanos(instant.saturating_duration_since(self.origin))
    }

    /// The wall clock, which the system may set forward or back at any time.
    pub fn date(&self) -> SystemTime {
        match self.virtual_origin {
            Some(origin) => origin + Duration::from_nanos(self.latest),
            None => SystemTime::now(),
        }
    }

    /// Moves a virtual clock. Returns false for a real one.
    pub fn advance(&mut self, by: Duration) -> bool {
        if self.is_virtual() {
            self.latest = self.latest.saturating_add(nanos(by)).min(NEVER - 1);
        }
        self.is_virtual()
    }
}
