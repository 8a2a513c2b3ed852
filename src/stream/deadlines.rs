//! A socket's three time limits: idleness, a stalled write, and lingering after the end.
//!
//! They share one timer, and progress does not touch it: progress only stores the time. When the
//! timer fires it works out whether any limit has really passed, and if not, it is set again.

use std::io;
use std::time::Duration;

use super::driver::{State, Stream};
use super::output::Ending;
use super::{Event, Events};
use crate::Timer;
use crate::extend::{KeepAlive, set_time_limit, uptime};

/// The loop's uptime, or a span of time. It is half the size of a `Duration`, and each socket has several.
pub(super) type Nanos = u64;
const NEVER: Nanos = Nanos::MAX;

fn nanos(span: Duration) -> Nanos {
    span.as_nanos().try_into().unwrap_or(NEVER)
}

pub(super) struct Deadlines {
    idle_limit: Nanos,
    /// When the idle limit passes. `NEVER` once it has been announced, until there is progress.
    idle_at: Nanos,
    lingering_since: Nanos,
    timer: Option<(Timer, Nanos)>,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { idle_limit: NEVER, idle_at: NEVER, lingering_since: NEVER, timer: None }
    }
}

impl Deadlines {
    pub fn disarm(&mut self) {
        if let Some((timer, _)) = self.timer.take() {
            timer.cancel();
        }
    }
}

impl State {
    pub fn set_idle_limit(&mut self, limit: Duration) {
        self.deadlines.idle_limit = nanos(limit);
        self.deadlines.idle_at = NEVER;
        self.input.made_progress = true;
        self.book_settle();
    }

    #[inline]
    pub fn update_deadlines(&mut self, wanted: Events) {
        let wrote = std::mem::take(&mut self.output.made_progress);
        let progressed = std::mem::take(&mut self.input.made_progress) || wrote;
        let lingering = self.output.ending == Ending::Done && !wanted.has(Events::DATA);
        if !lingering {
            self.deadlines.lingering_since = NEVER;
            if self.deadlines.idle_limit == NEVER && self.output.queue.is_none() {
                return;
            }
        }

        let now = nanos(uptime());
        if progressed {
            self.deadlines.idle_at = now.saturating_add(self.deadlines.idle_limit);
        }
        if lingering && self.deadlines.lingering_since == NEVER {
            self.deadlines.lingering_since = now;
        }
        if let Some(queue) = &mut self.output.queue {
            let (since, _) =
                queue.stalled.get_or_insert_with(|| (now, KeepAlive::new("unsent bytes")));
            if wrote {
                *since = now;
            }
        }

        let next = self.next_deadline();
        if next < self.deadlines.timer.map_or(NEVER, |(_, set_for)| set_for) {
            self.deadlines.disarm();
            let watcher = self.watcher;
            let timer = set_time_limit(Duration::from_nanos(next.saturating_sub(now)), move || {
                watcher.get::<Stream>().inspect(|stream| stream.on_timer());
            });
            self.deadlines.timer = Some((timer, next));
        }
    }

    fn write_deadline(&self) -> Nanos {
        let stalled = self.output.queue.as_ref().and_then(|queue| queue.stalled.as_ref());
        stalled.map_or(NEVER, |(since, _)| {
            since.saturating_add(nanos(self.settings.limits.write_timeout))
        })
    }

    fn linger_deadline(&self) -> Nanos {
        self.deadlines.lingering_since.saturating_add(nanos(self.settings.limits.linger))
    }

    fn next_deadline(&self) -> Nanos {
        self.deadlines.idle_at.min(self.linger_deadline()).min(self.write_deadline())
    }
}

impl Stream {
    fn on_timer(&self) {
        let now = nanos(uptime());
        let mut state = self.state.borrow_mut();
        state.deadlines.timer = None;
        if state.next_deadline() <= now {
            // One more look first. If it was this loop that stalled, the peer is not to blame.
            (state.input.readable, state.output.writable) = (true, true);
            drop(state);
            self.serve(false);
            self.enforce_deadlines(now);
        } else {
            state.book_settle();
        }
    }

    fn enforce_deadlines(&self, now: Nanos) {
        let mut state = self.state.borrow_mut();
        let timed_out = |message: String| Some(io::Error::new(io::ErrorKind::TimedOut, message));
        if state.write_deadline() <= now {
            let limit = state.settings.limits.write_timeout;
            state.close(timed_out(format!("the peer took none of the queued bytes for {limit:?}")));
        } else if state.linger_deadline() <= now {
            state.close(None);
        } else if state.deadlines.idle_at <= now {
            state.deadlines.idle_at = NEVER;
            if self.listeners.wanted().has(Events::TIMEOUT) {
                drop(state);
                self.emit(Event::Timeout);
            } else {
                let limit = Duration::from_nanos(state.deadlines.idle_limit);
                state.close(timed_out(format!("the socket was idle for {limit:?}")));
            }
        }
    }
}
