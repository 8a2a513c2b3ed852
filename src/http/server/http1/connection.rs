//! One HTTP/1 connection, which runs one exchange at a time, in order.
//!
//! An *exchange* is a request with its response, and a *head* is all that comes before a body. Every
//! event leads to [`Connection::drive`], so start there. While that runs, the exchange is *attended*:
//! a change to it will be seen without a wake-up.
//!
//! It keeps no buffer. What it cannot use yet, such as a pipelined request behind a slow one, it
//! puts back into the socket, and pauses it. It keeps no timer either: it tells the socket how
//! long the thing that it now waits for may take, and only when that changes. So between two
//! requests it has nothing to remember, and then it does not exist: its next event makes it again.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::http::h1::{HeadReader, Malformed};
use crate::http::server::exchange::Exchange;
use crate::http::server::outgoing::Stage;
use crate::http::server::service::Service;
use crate::net::Socket;
use crate::now;
use crate::stream::decode::decode_all;
use crate::stream::pipe::closed_early;
use crate::stream::{Endpoint, Event, Events};

/// At the cap, a new connection has this long for its first request before it counts as idle.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(1);

/// A server's connections that are in the middle of something.
#[derive(Default)]
pub(in crate::http::server) struct Connections {
    busy: RefCell<BTreeMap<Socket, State>>,
    /// The one that is being driven, whose state has been taken out.
    driven: Cell<Option<Socket>>,
}

struct Connection<'a> {
    service: &'a Service,
    socket: Socket,
    state: State,
}

struct State {
    exchange: Option<Rc<Exchange>>,
    partial_head: Option<Box<PartialHead>>,
    waiting: Waiting,
    paused: bool,
    peer_ended: bool,
    /// It has had no request yet, and nothing that rules out HTTP/2's preface.
    is_new: bool,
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
    /// It has closed, or has been handed over.
    Nothing,
}

impl Waiting {
    /// What a connection that has no state is waiting for.
    #[inline]
    fn when_idle(socket: Socket) -> Self {
        if socket.has_delivered() { Self::NextRequest } else { Self::FirstRequest }
    }
}

impl State {
    #[inline]
    fn new(waiting: Waiting) -> Self {
        let is_new = waiting == Waiting::FirstRequest;
        Self {
            exchange: None,
            partial_head: None,
            waiting,
            paused: false,
            peer_ended: false,
            is_new,
        }
    }
}

impl Drop for State {
    #[inline]
    fn drop(&mut self) {
        self.exchange.as_ref().inspect(|exchange| exchange.dismantle());
    }
}

impl Connections {
    pub fn forget(&self, socket: Socket) {
        let state = self.busy.borrow_mut().remove(&socket);
        drop(state);
    }

    fn waiting_for(&self, socket: Socket) -> Waiting {
        if self.driven.get() == Some(socket) || !socket.is_with_protocol() {
            return Waiting::Nothing;
        }
        self.busy.borrow().get(&socket).map_or(Waiting::when_idle(socket), |state| state.waiting)
    }
}

impl Service {
    pub(in crate::http::server) fn accept_http1(&self, socket: Socket) {
        socket.send_to_protocol(
            Events::DATA | Events::END | Events::DRAIN | Events::TIMEOUT | Events::CLOSE,
        );
        socket.set_timeout_exactly(self.limits().head_timeout);
        if Waiting::when_idle(socket) != Waiting::FirstRequest {
            self.http1.busy.borrow_mut().insert(socket, State::new(Waiting::FirstRequest));
        }
    }

    #[inline]
    pub(in crate::http::server) fn on_http1_event(&self, socket: Socket, event: Event<'_>) {
        let state = self.http1.busy.borrow_mut().remove(&socket);
        let state = state.unwrap_or_else(|| State::new(Waiting::when_idle(socket)));
        Connection { service: self, socket, state }.handle(event);
    }

    pub(in crate::http::server) fn wake_http1(&self, socket: Socket) {
        if self.http1.busy.borrow().contains_key(&socket) {
            self.on_http1_event(socket, Event::Data(&[]));
        }
    }

    pub(in crate::http::server) fn close_http1_if_idle(&self, socket: Socket) {
        if matches!(self.http1.waiting_for(socket), Waiting::FirstRequest | Waiting::NextRequest) {
            let mut busy = self.http1.busy.borrow_mut();
            let state =
                busy.entry(socket).or_insert_with(|| State::new(Waiting::when_idle(socket)));
            state.waiting = Waiting::NextRequest; // Unlike a first request, that needs no 408.
            socket.set_timeout_exactly(Duration::ZERO);
        }
    }

    /// Whether the connection may be closed to make room for a new one.
    pub(in crate::http::server) fn http1_can_yield(&self, socket: Socket) -> bool {
        match self.http1.waiting_for(socket) {
            Waiting::FirstRequest => socket.idle_time() >= FIRST_REQUEST_GRACE,
            waiting => waiting == Waiting::NextRequest && socket.queued_bytes() == 0,
        }
    }
}

/// Leaves the socket as HTTP found it.
pub(super) fn detach(socket: Socket) {
    socket.set_timeout(Duration::ZERO);
    socket.resume();
    socket.send_to_protocol(Events::default());
}

impl Connection<'_> {
    #[inline]
    fn handle(mut self, event: Event<'_>) {
        let connections = &self.service.http1;
        connections.driven.set(Some(self.socket));
        self.state.exchange.as_ref().inspect(|exchange| exchange.attended.set(true));
        let mut input = &[][..];
        match (event, &self.state.exchange) {
            (Event::Data(data), _) => input = data,
            (Event::End, _) => self.on_peer_end(),
            (Event::Drain, Some(exchange)) => exchange.outgoing.wire_is_full.set(false),
            (Event::Timeout, _) => self.on_timeout(),
            (Event::Close(error), Some(exchange)) => {
                exchange.lose_client(closed_early("connection", error));
            }
            _ => {}
        }
        if self.state.waiting != Waiting::Nothing {
            self.drive(input);
        }
        connections.driven.set(None);

        let is_idle = match self.state.waiting {
            Waiting::NextRequest => !input.is_empty() || self.socket.has_delivered(),
            waiting => waiting == Waiting::FirstRequest && !self.socket.has_delivered(),
        };
        let is_over = self.state.waiting == Waiting::Nothing || matches!(event, Event::Close(_));
        if !is_over && (!is_idle || self.state.partial_head.is_some()) {
            connections.busy.borrow_mut().insert(self.socket, self.state);
        }
    }

    /// Runs exchanges for as long as `input` and the handlers allow.
    fn drive(&mut self, input: &[u8]) {
        let mut spare = None;
        let has_put_back = decode_all(self.socket, input, |input| self.step(input, &mut spare));
        if let Some(exchange) = spare {
            self.service.recycle(exchange);
        }
        if self.state.waiting == Waiting::Nothing {
            return self.finish(has_put_back);
        }
        if self.state.exchange.is_none() && !has_put_back && self.state.peer_ended {
            return self.close();
        }
        self.adjust_flow(has_put_back);
        self.wait_for(self.what_comes_next());
        if let Some(exchange) = &self.state.exchange {
            if let Some(left) = exchange.time_left_for_body() {
                self.state.waiting = Waiting::TimedBody;
                self.socket.set_timeout_exactly(left.min(self.service.limits().progress_timeout));
            }
            exchange.attended.set(false);
        }
    }

    /// Takes one exchange as far as it can go, and starts it first if there is none.
    #[inline]
    fn step(&mut self, input: &mut &[u8], spare: &mut Option<Rc<Exchange>>) -> ControlFlow<()> {
        if self.state.exchange.is_none() && !input.is_empty() {
            #[cfg(feature = "http2")]
            if self.state.is_new && self.finds_http2(input) {
                return ControlFlow::Break(());
            }
            self.state.exchange = self.read_head(input, spare.take());
        }
        let Some(exchange) = &self.state.exchange else { return ControlFlow::Break(()) };
        while !exchange.advance(input) {
            // The listeners that hear of a departure may end the exchange, so it gets another look.
            if !(self.state.peer_ended && exchange.announce_departure()) {
                return ControlFlow::Break(());
            }
        }
        if !exchange.leaves_connection_usable() {
            self.state.waiting = Waiting::Nothing;
            return ControlFlow::Break(());
        }
        *spare = self.state.exchange.take();
        ControlFlow::Continue(())
    }

    /// Without TLS, a client says that it speaks HTTP/2 by beginning with the preface. Later on a
    /// connection that would be a way to slip past a proxy, so only the first bytes count.
    #[cfg(feature = "http2")]
    #[cold]
    fn finds_http2(&mut self, input: &mut &[u8]) -> bool {
        // HTTP/1's parser waits for more until the last of these bytes.
        let mark = &crate::http::h2::PREFACE[.."PRI * HTTP/2".len()];
        let earlier = self.state.partial_head.as_ref().map_or(&[][..], |it| it.reader.gathered());
        self.state.is_new =
            earlier.iter().chain(*input).zip(mark).all(|(byte, expected)| byte == expected);
        let is_preface = self.state.is_new && earlier.len() + input.len() >= mark.len();
        #[cfg(feature = "tls")]
        let is_preface = is_preface && self.socket.tls_session().is_none();
        if is_preface && self.service.switch_to_http2(self.socket) {
            self.socket.unshift([earlier, std::mem::take(input)].concat());
            self.state.waiting = Waiting::Nothing;
        }
        self.state.waiting == Waiting::Nothing
    }

    /// Reads a head and, if it is whole, starts its exchange.
    #[inline]
    fn read_head(
        &mut self,
        input: &mut &[u8],
        spare: Option<Rc<Exchange>>,
    ) -> Option<Rc<Exchange>> {
        let spare = spare.filter(|exchange| Rc::strong_count(exchange) == 1);
        let mut exchange = spare.unwrap_or_else(|| self.service.spare_exchange(self.socket));
        let unshared = Rc::get_mut(&mut exchange).expect("a spare exchange has no other owner");
        let limits = self.service.limits().head;
        let mut partial = self.state.partial_head.take();
        let mut fresh = HeadReader::default();
        let reader = partial.as_mut().map_or(&mut fresh, |partial| &mut partial.reader);
        match reader.read_request(input, limits, &mut unshared.head) {
            Ok(true) => {
                self.state.is_new = false;
                unshared.begin_http1(self.socket);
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
    fn keep_partial_head(&mut self, mut partial: Box<PartialHead>) {
        partial.began = partial.began.or_else(|| partial.reader.has_begun().then(now));
        self.state.partial_head = Some(partial);
    }

    /// An exchange without a request, which only says what was wrong and ends the connection.
    #[cold]
    fn refusal(&self, status: u16, error: io::Error) -> Rc<Exchange> {
        log::debug!("answering {status} to {:?}: {error}", self.socket.peer_addr());
        let exchange = self.service.new_exchange(self.socket);
        exchange.fail(status, error);
        Rc::new(exchange)
    }

    /// The socket is paused only when it must be, since one that reads on notices the client's leaving.
    #[inline]
    fn adjust_flow(&mut self, has_put_back: bool) {
        let was_paused = self.state.paused;
        self.state.paused = self.state.exchange.as_ref().is_some_and(|exchange| {
            let body_paused =
                exchange.incoming.feed.pause.get().is_on() && !exchange.incoming.is_complete();
            !exchange.wants_body() && (was_paused || body_paused || has_put_back)
        });
        match (was_paused, self.state.paused) {
            (false, true) => self.socket.pause(),
            (true, false) => self.socket.resume(),
            _ => {}
        }
    }

    #[inline]
    fn what_comes_next(&self) -> Waiting {
        let Some(exchange) = &self.state.exchange else {
            return self.head_began().map_or(Waiting::NextRequest, |_| Waiting::RestOfHead);
        };
        let only_body_left = exchange.outgoing.is_over();
        if exchange.wants_body() || only_body_left || self.state.peer_ended {
            Waiting::Progress
        } else if self.state.paused {
            Waiting::HandlerWhilePaused
        } else {
            Waiting::Handler
        }
    }

    #[inline]
    fn wait_for(&mut self, next: Waiting) {
        let previous = std::mem::replace(&mut self.state.waiting, next);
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

    fn on_peer_end(&mut self) {
        self.state.peer_ended = true;
        if self.head_began().is_some() {
            self.state.exchange = Some(self.refusal(400, Malformed::Truncated.into()));
        }
        let cut_off = self.state.exchange.as_ref().filter(|it| !it.incoming.is_complete());
        cut_off.inspect(|exchange| exchange.reject(Malformed::Truncated));
    }

    fn on_timeout(&mut self) {
        let timed_out =
            |what: &str| io::Error::new(io::ErrorKind::TimedOut, format!("{what} took too long"));
        match self.state.waiting {
            Waiting::Progress | Waiting::HandlerWhilePaused if self.socket.peer_has_finished() => {
                self.socket.abort(timed_out("the response"))
            }
            Waiting::Progress | Waiting::TimedBody => {
                let exchange = self.state.exchange.as_ref();
                exchange.inspect(|exchange| exchange.fail(408, timed_out("the request's body")));
            }
            Waiting::Handler | Waiting::HandlerWhilePaused | Waiting::Nothing => {}
            Waiting::FirstRequest | Waiting::RestOfHead => {
                self.state.exchange = Some(self.refusal(408, timed_out("the request's head")));
            }
            Waiting::NextRequest if self.socket.undelivered_bytes() > 0 => self.close(),
            // With nothing to protect from a reset, there is no reason to linger.
            Waiting::NextRequest => {
                self.close();
                self.socket.destroy();
            }
        }
    }

    /// Ends HTTP on this socket, after its last exchange.
    fn finish(&mut self, has_unused_input: bool) {
        let Some(last) = &self.state.exchange else { return };
        if last.outgoing.stage.get() == Stage::HandedOver {
            last.outgoing.listeners.emit(Event::Close(None));
            return;
        }
        // The client has said that it is done and has kept its word so far, and the reply is a small
        // one that is still in the queue. A large one may wait in the kernel, where a reset destroys it.
        let need_not_linger = last.head.is_last_word()
            && !(has_unused_input || self.state.paused)
            && self.socket.queued_bytes() > 0;
        self.close();
        if need_not_linger {
            self.socket.destroy_soon();
        }
    }

    /// With no data listener left, the socket discards what the client is still sending, so that
    /// no reset destroys the last response.
    fn close(&mut self) {
        self.state.waiting = Waiting::Nothing;
        detach(self.socket);
        self.socket.end();
    }

    #[inline]
    fn head_began(&self) -> Option<Instant> {
        self.state.partial_head.as_ref()?.began
    }
}
