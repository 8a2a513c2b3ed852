//! The time limits of an HTTP/2 connection and of each of its streams.
//!
//! They are those of HTTP/1, but a stream that passes one is ended alone. All of them share the
//! socket's timeout, which is set for the earliest. When that fires, every deadline is worked out afresh.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use super::{Connection, Http2Wire};
use crate::extend::{recent_uptime, uptime};
use crate::http::h2::Code;
use crate::http::server::exchange::Exchange;

/// How long a closing connection waits for the ping that shows that no more requests are on their way.
const CLOSING_GRACE: Duration = Duration::from_secs(1);

/// How long a connection is idle before it frees its buffers, or may be closed for a newcomer.
const IDLE_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Clock {
    /// When the socket's timeout fires.
    alarm_at: Cell<Duration>,
    /// Since when there has been no stream. Pings do not count as use.
    idle_since: Cell<Option<Duration>>,
    holds_buffers: Cell<bool>,
    closing_since: Cell<Option<Duration>>,
    peer_ended_at: Cell<Option<Duration>>,
}

impl Clock {
    pub fn new() -> Self {
        let (idle_since, holds_buffers, closing_since, peer_ended_at) = Default::default();
        Self {
            alarm_at: Duration::MAX.into(),
            idle_since,
            holds_buffers,
            closing_since,
            peer_ended_at,
        }
    }

    #[inline]
    pub fn note_request(&self) {
        self.idle_since.set(None);
        self.holds_buffers.set(true);
    }

    pub fn note_peer_end(&self) {
        self.peer_ended_at.set(Some(uptime()));
    }
}

/// What is done when a limit has passed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Remedy {
    FreeBuffers,
    StopAccepting,
    Close,
    Fail(&'static str),
}

impl Connection {
    /// Asks the client to open no more streams, and closes when those that it has opened are over.
    pub fn close_gracefully(&self) {
        self.session.borrow_mut().announce_close();
        self.clock.closing_since.update(|since| since.or(Some(uptime())));
        self.watch_connection();
    }

    pub fn is_idle(&self) -> bool {
        self.session.borrow().stream_count() == 0
    }

    /// How long it has been idle, if it may be closed to make room for a new connection.
    pub fn idle_time(&self) -> Option<Duration> {
        let time = uptime().saturating_sub(self.clock.idle_since.get()?);
        (time >= IDLE_GRACE && self.socket.queued_bytes() == 0).then_some(time)
    }

    pub(super) fn watch_connection(&self) {
        if self.is_idle() && self.clock.idle_since.get().is_none() {
            self.clock.idle_since.set(Some(uptime()));
        }
        self.next_for_connection().inspect(|(deadline, _)| self.set_alarm(*deadline));
    }

    /// Called whenever an exchange has advanced and is not over.
    pub(super) fn watch(&self, exchange: &Exchange) {
        let deadlines = [self.body_deadline(exchange), self.response_deadline(exchange)];
        deadlines.into_iter().flatten().for_each(|deadline| self.set_alarm(deadline));
    }

    pub(super) fn enforce_time_limits(&self) {
        let timed_out =
            |what| io::Error::new(io::ErrorKind::TimedOut, format!("{what} took too long"));
        let has_passed = |deadline: Option<Duration>| deadline.is_some_and(|it| it <= uptime());
        self.clock.alarm_at.set(Duration::MAX);
        for stream in self.streams() {
            self.with_exchange(stream, &[], |exchange| {
                if has_passed(self.response_deadline(exchange)) {
                    self.cancel(exchange, timed_out("the response"));
                } else if has_passed(self.body_deadline(exchange)) {
                    exchange.fail(408, timed_out("the request's body"));
                }
            });
        }
        while let Some((_, remedy)) = self.next_for_connection().filter(|it| has_passed(Some(it.0)))
        {
            match remedy {
                Remedy::FreeBuffers => {
                    self.clock.holds_buffers.set(false);
                    self.shrink();
                }
                Remedy::StopAccepting => self.session.borrow_mut().stop_accepting(),
                Remedy::Close => self.close_gracefully(),
                Remedy::Fail(reason) => self.fail(Code::ENHANCE_YOUR_CALM, reason),
            }
        }
    }

    fn next_for_connection(&self) -> Option<(Duration, Remedy)> {
        let (session, limits, clock) = (self.session.borrow(), self.service.limits(), &self.clock);
        let (idle_since, closing_since) = (clock.idle_since.get(), clock.closing_since.get());
        let limits = [
            (
                idle_since.filter(|_| session.peer_max_streams.is_none()),
                limits.head_timeout,
                Remedy::Fail("the preface took too long"),
            ),
            (
                session.unfinished_block_since(),
                limits.head_timeout,
                Remedy::Fail("a head took too long"),
            ),
            (idle_since.filter(|_| clock.holds_buffers.get()), IDLE_GRACE, Remedy::FreeBuffers),
            (
                idle_since.filter(|_| closing_since.is_none()),
                limits.keep_alive_timeout,
                Remedy::Close,
            ),
            (
                closing_since.filter(|_| session.is_accepting()),
                CLOSING_GRACE,
                Remedy::StopAccepting,
            ),
        ];
        let running = limits.into_iter().filter(|_| !self.has_ended());
        running
            .filter_map(|(since, limit, remedy)| Some((since?.checked_add(limit)?, remedy)))
            .min()
    }

    fn body_deadline(&self, exchange: &Exchange) -> Option<Duration> {
        let waiting_since = &Http2Wire::of(exchange).waiting_since;
        let by_rate = exchange.time_left_for_body().and_then(|left| uptime().checked_add(left));
        let is_waiting = exchange.wants_body() || exchange.outgoing.is_over();
        waiting_since.update(|since| is_waiting.then(|| since.unwrap_or_else(uptime)));
        let by_progress = waiting_since.get()?.checked_add(self.service.limits().progress_timeout);
        by_progress.into_iter().chain(by_rate).min()
    }

    fn response_deadline(&self, exchange: &Exchange) -> Option<Duration> {
        let (limits, wire) = (self.service.limits(), Http2Wire::of(exchange));
        let mut session = self.session.borrow_mut();
        if session.is_waiting(wire.stream) {
            // One that only waits for the socket may meet a shut window later, so it gets another look.
            let since = session.stalled_since(wire.stream).unwrap_or_else(recent_uptime);
            return since.checked_add(limits.socket.write_timeout);
        }
        // A client that has finished sending may be gone, so its response must not stand still.
        let since = self.clock.peer_ended_at.get()?.max(wire.progressed_at.get());
        since.checked_add(limits.progress_timeout)
    }

    fn set_alarm(&self, deadline: Duration) {
        if deadline < self.clock.alarm_at.get() {
            self.clock.alarm_at.set(deadline);
            self.socket.set_manual_timeout(deadline.saturating_sub(uptime()));
        }
    }
}
