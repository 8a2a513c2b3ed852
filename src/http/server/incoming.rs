//! The incoming half of an exchange: the request's body.
//!
//! The body waits until the handler asks for it, so none is missed by a handler that first awaits
//! something else. If the response ends and nobody has asked, it is read and dropped, up to a
//! limit, because the next request lies behind it.

use std::cell::{Cell, OnceCell};
use std::io;
use std::time::Duration;

use super::exchange::Exchange;
use crate::TimeSlice;
use crate::extend::uptime;
use crate::http::h1::{Fields, Framing, Malformed, RequestHead};
use crate::stream::feed::Feed;

#[derive(Default)]
pub(super) struct Incoming {
    pub feed: Feed,
    /// The client is holding the body back until it hears `100 Continue`.
    pub owes_continue: Cell<bool>,
    pub trailers: OnceCell<Box<Fields>>,
    /// It is gathered for a handler that cannot go on without it.
    pub is_collected: Cell<bool>,
    /// Its last byte is yet to be taken off the connection.
    is_arriving: Cell<bool>,
    remaining: Cell<Option<u64>>,
    discarded: Cell<u64>,
    pace: Cell<Pace>,
}

/// How fast the body has come, counting only the time for which we have been waiting for it.
#[derive(Clone, Copy, Default)]
struct Pace {
    bytes: u64,
    waited: Duration,
    waiting_since: Option<Duration>,
}

impl Incoming {
    #[inline]
    pub fn restart(&mut self, head: &RequestHead, is_complete: bool) {
        self.feed.restart();
        self.owes_continue.set(head.expects_continue());
        self.trailers.take();
        self.is_collected.set(false);
        self.is_arriving.set(!is_complete);
        self.remaining.set(if let Framing::Length(all) = head.framing() {
            Some(all)
        } else {
            None
        });
        self.discarded.set(0);
        if !self.is_complete() {
            self.pace.take();
        }
    }

    /// Whether its last byte has been taken off the connection.
    #[inline]
    pub fn is_complete(&self) -> bool {
        !self.is_arriving.get()
    }

    pub fn complete(&self, trailers: Option<Fields>) {
        self.is_arriving.set(false);
        trailers.map(|trailers| self.trailers.set(Box::new(trailers)));
    }

    /// Whether it has failed before its last byte came.
    pub fn is_cut_off(&self) -> bool {
        !self.is_complete() && !self.feed.is_open()
    }

    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        self.remaining.get()
    }

    pub fn has_discarded_some(&self) -> bool {
        self.discarded.get() > 0
    }
}

pub(super) fn not_wanted() -> io::Error {
    io::Error::other("the body is gone: the response ended before it was asked for")
}

impl Exchange {
    /// Whether [`read_body`](Self::read_body) would take input now.
    #[inline]
    pub fn wants_body(&self) -> bool {
        let incoming = &self.incoming;
        incoming.feed.is_open()
            && if incoming.feed.is_asked_for() {
                !incoming.feed.pause.get().is_on()
            } else {
                !self.outgoing.is_open()
            }
    }

    pub fn send_continue_if_owed(&self) {
        if !self.outgoing.has_started() && self.incoming.owes_continue.replace(false) {
            self.wire.send_continue(self);
        }
    }

    /// How much longer a body that is collected or discarded may take, going by what has come so far.
    /// A client that trickles one would otherwise hold its connection for as long as it liked.
    pub fn time_left_for_body(&self) -> Option<Duration> {
        let (incoming, limits) = (&self.incoming, self.shared.limits.get());
        if incoming.is_complete() {
            return None;
        }
        let is_timed =
            self.wants_body() && (incoming.is_collected.get() || !incoming.feed.is_asked_for());
        let (mut pace, now) = (incoming.pace.get(), uptime());
        pace.waited += pace.waiting_since.map_or(Duration::ZERO, |since| now - since);
        pace.waiting_since = is_timed.then_some(now);
        incoming.pace.set(pace);
        let earned = Duration::from_millis((1000 * pace.bytes).checked_div(limits.min_body_rate)?);
        is_timed.then(|| earned.max(limits.slow_body_grace).saturating_sub(pace.waited))
    }

    #[inline]
    pub fn read_body(&self, input: &mut &[u8]) {
        let (incoming, feed) = (&self.incoming, &self.incoming.feed);
        if feed.pause.get().is_by_user() && self.outgoing.is_a_refusal() {
            // The handler has no more use for it, and the client may not read before it has sent all.
            self.abandon_body(io::Error::other(
                "the request was refused while its body was paused",
            ));
        }
        let mut slice = TimeSlice::new();
        while self.wants_body() {
            if feed.has_returned_bytes() && feed.is_asked_for() {
                self.check(feed.deliver_returned());
            } else if incoming.is_complete()
                && !incoming.has_discarded_some()
                && !feed.has_returned_bytes()
            {
                return self.check(feed.end());
            } else if incoming.is_complete() || !(feed.is_asked_for() || self.is_worth_discarding())
            {
                self.abandon_body(not_wanted());
            } else if input.is_empty() || slice.is_spent() {
                return;
            } else {
                self.read_piece(input);
            }
        }
        feed.announce_failure();
    }

    #[cold]
    pub fn abandon_body(&self, error: io::Error) {
        if self.incoming.feed.fail(error) {
            self.wake();
        }
    }

    pub fn reject(&self, malformed: Malformed) {
        if matches!(malformed, Malformed::Truncated) {
            self.outgoing.client_has_left.set(true);
        }
        self.fail(malformed.status(), malformed.into());
    }

    fn is_worth_discarding(&self) -> bool {
        // A body that the client is holding back will never come.
        self.wire.gains_by_discarding()
            && !self.incoming.owes_continue.get()
            && self.incoming.discarded.get() <= self.shared.limits.get().max_unwanted_body
    }

    #[inline(never)]
    fn read_piece(&self, input: &mut &[u8]) {
        let (incoming, available) = (&self.incoming, input.len());
        let decoded = self.wire.decode(self, input);
        let length = decoded.map_or(0, |piece| piece.len() as u64);
        incoming.remaining.update(|remaining| remaining.map(|remaining| remaining - length));
        let used = (available - input.len()) as u64;
        incoming.pace.update(|pace| Pace { bytes: pace.bytes + used, ..pace });
        match decoded {
            Err(malformed) => self.reject(malformed),
            Ok(piece) if incoming.feed.is_asked_for() => self.check(incoming.feed.deliver(piece)),
            Ok(_) => incoming.discarded.update(|bytes| bytes + used),
        }
    }

    #[inline]
    fn check(&self, listeners_finished: bool) {
        if !listeners_finished {
            self.fail_after_panic();
        }
    }
}
