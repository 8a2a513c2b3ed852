//! One HTTP/2 connection: a listener on a socket that gives each stream an exchange.
//!
//! The socket is never paused, since that would stop every stream. A body that nobody is reading waits
//! in its exchange, and its stream's window stops the client from sending more of it.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::ControlFlow;
use std::rc::Rc;

use super::Http2Wire;
use super::time_limits::Clock;
use crate::extend::recent_uptime;
use crate::http::h2::frame::FrameReader;
use crate::http::h2::{self, Code, Fault, PREFACE, Role, Session, StreamId};
use crate::http::server::exchange::Exchange;
use crate::http::server::service::{Service, shorten_linger};
use crate::http::server::wire::AnyWire;
use crate::net::Socket;
use crate::stream::budget::Backlog;
use crate::stream::decode::decode_all;
use crate::stream::pipe::closed_early;
use crate::stream::{Endpoint, Event, Events, Listener, copy_error};

/// Streams take turns only until their frames are written. Left alone, the kernel takes megabytes of a
/// download, and on a slow link a small reply would wait behind them for seconds.
const MAX_UNSENT_BYTES: u32 = 128 * 1024;

/// The budget is told of a connection's memory in steps of this size, so that small requests cost it nothing.
const COUNTING_STEP_BYTES: usize = 16 * 1024;

pub(in crate::http::server) struct Connection {
    pub(super) service: Rc<Service>,
    pub(super) socket: Socket,
    /// Never borrowed while a listener runs.
    pub(super) session: RefCell<Session<Rc<Exchange>, Socket>>,
    reader: RefCell<FrameReader>,
    /// What is yet to come of the client's preface.
    preface: Cell<&'static [u8]>,
    /// The streams that have something to do, though no frame has come for them.
    woken: RefCell<Vec<StreamId>>,
    pub(super) clock: Clock,
    /// The client will open no more streams.
    client_is_done: Cell<bool>,
    has_ended: Cell<bool>,
    /// Each handler that goes on though its stream is lost holds a clone, so that they can be counted.
    lost_streams: Rc<()>,
    exchange_bytes: Cell<usize>,
    backlog: RefCell<Backlog>,
}

impl Service {
    /// Takes a connection that has had no request away from HTTP/1. Returns false if HTTP/2 is off.
    pub(in crate::http::server) fn switch_to_http2(&self, socket: Socket) -> bool {
        let (Some(limits), Some(service)) = (self.shared.http2.get(), self.shared.service.get())
        else {
            return false;
        };
        socket.send_to_protocol(Events::default());
        self.http1.forget(socket);
        Connection::attach(&service, socket, limits);
        true
    }
}

impl Connection {
    pub fn of(socket: Socket) -> Option<Rc<Self>> {
        socket.listener()
    }

    fn attach(service: &Rc<Service>, socket: Socket, limits: h2::Limits) {
        let connection = Rc::new(Self {
            service: Rc::clone(service),
            socket,
            session: Session::new(Role::Server, limits, service.limits().head, socket).into(),
            reader: RefCell::default(),
            preface: Cell::new(PREFACE),
            woken: RefCell::default(),
            clock: Clock::new(),
            client_is_done: Cell::new(false),
            has_ended: Cell::new(false),
            lost_streams: Rc::default(),
            exchange_bytes: Cell::new(0),
            backlog: Backlog::new(socket).into(),
        });
        socket.limit_unsent_bytes(MAX_UNSENT_BYTES);
        connection.settle();
        if service.shared.closing.get() {
            connection.close_gracefully();
        }
        socket.add_listener(
            Events::DATA | Events::END | Events::DRAIN | Events::TIMEOUT | Events::CLOSE,
            connection,
        );
    }

    pub(super) fn wake(&self, stream: StreamId) {
        let mut woken = self.woken.borrow_mut();
        if woken.is_empty() {
            self.service.shared.wake(self.socket);
        }
        woken.push(stream);
    }

    pub fn advance_woken(&self) {
        let count = self.woken.borrow().len();
        for position in 0..count {
            let stream = self.woken.borrow()[position];
            self.with_exchange(stream, &[], |_| {});
        }
        self.woken.borrow_mut().drain(..count);
        if !self.woken.borrow().is_empty() {
            self.service.shared.wake(self.socket);
        }
        self.settle();
    }

    fn read(self: &Rc<Self>, mut input: &[u8]) {
        if let expected @ [_, ..] = self.preface.get() {
            let count = expected.len().min(input.len());
            if input[..count] != expected[..count] {
                return self.fail(Code::PROTOCOL_ERROR, "the preface is wrong");
            }
            self.preface.set(&expected[count..]);
            input = &input[count..];
        }
        let (mut reader, now) = (self.reader.borrow_mut(), recent_uptime());
        decode_all(self.socket, input, |input| {
            reader.read(input, |frame| {
                let outcome = self.session.borrow_mut().receive(frame, now);
                match outcome {
                    Ok(Some(event)) => self.on_stream_event(event),
                    Ok(None) => {}
                    Err(fault) => self.end_for(fault),
                }
            });
            if self.has_ended.get() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }

    #[inline]
    fn on_stream_event(self: &Rc<Self>, event: h2::Event<'_>) {
        let note_end =
            |exchange: &Exchange, has_ended| Http2Wire::of(exchange).has_all_arrived.set(has_ended);
        match event {
            h2::Event::Request { stream, has_ended } => self.begin(stream, has_ended),
            h2::Event::Data { stream, data, has_ended } => {
                self.with_exchange(stream, data, |it| note_end(it, has_ended))
            }
            h2::Event::Trailers { stream } => self.with_exchange(stream, &[], |exchange| {
                let trailers = self.session.borrow_mut().block.take_fields();
                exchange.incoming.trailers.get_or_init(|| Box::new(trailers));
                note_end(exchange, true);
            }),
            h2::Event::Reset { stream, code } => {
                let message = format!("the client has reset the stream with {code:?}");
                self.lose(stream, io::Error::new(io::ErrorKind::ConnectionReset, message));
            }
            h2::Event::Failed(fault) => self.lose(fault.stream, fault.into()),
            h2::Event::GoAway { .. } => self.client_is_done.set(true),
            h2::Event::Response { .. } => unreachable!("a server's streams begin with a request"),
        }
    }

    #[inline]
    fn begin(self: &Rc<Self>, stream: StreamId, has_ended: bool) {
        let mut exchange = self.service.spare_exchange(self.socket);
        let unshared = Rc::get_mut(&mut exchange).expect("a spare exchange has no other owner");
        let mut session = self.session.borrow_mut();
        let checked = session.block.fill_request(&mut unshared.head, has_ended);
        unshared.wire = AnyWire::Http2(Http2Wire::new(self, stream, has_ended));
        unshared.begin(self.socket, has_ended);
        *session.owner(stream).expect("it has just been opened") = Some(Rc::clone(&exchange));
        drop(session);
        self.clock.note_request();
        match checked {
            Ok(()) => self.service.dispatch(&exchange),
            Err(malformed) => exchange.reject(malformed),
        }
        self.advance(exchange, &[]);
    }

    /// Changes a stream's exchange, if it still has one, and then advances it with `data`.
    pub(super) fn with_exchange(
        &self,
        stream: StreamId,
        data: &[u8],
        change: impl FnOnce(&Exchange),
    ) {
        let exchange = self.session.borrow_mut().owner(stream).and_then(|owner| owner.clone());
        if let Some(exchange) = exchange {
            exchange.attended.set(true);
            change(&exchange);
            self.advance(exchange, data);
        }
    }

    #[inline]
    fn advance(&self, exchange: Rc<Exchange>, data: &[u8]) {
        let wire = Http2Wire::of(&exchange);
        let mut unread = wire.unread.take();
        if !unread.is_empty() {
            unread.extend_from_slice(data);
        }
        let mut input = if unread.is_empty() { data } else { &unread };
        if input.is_empty() && wire.has_all_arrived.get() {
            exchange.incoming.complete(None);
        }
        if exchange.advance(&mut input) {
            return self.finish(exchange);
        }
        // The body takes all of its input or none of it.
        if !input.is_empty() && exchange.incoming.feed.is_open() {
            wire.unread.replace(if unread.is_empty() { data.to_vec() } else { unread });
        }
        exchange.attended.set(false);
        if exchange.wants_body() && !wire.unread.borrow().is_empty() {
            exchange.wake(); // Its share of the turn was spent.
        }
        self.count_exchange(wire, exchange.memory());
        self.count_memory();
        self.watch(&exchange);
    }

    #[inline]
    fn finish(&self, exchange: Rc<Exchange>) {
        let wire = Http2Wire::of(&exchange);
        self.count_exchange(wire, 0);
        let mut session = self.session.borrow_mut();
        if !exchange.outgoing.aborted.get() {
            session.note_whole_response();
        }
        // If the client is still sending, it has its whole answer, and is only told to stop.
        session.release(wire.stream, Code::NO_ERROR);
        drop(session);
        self.service.recycle(exchange);
    }

    fn lose(&self, stream: StreamId, error: io::Error) {
        self.with_exchange(stream, &[], |exchange| self.lose_client(exchange, error));
    }

    /// Resets the stream of a client that is not taking its response.
    pub(super) fn cancel(&self, exchange: &Exchange, error: io::Error) {
        self.session.borrow_mut().reset(Http2Wire::of(exchange).stream, Code::CANCEL);
        self.lose_client(exchange, error);
    }

    /// A handler goes on without its stream. A client that has left too many behind must come back on
    /// a new connection, where the server's cap on connections counts them.
    fn lose_client(&self, exchange: &Exchange, error: io::Error) {
        exchange.lose_client(error);
        exchange.hold_while_handled(Rc::clone(&self.lost_streams));
        let limit = self.service.shared.http2.get().unwrap_or_default().max_resets;
        if Rc::strong_count(&self.lost_streams) - 1 > limit as usize {
            self.session.borrow_mut().stop_accepting();
        }
    }

    pub(super) fn streams(&self) -> Vec<StreamId> {
        self.session.borrow_mut().owners().map(|exchange| Http2Wire::of(exchange).stream).collect()
    }

    #[inline]
    fn count_exchange(&self, wire: &Http2Wire, bytes: usize) {
        self.exchange_bytes.update(|total| total - wire.counted_bytes.replace(bytes) + bytes);
    }

    pub(super) fn count_memory(&self) {
        let bytes = self.exchange_bytes.get() + self.session.borrow().held_bytes();
        self.backlog.borrow_mut().set_and_enforce(bytes - bytes % COUNTING_STEP_BYTES);
    }

    /// A FIN may mean that the client has left, or only that it has finished sending.
    fn on_peer_end(&self) {
        self.client_is_done.set(true);
        self.clock.note_peer_end();
        for stream in self.streams() {
            self.with_exchange(stream, &[], |exchange| {
                match Http2Wire::of(exchange).has_all_arrived.get() {
                    true => _ = exchange.announce_departure(),
                    false => exchange.reject(crate::http::h1::Malformed::Truncated),
                }
            });
        }
    }

    /// What follows every event: telling the streams that have room again, and closing if all is done.
    pub(super) fn settle(&self) {
        let next_drained = || self.session.borrow_mut().next_drained();
        while let Some(stream) = next_drained() {
            self.with_exchange(stream, &[], |exchange| {
                exchange.outgoing.wire_is_full.set(false);
                Http2Wire::of(exchange).progressed_at.set(recent_uptime());
            });
        }
        self.count_memory();
        let mut session = self.session.borrow_mut();
        if session.stream_count() == 0 && (self.client_is_done.get() || !session.is_accepting()) {
            session.stop_accepting();
            return self.end();
        }
        drop(session);
        self.watch_connection();
    }

    /// Closes an idle connection without waiting for the client, whose place is needed. The `GOAWAY`
    /// tells it that any request which is on its way can be sent again.
    pub fn make_way(&self) {
        let has_all_been_delivered = self.socket.undelivered_bytes() == 0;
        self.session.borrow_mut().stop_accepting();
        self.end();
        if has_all_been_delivered {
            self.socket.destroy_soon();
        }
    }

    pub(super) fn shrink(&self) {
        self.session.borrow_mut().shrink();
        self.woken.borrow_mut().shrink_to_fit();
    }

    pub(super) fn fail(&self, code: Code, reason: &'static str) {
        let fault = self.session.borrow_mut().fail(code, reason);
        self.end_for(fault);
    }

    #[cold]
    fn end_for(&self, fault: Fault) {
        log::debug!("closing the connection from {:?}: {fault}", self.socket.peer_addr());
        self.lose_all(fault.into());
        self.end();
    }

    fn lose_all(&self, error: io::Error) {
        for stream in self.streams() {
            self.session.borrow_mut().close_stream(stream);
            self.lose(stream, copy_error(&error));
        }
    }

    /// With no data listener left, the socket discards what the client is still sending, so that no
    /// reset destroys our last frames.
    fn end(&self) {
        if !self.has_ended.replace(true) {
            self.socket.set_timeout(std::time::Duration::ZERO);
            shorten_linger(self.socket);
            self.socket.remove_listener::<Self>();
            self.socket.end();
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended.get()
    }
}

impl Listener for Connection {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        match event {
            Event::Data(input) => self.read(input),
            Event::End => self.on_peer_end(),
            Event::Drain => self.session.borrow_mut().resume(recent_uptime()),
            Event::Timeout => self.enforce_time_limits(),
            Event::Close(error) => return self.lose_all(closed_early("connection", error)),
            _ => {}
        }
        self.settle();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.session.get_mut().owners().for_each(|exchange| exchange.dismantle());
    }
}
