//! The loop's clock, real or virtual, as a count of nanoseconds.

use std::time::{Duration, Instant, SystemTime};

/// A moment on the loop's clock, or a span. It reaches five centuries ahead.
pub(crate) type Nanos = u64;

/// A moment that never comes. Spans and deadlines beyond the clock's reach saturate to it.
pub(crate) const NEVER: Nanos = Nanos::MAX;

/// When the loop was made. The 73 years before it let deadlines that have passed keep their order.
pub(super) const START: Nanos = 1 << 61;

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
        Self {
            origin: Instant::now(),
            virtual_origin: is_virtual.then(SystemTime::now),
            latest: START,
        }
    }

    pub fn is_virtual(&self) -> bool {
        self.virtual_origin.is_some()
    }

    /// The time now. Deadlines always start from this: a cached time would make them early.
    #[inline]
    pub fn read(&mut self) -> Nanos {
        if !self.is_virtual() {
            self.set(Instant::now());
        }
        self.latest
    }

    /// [`read`](Self::read), for a caller that has only just looked at the real time.
    #[inline]
    pub fn set(&mut self, now: Instant) {
        if !self.is_virtual() {
            self.latest = START + nanos(now - self.origin);
        }
    }

    /// What [`read`](Self::read) last gave, which is no older than the last poll.
    #[inline]
    pub fn latest(&self) -> Nanos {
        self.latest
    }

    pub fn instant(&mut self) -> Instant {
        self.origin + Duration::from_nanos(self.read() - START)
    }

    pub fn moment_of(&self, instant: Instant) -> Nanos {
        match instant.checked_duration_since(self.origin) {
            Some(after) => START.saturating_add(nanos(after)),
            None => START.saturating_sub(nanos(self.origin - instant)),
        }
    }

    /// The wall clock, which the system may set forward or back at any time.
    pub fn date(&self) -> SystemTime {
        match self.virtual_origin {
            Some(origin) => origin + Duration::from_nanos(self.latest - START),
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
