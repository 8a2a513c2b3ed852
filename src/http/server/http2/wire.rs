//! An exchange that is one stream among many.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::Connection;
use crate::extend::{recent_uptime, turns};
use crate::http::h1::Malformed;
use crate::http::h2::{Code, StreamId};
use crate::http::message::Piece;
use crate::http::message::field_list::FieldList;
use crate::http::message::reply::Reply;
use crate::http::server::exchange::Exchange;
use crate::http::server::wire::{AnyWire, Wire};
use crate::net::{self, Socket};

pub(in crate::http::server) struct Http2Wire {
    /// Weak, because the connection holds the exchange.
    connection: Weak<Connection>,
    pub(super) stream: StreamId,
    /// What has come of the body, and has not been asked for yet. The stream's window bounds it.
    pub(super) unread: RefCell<Vec<u8>>,
    /// The client has sent all of the request, though some of it may be unread.
    pub(super) has_all_arrived: Cell<bool>,
    /// Since when the body has stood still, if we are waiting for it.
    pub(super) waiting_since: Cell<Option<Duration>>,
    /// When the response last moved.
    pub(super) progressed_at: Cell<Duration>,
    /// The turn whose writes filled the stream's queue, and how many bytes they left in it.
    burst: Cell<(u64, usize)>,
    /// What the connection has counted for it against the memory budget.
    pub(super) counted_bytes: Cell<usize>,
}

impl Http2Wire {
    #[inline]
    pub(super) fn new(connection: &Rc<Connection>, stream: StreamId, has_ended: bool) -> Self {
        Self {
            connection: Rc::downgrade(connection),
            stream,
            unread: RefCell::default(),
            has_all_arrived: has_ended.into(),
            waiting_since: Cell::default(),
            progressed_at: Cell::default(),
            burst: Cell::default(),
            counted_bytes: Cell::default(),
        }
    }

    #[inline]
    pub(super) fn of(exchange: &Exchange) -> &Self {
        let AnyWire::Http2(wire) = &exchange.wire else { unreachable!("it came over HTTP/2") };
        wire
    }

    /// Applies a socket's `max_backlog` to the stream, whose queue `added` has brought to `queued`. As
    /// there, the writes of the turn that filled it do not count, so one large reply is always taken.
    fn is_too_far_behind(&self, queued: usize, added: usize, limits: net::Limits) -> bool {
        if queued.saturating_sub(added) < limits.high_water_mark.max(1)
            || self.burst.get().0 == turns()
        {
            self.burst.set((turns(), queued));
        }
        queued.saturating_sub(self.burst.get().1) > limits.max_backlog
    }

    fn reset(&self, exchange: &Exchange, code: Code) {
        self.connection.upgrade().inspect(|it| it.session.borrow_mut().reset(self.stream, code));
        exchange.outgoing.wire_is_full.set(false);
        exchange
            .abandon_body(io::Error::other("the response has failed, and its stream was reset"));
    }
}

impl Wire for Http2Wire {
    fn wake(&self, _: &Exchange) {
        self.connection.upgrade().inspect(|connection| connection.wake(self.stream));
    }

    /// `input` is all that has come, and it has no framing left in it.
    fn decode<'a>(&self, exchange: &Exchange, input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
        if let Some(connection) = self.connection.upgrade() {
            connection.session.borrow_mut().consume(self.stream, input.len());
        }
        if self.has_all_arrived.get() {
            exchange.incoming.complete(None);
        }
        self.waiting_since.set(None);
        Ok(std::mem::take(input))
    }

    /// A reset would do, but some clients take that for a failure though they have the whole response.
    fn gains_by_discarding(&self) -> bool {
        true
    }

    fn send_continue(&self, _: &Exchange) {
        if let Some(connection) = self.connection.upgrade() {
            let (status, no_fields) = ((":status", &b"100"[..]), FieldList::default());
            connection.session.borrow_mut().send_head(self.stream, [status], &no_fields, false);
        }
    }

    #[inline]
    fn send(&self, exchange: &Exchange, reply: &Reply, piece: Piece<'_>, last: bool) -> bool {
        let Some(connection) = self.connection.upgrade() else { return false };
        let mut session = connection.session.borrow_mut();
        if !reply.has_started {
            let (mut status, mut length) = (itoa::Buffer::new(), itoa::Buffer::new());
            let date = exchange.shared.date.value();
            let first = [
                Some((":status", status.format(reply.status()).as_bytes())),
                reply.announced_length.map(|it| ("content-length", length.format(it).as_bytes())),
                (!reply.fields.has_date).then_some(("date", &date[..])),
            ];
            let is_all = !reply.carries_body
                || (last && piece.is_empty() && reply.trailers.lines().is_empty());
            session.send_head(self.stream, first.into_iter().flatten(), &reply.fields, is_all);
        }
        let (length, now) = (piece.len(), recent_uptime());
        let queued = session.send_body(self.stream, piece, last.then_some(&reply.trailers), now);
        drop(session);
        self.progressed_at.set(now);
        if queued == 0 {
            return true;
        }
        let limits = exchange.shared.limits.get().socket;
        if self.is_too_far_behind(queued, length, limits) {
            let message = format!(
                "the client is not keeping up: its backlog is over the limit of {} bytes",
                limits.max_backlog
            );
            connection.cancel(exchange, io::Error::new(io::ErrorKind::OutOfMemory, message));
            return true; // The queue is gone, so there is nothing to wait for.
        }
        connection.count_memory();
        exchange.wake(); // Its time limit starts.
        // The last piece counts as waiting until all of it has gone, since only then is the stream over.
        !last && queued < limits.high_water_mark
    }

    fn cut_short(&self, exchange: &Exchange) {
        self.reset(exchange, Code::INTERNAL_ERROR);
    }

    /// A stream is not a socket, so the client is asked to try again over HTTP/1.1.
    fn hand_over(&self, exchange: &Exchange, _: &Reply, _: u16) -> io::Result<Socket> {
        let error = || io::Error::new(io::ErrorKind::Unsupported, "a tunnel needs HTTP/1.1");
        self.reset(exchange, Code::HTTP_1_1_REQUIRED);
        exchange.abort_response(error());
        Err(error())
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.unread.borrow().capacity()
    }
}
