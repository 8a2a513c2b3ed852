//! When each kind of timer is due. Nothing in this folder knows of the loop, or runs a callback.
//!
//! A timer is an [`Entry`] in the [`Wheel`]. When it comes due, a timeout is removed, and a repeating
//! timer stays behind *parked*, without a deadline, until it is given its next one.
//!
//! A timer for a date starts out parked too, because the wall clock may be set while it waits. It
//! gets a deadline only when the wall clock has reached its date.

pub(crate) mod clock;
mod wheel;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::speed::{Callback, Prefetch};
use crate::table::Key;
use clock::{Clock, NEVER, Nanos, since_1970};
use wheel::Wheel;

/// How often a real wall clock is looked at while a timer waits for a date.
const WALL_CLOCK_CHECK: Nanos = 1_000_000_000;

pub(crate) struct Entry {
    pub callback: Callback,
    pub kind: Kind,
    /// A delay, a period, a moment or a date, as `kind` says.
    pub time: Nanos,
    pub referenced: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Timeout,
    /// A timeout inside another handle, such as a socket. The list of open handles leaves it out.
    TimeLimit,
    Rearmable,
    /// A `Rearmable` that has fired, and waits to be refreshed.
    Fired,
    Interval,
    AtInstant,
    AtDate,
}

impl Entry {
    pub fn keeps_alive(&self) -> bool {
        self.referenced && self.kind != Kind::Fired
    }
}

impl Prefetch for Entry {
    fn prefetch<'a>(entries: impl Iterator<Item = &'a Self>) {
        Callback::prefetch(entries.map(|entry| &entry.callback));
    }
}

#[derive(Default)]
pub(crate) struct Timers {
    pub wheel: Wheel<Entry>,
    dates: BTreeSet<(Nanos, Key)>,
    /// How many of the entries keep the loop alive.
    pub keeping_alive: usize,
}

impl Timers {
    #[inline]
    pub fn add(&mut self, clock: &Clock, entry: Entry) -> Key {
        let (kind, time) = (entry.kind, entry.time);
        let deadline = match kind {
            Kind::AtDate => NEVER,
            Kind::AtInstant => time,
            _ => clock.read().saturating_add(time),
        };
        self.keeping_alive += usize::from(entry.keeps_alive());
        let key = self.wheel.insert(deadline, entry);
        if kind == Kind::AtDate {
            self.dates.insert((time, key));
        }
        key
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<Callback> {
        let entry = self.wheel.remove(key)?;
        self.keeping_alive -= usize::from(entry.keeps_alive());
        if entry.kind == Kind::AtDate {
            self.dates.remove(&(entry.time, key));
        }
        Some(entry.callback)
    }

    /// Changes an entry, and keeps the count of those that keep the loop alive in step.
    pub fn change(&mut self, key: Key, change: impl FnOnce(&mut Entry)) {
        if let Some((_, entry)) = self.wheel.get_mut(key) {
            self.keeping_alive -= usize::from(entry.keeps_alive());
            change(entry);
            self.keeping_alive += usize::from(entry.keeps_alive());
        }
    }

    #[inline]
    pub fn refresh(&mut self, clock: &Clock, key: Key) {
        let Some((_, &mut Entry { kind, time, .. })) = self.wheel.get_mut(key) else { return };
        match kind {
            Kind::AtInstant | Kind::AtDate => return,
            Kind::Fired => self.change(key, |entry| entry.kind = Kind::Rearmable),
            _ => {}
        }
        self.wheel.postpone(key, clock.read().saturating_add(time));
    }

    /// Decides which timers are due. Those that are added after this wait for the next call.
    pub fn advance(&mut self, clock: &Clock) {
        let now = clock.read();
        while let Some(&(date, key)) = self.dates.first()
            && let Some(overdue) = since_1970(clock.date()).checked_sub(date)
        {
            self.dates.pop_first();
            self.wheel.postpone(key, now.saturating_sub(overdue));
        }
        self.wheel.advance(now);
    }

    /// The next due timer's key, deadline and callback. A repeating timer gives a clone of its
    /// callback, so that it can be cancelled while that runs.
    #[inline]
    pub fn pop_due(&mut self) -> Option<(Key, Nanos, Callback)> {
        let (key, deadline) = self.wheel.pop_due()?;
        let callback = match self.wheel.get_mut(key)?.1 {
            Entry { kind: Kind::Interval | Kind::Rearmable, callback, .. } => {
                callback.try_clone()?
            }
            _ => self.remove(key)?,
        };
        Some((key, deadline, callback))
    }

    /// Decides what is next for a timer that was due at `deadline`, and has now run.
    pub fn finish(&mut self, clock: &Clock, key: Key, deadline: Nanos) {
        // Unless it is still here and parked, it is over, or its callback has refreshed it.
        let Some((NEVER, entry)) = self.wheel.get_mut(key) else { return };
        if entry.kind == Kind::Interval {
            // The next deadline is a whole number of periods after the last, so it does not drift.
            let (now, period) = (clock.read(), entry.time);
            let into_period = (now - deadline).checked_rem(period).unwrap_or(0);
            self.wheel.postpone(key, (now - into_period).saturating_add(period));
        } else {
            self.change(key, |entry| entry.kind = Kind::Fired);
        }
    }

    /// How long the loop may sleep, counted from when the clock was last read.
    pub fn time_until_next(&mut self, clock: &Clock) -> Option<Duration> {
        let now = clock.latest.get();
        let for_date = self.dates.first().map(|(date, _)| {
            let wait = date.saturating_sub(since_1970(clock.date()));
            now.saturating_add(if clock.is_virtual() { wait } else { wait.min(WALL_CLOCK_CHECK) })
        });
        let next = self.wheel.next_deadline().into_iter().chain(for_date).min()?;
        (next != NEVER).then(|| Duration::from_nanos(next.saturating_sub(now)))
    }

    /// Moves a virtual clock until a timer is due, but by no more than `limit`.
    pub fn jump(&mut self, clock: &Clock, limit: Option<Duration>) {
        let mut limit = limit.unwrap_or(Duration::MAX);
        // The wheel's first answer may be too early, so this can take several steps.
        while let Some(wait) = self.time_until_next(clock) {
            clock.advance(wait.min(limit));
            limit = limit.saturating_sub(wait);
            self.advance(clock);
            if limit.is_zero() || self.wheel.peek_due().is_some() {
                return;
            }
        }
    }
}
