//! When each kind of timer is due: the agenda, the clock and the calendar put together.
//!
//! Timers for a date cannot wait in the wheel, because the wall clock may be set while they do.
//! They wait in date order beside it, and enter the wheel when the wall clock has reached them.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::agenda::Agenda;
use super::clock::{Clock, NEVER, Nanos, START, nanos};
use super::shelves::{Callback, Claimed, Shelves};
use crate::event_loop::scope::Origin;
use crate::event_loop::table::{Key, set_referenced};
use crate::inspect::probe::{self, Event};

/// How often the loop looks at the wall clock while a timer waits for a date.
const WALL_CLOCK_CHECK: Nanos = 1_000_000_000;

/// What a timer's `time` means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A delay.
    Timeout,
    /// A period.
    Interval,
    /// The period of an interval whose callback is running, and so has left its shelf.
    Running,
    /// A moment on the loop's clock.
    Instant,
    /// Nanoseconds since 1970.
    Date,
    /// A delay, for one of the library's own time limits.
    Limit,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Timeout | Self::Instant | Self::Date => "timeout",
            Self::Interval | Self::Running => "interval",
            Self::Limit => "time limit",
        }
    }
}

/// A timer, as the inspector sees it.
pub(crate) struct Listed {
    pub kind: &'static str,
    pub wait: Duration,
    pub period: Option<Duration>,
    pub origin: Origin,
    pub referenced: bool,
}

pub(super) struct Entry {
    callback: Callback,
    time: Nanos,
    kind: Kind,
    referenced: bool,
}

impl Entry {
    fn wait(&self, deadline: Nanos, clock: &Clock) -> Duration {
        Duration::from_nanos(match self.kind {
            Kind::Date => self.time.saturating_sub(since_1970(clock.date())),
            _ => deadline.saturating_sub(clock.latest()),
        })
    }
}

pub(crate) struct Timers {
    pub clock: Clock,
    agenda: Agenda<Entry>,
    shelves: Shelves,
    dates: BTreeSet<(Nanos, Key)>,
    /// The interval whose callback began last.
    pub(super) running_interval: Option<Key>,
    pub referenced: usize,
}

pub(super) fn since_1970(date: SystemTime) -> Nanos {
    date.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos)
}

impl Timers {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            agenda: Agenda::new(START),
            shelves: Shelves::default(),
            dates: BTreeSet::new(),
            running_interval: None,
            referenced: 0,
        }
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        kind: Kind,
        time: Nanos,
        origin: Origin,
        callback: impl FnOnce() + 'static,
    ) -> Key {
        let callback = self.shelves.store(origin, callback);
        self.start(kind, time, origin, callback)
    }

    fn start(&mut self, kind: Kind, time: Nanos, origin: Origin, callback: Callback) -> Key {
        let key = self.agenda.insert(Entry { callback, time, kind, referenced: true });
        self.referenced += 1;
        match kind {
            Kind::Timeout | Kind::Interval | Kind::Running | Kind::Limit => {
                self.agenda.schedule(key, self.clock.read().saturating_add(time))
            }
            Kind::Instant => self.agenda.schedule(key, time),
            Kind::Date => drop(self.dates.insert((time, key))),
        }
        self.tell_inspector(key, origin);
        key
    }

    /// Returns the callback, to be run or discarded, unless it is running now.
    #[inline(always)]
    pub(super) fn remove(&mut self, key: Key) -> Option<Claimed> {
        let Entry { callback, time, kind, referenced } = self.agenda.remove(key)?;
        self.referenced -= usize::from(referenced);
        if kind == Kind::Date {
            self.dates.remove(&(time, key));
        }
        (kind != Kind::Running).then(|| self.shelves.claim(callback))
    }

    #[inline]
    pub(super) fn refresh(&mut self, key: Key) {
        if let Some(&mut Entry {
            kind: Kind::Timeout | Kind::Interval | Kind::Running, time, ..
        }) = self.agenda.get_mut(key)
        {
            self.agenda.postpone(key, self.clock.read().saturating_add(time));
        }
    }

    pub(super) fn set_referenced(&mut self, key: Key, referenced: bool) {
        if let Some(entry) = self.agenda.get_mut(key) {
            set_referenced(&mut entry.referenced, &mut self.referenced, referenced);
        }
    }

    /// Fixes the batch that [`begin_next`](Self::begin_next) hands out.
    pub(super) fn collect_due(&mut self) {
        if self.agenda.is_empty() {
            return;
        }
        let now = self.clock.read();
        if !self.dates.is_empty() {
            let today = since_1970(self.clock.date());
            while let Some(&(date, key)) = self.dates.first().filter(|(date, _)| *date <= today) {
                self.dates.pop_first();
                self.agenda.schedule(key, now.saturating_sub(today - date));
            }
        }
        self.agenda.expire(now);
    }

    /// Timers that are due together lie far apart in memory. This fetches the next `count` at once.
    pub(super) fn prefetch(&self, count: usize) {
        let upcoming = self.agenda.upcoming().take(count).map(|entry| entry.callback);
        self.shelves.prefetch(&upcoming.collect::<Vec<_>>());
    }

    /// Takes out the callback of the next due timer. Only an interval's entry stays behind.
    #[inline]
    pub(super) fn begin_next(&mut self) -> Option<(Key, Claimed)> {
        let key = self.agenda.pop_due()?;
        let entry = self.agenda.get_mut(key)?;
        if entry.kind != Kind::Interval {
            return Some((key, self.remove(key)?));
        }
        (entry.kind, self.running_interval) = (Kind::Running, Some(key));
        Some((key, self.shelves.claim(entry.callback)))
    }

    /// Gives an interval the callback for its next run, or returns that if it was cancelled.
    pub(super) fn repeat<F: FnOnce() + 'static>(
        &mut self,
        key: Key,
        origin: Origin,
        callback: F,
    ) -> Option<F> {
        let Some(entry) = self.agenda.get_mut(key) else { return Some(callback) };
        (entry.callback, entry.kind) = (self.shelves.store(origin, callback), Kind::Interval);
        let period = entry.time;
        let (on_grid, now) = (self.agenda.deadline(key)?, self.clock.read());
        let next = match now.checked_sub(on_grid) {
            Some(late) => (now - late.checked_rem(period).unwrap_or(0)).saturating_add(period),
            None => on_grid, // The callback refreshed it, and that began a new grid.
        };
        self.agenda.schedule(key, next);
        self.tell_inspector(key, origin);
        None
    }

    /// How long after the clock was last read the loop must look at the timers again.
    pub fn time_until_next(&mut self) -> Option<Duration> {
        let mut wait = match self.agenda.next_deadline() {
            NEVER => NEVER,
            deadline => deadline.saturating_sub(self.clock.latest()),
        };
        // A date beyond the clock's reach is not waited for: a virtual clock would chase it for ever.
        if let Some((date, _)) = self.dates.first().filter(|(date, _)| *date != NEVER)
            && let until_date = date.saturating_sub(since_1970(self.clock.date()))
            && until_date < NEVER - self.clock.latest()
        {
            wait = wait.min(until_date);
            if !self.clock.is_virtual() {
                wait = wait.min(WALL_CLOCK_CHECK);
            }
        }
        (wait != NEVER).then(|| Duration::from_nanos(wait))
    }

    pub fn can_skip_ahead(&mut self) -> bool {
        self.clock.is_virtual() && self.time_until_next().is_some()
    }

    /// Moves the virtual clock until a timer is due, but by no more than `limit`.
    pub fn skip_ahead(&mut self, limit: Option<Duration>) {
        let mut left = limit.unwrap_or(Duration::MAX);
        // The wheel's first guess may belong to a timer that has been cancelled or postponed.
        while !left.is_zero()
            && !self.agenda.has_due()
            && let Some(wait) = self.time_until_next()
        {
            self.clock.advance(wait.min(left));
            left = left.saturating_sub(wait);
            self.collect_due();
        }
    }

    /// The timers that the program has set.
    pub fn list(&mut self) -> impl Iterator<Item = Listed> {
        self.clock.read();
        let own = self.agenda.iter().filter(|(_, entry)| entry.kind != Kind::Limit);
        own.map(|(deadline, entry)| Listed {
            kind: entry.kind.name(),
            wait: entry.wait(*deadline, &self.clock),
            period: matches!(entry.kind, Kind::Interval | Kind::Running)
                .then(|| Duration::from_nanos(entry.time)),
            origin: self.shelves.origin(entry.callback),
            referenced: entry.referenced,
        })
    }

    #[inline]
    fn tell_inspector(&mut self, key: Key, origin: Origin) {
        if probe::is_observed()
            && let Some(deadline) = self.agenda.deadline(key)
            && let Some(entry) = self.agenda.get_mut(key)
        {
            let wait = entry.wait(deadline, &self.clock);
            probe::note(|| Event::TimerSet(key, origin, entry.kind.name(), wait));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.agenda.is_empty()
    }

    pub fn release_spare_memory(&mut self) {
        self.agenda.release_spare_memory();
    }
}
