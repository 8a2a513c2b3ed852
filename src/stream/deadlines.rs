//! A socket's three time limits: idleness, a stalled write, and lingering after the end.
//!
//! They share one timer, and progress does not touch it: progress only stores the time. When the
//! timer fires it works out whether any limit has really passed, and if not, it is set again. While
//! the limits are far off, a server's socket does without even that timer: see `sweep`.
//!
//! Bytes that the kernel has taken may still be on their way to a slow peer, and no event says how
//! that goes. So before a limit is enforced, the kernel is asked, and its draining counts as progress.

use std::io;
use std::time::Duration;

use super::driver::{State, Stream};
use super::{Event, Events, Socket};
use crate::Timer;
use crate::extend::{KeepAlive, set_time_limit, uptime};

/// The loop's uptime, or a span of time. It is half the size of a `Duration`, and each socket has several.
pub(super) type Nanos = u64;
pub(super) const NEVER: Nanos = Nanos::MAX;

fn nanos(span: Duration) -> Nanos {
    span.as_nanos().try_into().unwrap_or(NEVER)
}

pub(super) struct Deadlines {
    idle_limit: Nanos,
    /// When the idle limit passes. `NEVER` once it has been announced, until there is progress.
    idle_at: Nanos,
    /// Out of line, since an idle connection needs none of it.
    rare: Option<Box<Rare>>,
}

/// For a socket that is near a limit, or is lingering.
#[derive(Default)]
struct Rare {
    lingering_since: Option<Nanos>,
    /// With the time that it is set for.
    timer: Option<(Timer, Nanos)>,
    /// What the kernel's queue held when it was last asked, and since when. A write makes it void.
    kernel_queue: Option<(usize, Nanos)>,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { idle_limit: NEVER, idle_at: NEVER, rare: None }
    }
}

impl Deadlines {
    pub fn disarm(&mut self) {
        if let Some((timer, _)) = self.rare.as_mut().and_then(|rare| rare.timer.take()) {
            timer.cancel();
        }
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    fn kernel_queue(&self) -> Option<(usize, Nanos)> {
        self.rare.as_ref()?.kernel_queue
    }

    fn lingering_since(&self) -> Option<Nanos> {
        self.rare.as_ref()?.lingering_since
    }

    fn timer_set_for(&self) -> Nanos {
        self.rare.as_ref().and_then(|rare| rare.timer).map_or(NEVER, |(_, set_for)| set_for)
    }
}

impl State {
    pub fn set_idle_limit(&mut self, limit: Duration, is_manual: bool) {
        self.deadlines.idle_limit = nanos(limit);
        self.input.idle_is_manual = is_manual;
        self.restart_idle_time();
    }

    #[inline]
    pub fn restart_idle_time(&mut self) {
        self.deadlines.idle_at = NEVER;
        self.input.restarts_idle_time = true;
        self.request_settle();
    }

    /// How long it has been since the idle time last began.
    #[cfg(feature = "http")]
    pub fn idle_time(&self) -> Duration {
        let Deadlines { idle_at, idle_limit, .. } = self.deadlines;
        uptime().saturating_sub(Duration::from_nanos(idle_at.saturating_sub(idle_limit)))
    }

    #[inline]
    pub fn update_deadlines(&mut self, wanted: Events) {
        let wrote = std::mem::take(&mut self.output.made_progress);
        let moved_bytes = std::mem::take(&mut self.input.made_progress) || wrote;
        let restarts = std::mem::take(&mut self.input.restarts_idle_time);
        let lingering = self.is_lingering(wanted);
        if let Some(rare) = &mut self.deadlines.rare {
            rare.kernel_queue.take_if(|_| wrote);
            rare.lingering_since.take_if(|_| !lingering);
        }
        if !lingering && self.deadlines.idle_limit == NEVER && self.output.queue.is_none() {
            return;
        }

        let now = nanos(uptime());
        if restarts || (moved_bytes && !self.input.idle_is_manual) {
            self.deadlines.idle_at = now.saturating_add(self.deadlines.idle_limit);
        }
        if lingering {
            self.deadlines.rare().lingering_since.get_or_insert(now);
        }
        if let Some(queue) = &mut self.output.queue {
            let stalled = || (now, KeepAlive::new("unsent bytes"));
            let (since, _) = queue.stalled.get_or_insert_with(stalled);
            if wrote {
                *since = now;
            }
        }

        let next = self.next_deadline().min(self.first_look_at_the_kernel());
        let is_swept = || self.settings.sweep.as_ref().is_some_and(|it| it.comes_by(next, now));
        if next < self.deadlines.timer_set_for() && !is_swept() {
            self.deadlines.disarm();
            let watcher = self.watcher;
            let timer = set_time_limit(Duration::from_nanos(next.saturating_sub(now)), move || {
                watcher.get::<Stream>().inspect(|stream| stream.on_timer());
            });
            self.deadlines.rare().timer = Some((timer, next));
        }
    }

    fn stalled_since(&self) -> Option<Nanos> {
        Some(self.output.queue.as_ref()?.stalled.as_ref()?.0)
    }

    fn write_timeout(&self) -> Nanos {
        nanos(self.settings.limits.write_timeout)
    }

    fn write_deadline(&self) -> Nanos {
        self.stalled_since().map_or(NEVER, |since| since.saturating_add(self.write_timeout()))
    }

    fn linger_deadline(&self) -> Nanos {
        let until = |since: Nanos| since.saturating_add(nanos(self.settings.limits.linger));
        self.deadlines.lingering_since().map_or(NEVER, until)
    }

    fn next_deadline(&self) -> Nanos {
        self.deadlines.idle_at.min(self.linger_deadline()).min(self.write_deadline())
    }

    /// A stalled socket asks the kernel half-way to its limit, to have something to compare with.
    fn first_look_at_the_kernel(&self) -> Nanos {
        match (self.stalled_since(), self.deadlines.kernel_queue()) {
            (Some(since), None) if self.next_deadline() != NEVER => {
                since.midpoint(self.next_deadline())
            }
            _ => NEVER,
        }
    }

    /// Asks the kernel what it has yet to deliver, and starts the limits again if that has shrunk.
    fn look_at_the_kernel(&mut self, now: Nanos) {
        let bytes = self.bytes_in_the_kernel();
        let is_draining = match self.deadlines.kernel_queue() {
            Some((before, _)) if bytes >= before => return,
            Some(_) => true,
            // With nothing to compare, the peer has the benefit of the doubt, unless it is known to stall.
            None => bytes > 0 && self.stalled_since().is_none(),
        };
        self.deadlines.rare().kernel_queue = Some((bytes, now));
        if is_draining {
            if !self.input.idle_is_manual && self.deadlines.idle_at != NEVER {
                self.deadlines.idle_at = now.saturating_add(self.deadlines.idle_limit);
            }
            if let Some((since, _)) = self.output.queue.as_mut().and_then(|it| it.stalled.as_mut())
            {
                *since = now;
            }
        }
    }
}

impl Socket {
    /// The loop's uptime when the peer last took some of a queue that it is making us hold.
    pub(super) fn stalled_since(&self) -> Option<Duration> {
        self.with_state(|state| state.stalled_since())?.map(Duration::from_nanos)
    }
}

impl Stream {
    fn on_timer(&self) {
        let now = nanos(uptime());
        let mut state = self.state.borrow_mut();
        state.deadlines.rare().timer = None;
        if state.next_deadline().min(state.first_look_at_the_kernel()) <= now {
            // One more look first. If it was this loop that stalled, the peer is not to blame.
            (state.input.readable, state.output.writable) = (true, true);
            drop(state);
            self.serve(false);
            self.enforce_deadlines(now);
            state = self.state.borrow_mut();
        }
        state.request_settle();
    }

    fn enforce_deadlines(&self, now: Nanos) {
        let mut state = self.state.borrow_mut();
        if state.is_closed() || state.next_deadline().min(state.first_look_at_the_kernel()) > now {
            return;
        }
        state.look_at_the_kernel(now);
        let timed_out = |message: String| Some(io::Error::new(io::ErrorKind::TimedOut, message));
        let limits = state.settings.limits;
        let took_nothing = || {
            timed_out(format!(
                "the peer took none of the queued bytes for {:?}",
                limits.write_timeout
            ))
        };
        if state.write_deadline() <= now {
            state.close(took_nothing());
        } else if state.linger_deadline() <= now {
            // Closing now could destroy what the kernel has yet to deliver, so that gets its time.
            match state.deadlines.kernel_queue() {
                Some((1.., since)) if now - since >= state.write_timeout() => {
                    state.close(took_nothing())
                }
                Some((1.., _)) => state.deadlines.rare().lingering_since = Some(now),
                _ if state.input.is_claimed => {
                    state.close(timed_out(format!("its input lay unread for {:?}", limits.linger)));
                }
                _ => state.close(None),
            }
        } else if state.deadlines.idle_at <= now {
            state.deadlines.idle_at = NEVER;
            if self.wanted(&state).has(Events::TIMEOUT) {
                drop(state);
                self.emit(Event::Timeout);
            } else {
                let limit = Duration::from_nanos(state.deadlines.idle_limit);
                state.close(timed_out(format!("the socket was idle for {limit:?}")));
            }
        }
    }
}
