//! One HTTP connection: a listener on a socket that runs one exchange at a time, in order.
//!
//! An *exchange* is a request with its response, and a *head* is all that comes before a body. Every
//! event leads to [`Connection::drive`], so start there. While that runs, the exchange is *attended*:
//! a change to it will be seen without a wake-up.
//!
//! It keeps no buffer. What it cannot use yet, such as a pipelined request behind a slow one, it
//! puts back into the socket, and pauses it. It keeps no timer either: it tells the socket how
//! long the thing that it now waits for may take, and only when that changes.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::exchange::Exchange;
use super::h1::{HeadReader, Malformed};
use super::outgoing::{Queue, Stage};
use super::server::{Service, shorten_linger};
use crate::net::{Server, Socket};
use crate::stream::pipe::closed_early;
use crate::stream::{Endpoint, Event, Events, Listener};
use crate::{TimeSlice, now};

/// At the cap, a new connection has this long for its first request before it counts as idle.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    service: Rc<Service>,
    socket: Socket,
    /// Taken out while the connection is being driven.
    exchange: Cell<Option<Rc<Exchange>>>,
    partial_head: Cell<Option<Box<PartialHead>>>,
    waiting: Cell<Waiting>,
    paused: Cell<bool>,
    peer_ended: Cell<bool>,
}

struct PartialHead {
    reader: HeadReader,
    /// `None` while there is only the blank line that some clients send after a body.
    began: Option<Instant>,
}

/// What the connection waits for, which decides its time limit.
#[derive(Clone, Copy, PartialEq)]
enum Waiting {
    FirstRequest,
    NextRequest,
    RestOfHead,
    /// For more of the body, or for a handler whose client has finished sending and may be gone.
    Progress,
    /// For more of a body that has to keep up a minimum rate.
    TimedBody,
    /// No limit: a handler may take its time, and an event stream may be quiet.
    Handler,
    /// The same, but the socket is paused, so the client's end would not be announced.
    HandlerWhilePaused,
    /// It is being driven, or has finished.
    Nothing,
}

impl Connection {
    pub fn attach(service: &Rc<Service>, socket: Socket) {
        let connection = Rc::new(Self {
            service: Rc::clone(service),
            socket,
            exchange: Cell::new(None),
            partial_head: Cell::new(None),
            waiting: Cell::new(Waiting::Nothing),
            paused: Cell::new(false),
            peer_ended: Cell::new(false),
        });
        // A client may finish sending, and still be waiting for its answer.
        socket.set_allow_half_open(true);
        connection.wait_for(Waiting::FirstRequest, Waiting::Nothing);
        if service.shared.closing.get() {
            shorten_linger(socket);
            connection.close_if_idle();
        }
        socket.add_listener(
            Events::DATA | Events::END | Events::DRAIN | Events::TIMEOUT | Events::CLOSE,
            connection,
        );
    }

    /// Leaves the socket as HTTP found it.
    pub fn detach(socket: Socket) {
        socket.set_timeout(Duration::ZERO);
        socket.resume();
        socket.remove_listener::<Self>();
    }

    /// Closes the connection if it has no request, unless one more look finds that one has come.
    pub fn close_if_idle(&self) {
        if matches!(self.waiting.get(), Waiting::FirstRequest | Waiting::NextRequest) {
            self.waiting.set(Waiting::NextRequest);
            self.socket.set_timeout_exactly(Duration::ZERO);
        }
    }

    /// Closes the connection that has been idle for longest, to make room for a new one.
    pub fn close_longest_idle(sockets: &[Socket]) {
        let idle = sockets.iter().filter_map(|socket| {
            let (connection, idle_time) = (socket.listener::<Self>()?, socket.idle_time());
            let is_idle = match connection.waiting.get() {
                Waiting::FirstRequest => idle_time >= FIRST_REQUEST_GRACE,
                waiting => waiting == Waiting::NextRequest && socket.queued_bytes() == 0,
            };
            is_idle.then_some((idle_time, connection))
        });
        idle.max_by_key(|(idle_time, _)| *idle_time).inspect(|(_, it)| it.close_if_idle());
    }

    /// Runs exchanges for as long as `input` and the handlers allow.
    pub fn drive(&self, mut input: &[u8]) {
        let waited_for = self.waiting.replace(Waiting::Nothing);
        if waited_for == Waiting::Nothing {
            return;
        }
        let mut current = self.exchange.take();
        let (mut spare, mut slice) = (None, TimeSlice::new());
        loop {
            if let Some(exchange) = &current {
                exchange.attended.set(true);
                if !exchange.advance(&mut input, &mut slice) {
                    if !(self.peer_ended.get() && exchange.announce_departure()) {
                        break;
                    }
                    continue; // Its listeners may have ended it.
                }
                if !exchange.leaves_connection_usable() {
                    return self.finish(exchange, input);
                }
                spare = current.take();
            }
            // A handler may have destroyed the socket, and then the requests behind its own are void.
            if input.is_empty()
                || (spare.is_some() && (slice.is_spent() || self.socket.is_closed()))
            {
                break;
            }
            current = self.read_head(&mut input, spare.take());
        }
        if let Some(exchange) = spare {
            self.service.recycle(exchange);
        }

        if current.is_none() && input.is_empty() && self.peer_ended.get() {
            return self.close();
        }
        self.hold_back(current.as_deref(), input);
        self.wait_for(self.what_comes_next(current.as_deref()), waited_for);
        if let Some(left) = current.as_deref().and_then(Exchange::time_left_for_body) {
            self.waiting.set(Waiting::TimedBody);
            self.socket.set_timeout_exactly(left.min(self.service.limits().progress_timeout));
        }
        self.exchange.set(current.inspect(|exchange| exchange.attended.set(false)));
    }

    /// Reads a head and, if it is whole, starts its exchange.
    #[inline]
    fn read_head(&self, input: &mut &[u8], spare: Option<Rc<Exchange>>) -> Option<Rc<Exchange>> {
        let spare = spare.filter(|exchange| Rc::strong_count(exchange) == 1);
        let mut exchange = spare.unwrap_or_else(|| self.service.spare_exchange(self.socket));
        let unshared = Rc::get_mut(&mut exchange).expect("a spare exchange has no other owner");
        let limits = self.service.limits().head;
        let mut partial = self.partial_head.take();
        let mut fresh = HeadReader::default();
        let reader = partial.as_mut().map_or(&mut fresh, |partial| &mut partial.reader);
        match reader.read_request(input, limits, &mut unshared.head) {
            Ok(true) => {
                unshared.begin(self.socket);
                self.service.dispatch(&exchange);
                Some(exchange)
            }
            Ok(false) => {
                let first_part = || Box::new(PartialHead { reader: fresh, began: None });
                self.keep_partial_head(partial.unwrap_or_else(first_part));
                self.service.recycle(exchange);
                None
            }
            Err(malformed) => Some(self.refusal(malformed.status(), malformed.into())),
        }
    }

    #[cold]
    fn keep_partial_head(&self, mut partial: Box<PartialHead>) {
        partial.began = partial.began.or_else(|| partial.reader.has_begun().then(now));
        self.partial_head.set(Some(partial));
    }

    /// An exchange without a request, which only says what was wrong and ends the connection.
    #[cold]
    fn refusal(&self, status: u16, error: io::Error) -> Rc<Exchange> {
        log::debug!("answering {status} to {:?}: {error}", self.socket.peer_addr());
        let exchange = Exchange::new(self.socket, Rc::clone(&self.service.shared));
        exchange.fail(status, error);
        Rc::new(exchange)
    }

    /// Puts unused input back. The socket is paused only when it must be, since one that reads on
    /// notices the client's leaving.
    #[inline]
    fn hold_back(&self, current: Option<&Exchange>, unused: &[u8]) {
        if !unused.is_empty() {
            self.socket.unshift(unused);
        }
        let pause = current.is_some_and(|exchange| {
            let body_paused =
                exchange.incoming.feed.pause.get().is_on() && !exchange.incoming.is_complete();
            !exchange.wants_body() && (self.paused.get() || body_paused || !unused.is_empty())
        });
        match (self.paused.replace(pause), pause) {
            (false, true) => self.socket.pause(),
            (true, false) => self.socket.resume(),
            _ => {}
        }
    }

    #[inline]
    fn what_comes_next(&self, current: Option<&Exchange>) -> Waiting {
        let Some(exchange) = current else {
            return if self.head_began().is_some() {
                Waiting::RestOfHead
            } else {
                Waiting::NextRequest
            };
        };
        let only_body_left = exchange.outgoing.is_over();
        if exchange.wants_body() || only_body_left || self.peer_ended.get() {
            Waiting::Progress
        } else if self.paused.get() {
            Waiting::HandlerWhilePaused
        } else {
            Waiting::Handler
        }
    }

    #[inline]
    fn wait_for(&self, next: Waiting, previous: Waiting) {
        self.waiting.set(next);
        let (limits, closing) = (self.service.limits(), self.service.shared.closing.get());
        self.socket.set_timeout_exactly(match next {
            // The socket counts from the last byte, but a head's time counts from its first.
            Waiting::RestOfHead => {
                let spent = self.head_began().map_or(Duration::ZERO, |began| now() - began);
                limits.head_timeout.saturating_sub(spent)
            }
            Waiting::NextRequest if closing => Duration::ZERO,
            _ if next == previous => return,
            Waiting::FirstRequest => limits.head_timeout,
            Waiting::NextRequest => limits.keep_alive_timeout,
            Waiting::Progress | Waiting::TimedBody | Waiting::HandlerWhilePaused => {
                limits.progress_timeout
            }
            Waiting::Handler | Waiting::Nothing => Duration::MAX,
        });
    }

    fn on_peer_end(&self) {
        self.peer_ended.set(true);
        if self.head_began().is_some() {
            self.exchange.set(Some(self.refusal(400, Malformed::Truncated.into())));
        }
        self.with_exchange(|exchange| {
            if !exchange.incoming.is_complete() {
                exchange.reject(Malformed::Truncated);
            }
        });
    }

    fn on_timeout(&self) {
        let timed_out =
            |what: &str| io::Error::new(io::ErrorKind::TimedOut, format!("{what} took too long"));
        match self.waiting.get() {
            Waiting::Progress | Waiting::HandlerWhilePaused if self.socket.peer_has_finished() => {
                self.socket.abort(timed_out("the response"))
            }
            Waiting::Progress | Waiting::TimedBody => {
                self.with_exchange(|exchange| exchange.fail(408, timed_out("the request's body")))
            }
            Waiting::Handler | Waiting::HandlerWhilePaused | Waiting::Nothing => {}
            Waiting::FirstRequest | Waiting::RestOfHead => {
                self.exchange.set(Some(self.refusal(408, timed_out("the request's head"))));
            }
            Waiting::NextRequest if self.socket.undelivered_bytes() > 0 => self.close(),
            // With nothing to protect from a reset, there is no reason to linger.
            Waiting::NextRequest => {
                self.close();
                self.socket.destroy();
            }
        }
    }

    fn finish(&self, last: &Rc<Exchange>, unused: &[u8]) {
        match last.outgoing.stage.get() {
            Stage::HandedOver => {
                self.socket.unshift(unused);
                last.dismantle();
            }
            _ if unused.is_empty() && self.need_not_linger(last) => {
                self.close();
                self.socket.destroy_soon();
            }
            _ => self.close(),
        }
    }

    /// The client has said that it is done and has kept its word so far, and the reply is a small
    /// one that is still in the queue. A large one may wait in the kernel, where a reset destroys it.
    fn need_not_linger(&self, last: &Exchange) -> bool {
        last.head.is_last_word() && !self.paused.get() && self.socket.queued_bytes() > 0
    }

    /// With no data listener left, the socket discards what the client is still sending, so that
    /// no reset destroys the last response.
    fn close(&self) {
        self.waiting.set(Waiting::Nothing);
        Self::detach(self.socket);
        self.socket.end();
    }

    /// Changes the current exchange, ahead of a [`drive`](Self::drive).
    fn with_exchange(&self, change: impl FnOnce(&Exchange)) {
        self.exchange.set(self.exchange.take().inspect(|exchange| {
            exchange.attended.set(true);
            change(exchange);
        }));
    }

    #[inline]
    fn head_began(&self) -> Option<Instant> {
        let partial = self.partial_head.take()?;
        let began = partial.began;
        self.partial_head.set(Some(partial));
        began
    }
}

impl Listener for Connection {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        match event {
            Event::Data(input) => return self.drive(input),
            Event::End => self.on_peer_end(),
            Event::Drain => {
                self.with_exchange(|exchange| exchange.outgoing.queue.set(Queue::JustDrained))
            }
            Event::Timeout => self.on_timeout(),
            Event::Close(error) => self.with_exchange(|exchange| {
                exchange.abandon_body(closed_early("connection", error));
                exchange.lose_response(closed_early("connection", error));
                // The handler goes on, so clients that come and leave must not start any number.
                exchange.hold_while_handled(exchange.shared.server.get().map(Server::hold_a_place));
            }),
            _ => {}
        }
        self.drive(&[]);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.exchange.take().inspect(|exchange| exchange.dismantle());
    }
}
