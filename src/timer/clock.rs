//! The loop's clock, real or virtual, as a count of nanoseconds.
//!
//! A virtual clock stands still until it is moved, so a test can skip an hour in no time.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant, SystemTime};

/// A moment on the loop's clock, or a span of time. It reaches five centuries ahead.
pub(crate) type Nanos = u64;

/// A moment that never comes. Spans and deadlines beyond the clock's reach saturate to it.
pub(crate) const NEVER: Nanos = Nanos::MAX;

/// When the loop was made. It is far above zero, so that deadlines in the past keep their order.
pub(crate) const START: Nanos = 1 << 61;

/// Work that takes longer than this is taken to be stuck, and a virtual clock goes on without it.
const LONGEST_HOLD: Duration = Duration::from_secs(5);

#[inline]
pub(crate) fn nanos(span: Duration) -> Nanos {
    span.as_nanos().try_into().unwrap_or(NEVER)
}

pub(crate) struct Clock {
    started: Instant,
    /// The date at the start, if the clock is virtual.
    pub virtual_start: Cell<Option<SystemTime>>,
    /// What the clock said when it was last read.
    pub latest: Cell<Nanos>,
    /// When each hold began, the newest last.
    holds: RefCell<Vec<Weak<Instant>>>,
}

impl Clock {
    pub fn new(started: Instant, virtual_start: Option<SystemTime>) -> Self {
        let virtual_start = Cell::new(virtual_start);
        Self { started, virtual_start, latest: Cell::new(START), holds: RefCell::default() }
    }

    pub fn is_virtual(&self) -> bool {
        self.virtual_start.get().is_some()
    }

    /// Keeps a virtual clock from jumping until the result is dropped. This is for work that takes
    /// real time, such as reading a file, which would otherwise always seem to time out.
    pub fn hold(&self) -> Option<Rc<Instant>> {
        let hold = self.is_virtual().then(|| Rc::new(Instant::now()))?;
        self.holds.borrow_mut().push(Rc::downgrade(&hold));
        Some(hold)
    }

    /// How much real time must pass before a virtual clock may jump.
    pub fn held_for(&self) -> Duration {
        let mut holds = self.holds.borrow_mut();
        while holds.pop_if(|hold| hold.strong_count() == 0).is_some() {}
        let newest = holds.last().and_then(Weak::upgrade);
        newest.map_or(Duration::ZERO, |began| LONGEST_HOLD.saturating_sub(began.elapsed()))
    }

    /// The time now. Deadlines always count from this, since `latest` would make them early.
    #[inline]
    pub fn read(&self) -> Nanos {
        if !self.is_virtual() {
            self.update(Instant::now());
        }
        self.latest.get()
    }

    /// Tells the clock the real time, which a virtual one ignores.
    #[inline]
    pub fn update(&self, now: Instant) {
        if !self.is_virtual() {
            self.latest.set(START + nanos(now - self.started));
        }
    }

    pub fn advance(&self, by: Duration) {
        self.latest.update(|latest| latest.saturating_add(nanos(by)).min(NEVER - 1));
    }

    pub fn instant(&self) -> Instant {
        self.started + Duration::from_nanos(self.read() - START)
    }

    pub fn moment_of(&self, instant: Instant) -> Nanos {
        match instant.checked_duration_since(self.started) {
            Some(after) => START.saturating_add(nanos(after)),
            None => START.saturating_sub(nanos(self.started - instant)),
        }
    }

    /// The wall clock, which the system may set forward or back at any time.
    pub fn date(&self) -> SystemTime {
        let elapsed = Duration::from_nanos(self.latest.get() - START);
        self.virtual_start.get().map_or_else(SystemTime::now, |start| start + elapsed)
    }
}

pub(crate) fn since_1970(date: SystemTime) -> Nanos {
    date.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos)
}
