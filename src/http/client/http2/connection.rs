//! One connection that calls share: a listener on a socket that gives each frame to its stream.
//!
//! ```text
//! dialling ─▶ open ─▶ retired ─▶ closed
//! ```
//!
//! A *retired* connection finishes the streams that it has, and leaves further calls to a new one. The
//! socket is never paused, since that would stop every stream: a body that is not being read is held
//! back by its own window.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::io::{self, ErrorKind};
use std::rc::{Rc, Weak};
use std::time::Duration;

use url::Url;

use super::queue::Queue;
use super::stream::Stream;
use crate::Timer;
use crate::error::{copy_error, explain};
use crate::extend::{has_loop, recent_uptime, set_time_limit, uptime};
use crate::http::HeadLimits;
use crate::http::client::call::Call;
use crate::http::client::http1::{Http1Transfer, Source};
use crate::http::client::pool::Pool;
use crate::http::client::transfer::{Transfer, failed, no_progress};
use crate::http::h2::frame::FrameReader;
use crate::http::h2::{self, Code, PREFACE, Role, Session, StreamId};
use crate::net::{Limits, Socket};
use crate::queue_microtask;
use crate::stream::{Endpoint, Event, Events, Listener, Sink};

/// How long calls wait for streams that are held by unread bodies, before they get a new connection.
/// The program may be waiting for those very calls before it reads anything.
const UNREAD_BODIES_PATIENCE: Duration = Duration::from_secs(1);

/// A server that has been silent for this long is pinged when a call gives up on it.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(1);

/// If it does not answer in this time, the connection has probably died without a word.
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// Servers take many resets for an attack, often from 1,000 on, and then drop every stream.
const MAX_CANCELLED_STREAMS: u32 = 500;

pub(super) struct Connection {
    socket: Socket,
    url: Rc<Url>,
    pool: Weak<Pool>,
    head_limits: HeadLimits,
    idle_timeout: Duration,
    pub progress_timeout: Duration,
    /// There once it is open. Never borrowed while a listener runs.
    session: OnceCell<RefCell<Session<Rc<Stream>, Socket>>>,
    reader: RefCell<FrameReader>,
    pub queue: Queue,
    /// Runs while calls wait for a stream, and keeps the loop alive for them.
    queue_timer: Cell<Option<Timer>>,
    /// How many streams are a reason for the loop to live.
    awaited_streams: Cell<usize>,
    cancelled_streams: Cell<u32>,
    /// How often bytes have come, and when they last did.
    pub reads: Cell<u64>,
    last_heard: Cell<Duration>,
    is_pinging: Cell<bool>,
    /// The socket's queue may hold the end of a request that was answered early.
    owes_bytes: Cell<bool>,
    pub has_answered: Cell<bool>,
    /// The code of the server's `GOAWAY`.
    parting_code: Cell<Option<Code>>,
    is_idle: Cell<bool>,
    is_retired: Cell<bool>,
    is_closed: Cell<bool>,
    settle_requested: Cell<bool>,
}

/// # Calls
impl Connection {
    /// `socket` is still connecting.
    pub fn attach(socket: Socket, url: Rc<Url>, pool: &Rc<Pool>) -> Rc<Self> {
        let options = &pool.options;
        let connection = Rc::new(Self {
            socket,
            url,
            pool: Rc::downgrade(pool),
            head_limits: options.head,
            idle_timeout: if options.max_idle == 0 { Duration::ZERO } else { options.idle_timeout },
            progress_timeout: options.progress_timeout,
            session: OnceCell::new(),
            reader: RefCell::default(),
            queue: Queue::default(),
            queue_timer: Cell::new(None),
            awaited_streams: Cell::new(0),
            cancelled_streams: Cell::new(0),
            reads: Cell::new(0),
            last_heard: Cell::new(uptime()),
            is_pinging: Cell::new(false),
            owes_bytes: Cell::new(false),
            has_answered: Cell::new(false),
            parting_code: Cell::new(None),
            is_idle: Cell::new(false),
            is_retired: Cell::new(false),
            is_closed: Cell::new(false),
            settle_requested: Cell::new(false),
        });
        socket.set_limits(Limits { write_timeout: options.progress_timeout, ..socket.limits() });
        let events = Events::CONNECT | Events::DATA | Events::END | Events::DRAIN;
        socket.add_listener(events | Events::TIMEOUT | Events::CLOSE, connection.clone());
        connection
    }

    pub fn session(&self) -> RefMut<'_, Session<Rc<Stream>, Socket>> {
        self.session.get().expect("the connection is open").borrow_mut()
    }

    /// If a failure could not be mended by a retry, it first makes sure that the server has not closed.
    pub fn takes_calls(self: &Rc<Self>, may_retry: bool) -> bool {
        if self.is_idle.get() && !may_retry {
            self.catch_up();
        }
        !self.is_retired.get()
    }

    pub fn admit(self: &Rc<Self>, call: &Rc<Call>) -> Weak<dyn Transfer> {
        if self.is_idle.replace(false) {
            self.socket.set_manual_timeout(Duration::MAX);
            call.scope.adopt(self.socket.0);
        }
        if self.queue.is_empty() && self.has_free_stream() {
            return self.open_stream(call);
        }
        self.settle_soon();
        self.queue.push(call, self)
    }

    fn has_free_stream(&self) -> bool {
        !self.is_retired.get() && self.session.get().is_some_and(|it| it.borrow().may_open_stream())
    }

    fn open_stream(self: &Rc<Self>, call: &Rc<Call>) -> Weak<dyn Transfer> {
        let stream = Stream::open(self, call);
        if self.session().next_stream().is_none() {
            self.retire();
        }
        stream
    }

    /// Counts a stream that has become, or has ceased to be, a reason for the loop to live.
    pub fn count_awaited(&self, is_awaited: bool) {
        self.awaited_streams.update(|count| if is_awaited { count + 1 } else { count - 1 });
        _ = if self.awaited_streams.get() > 0 { self.socket.reref() } else { self.socket.unref() };
    }

    pub fn note_finish(&self) {
        self.owes_bytes.set(self.socket.queued_bytes() > 0);
    }

    /// Called when we have given up on a stream. That is all the sign we may get of a dead connection.
    pub fn note_cancel(self: &Rc<Self>) {
        self.cancelled_streams.update(|count| count + 1);
        let silence = uptime().saturating_sub(self.last_heard.get());
        if self.cancelled_streams.get() >= MAX_CANCELLED_STREAMS || silence >= self.progress_timeout
        {
            self.retire();
        } else if self.session().stream_count() == 0
            && !self.socket.has_room()
            && !self.owes_bytes.get()
        {
            // Nobody wants what is queued, and it would keep the loop alive.
            self.socket.destroy();
            self.retire();
        } else if silence >= SUSPICIOUS_SILENCE && has_loop() && !self.is_pinging.replace(true) {
            self.session().ping();
            let (connection, reads) = (Rc::downgrade(self), self.reads.get());
            set_time_limit(PING_TIMEOUT, move || {
                let Some(connection) = connection.upgrade() else { return };
                connection.is_pinging.set(false);
                if connection.reads.get() == reads {
                    connection.retire();
                }
            });
        }
    }

    fn retire(self: &Rc<Self>) {
        self.is_retired.set(true);
        self.settle_soon();
    }

    /// Not at once, so that a program that cancels many calls does not start those that are next in line.
    pub fn settle_soon(self: &Rc<Self>) {
        if has_loop() && !self.settle_requested.replace(true) {
            let connection = Rc::clone(self);
            queue_microtask(move || {
                connection.settle_requested.set(false);
                // In the midst of a read it is left to the end of that, where all the frames are known.
                if connection.reader.try_borrow_mut().is_ok() {
                    connection.settle();
                }
            });
        }
    }

    /// What follows every event: the calls that wait get their turn, and if there is no work, it rests.
    fn settle(self: &Rc<Self>) {
        if self.is_closed.get() {
            return;
        } else if self.session.get().is_none() {
            return if self.queue.is_empty() {
                self.close()
            };
        }
        let next_drained = || self.session().next_drained();
        while let Some(id) = next_drained() {
            self.stream(id).inspect(|stream| stream.on_drained());
        }
        while let Some(waiting) = self.has_free_stream().then(|| self.queue.pop()).flatten() {
            self.queue.note_progress();
            waiting.move_on(|call| call.start_with(|| Ok(self.open_stream(call))));
        }
        if self.is_retired.get() {
            self.send_queue_elsewhere();
        }
        self.watch_queue();
        if self.session().stream_count() == 0 && self.queue.is_empty() {
            self.rest();
        }
    }

    fn rest(&self) {
        if self.is_retired.get() || self.idle_timeout.is_zero() {
            self.close();
        } else if !self.is_idle.replace(true) {
            self.socket.set_manual_timeout(self.idle_timeout);
        }
    }

    fn send_queue_elsewhere(&self) {
        while let Some(waiting) = self.queue.pop() {
            waiting.move_on(|call| call.start_transfer(Source::Pool));
        }
    }

    fn watch_queue(self: &Rc<Self>) {
        if self.queue.is_empty() {
            self.queue_timer.take().inspect(Timer::cancel);
        } else if self.queue_timer.get().is_none() {
            let connection = Rc::downgrade(self);
            let check = move || _ = connection.upgrade().inspect(Self::check_queue);
            let delay = UNREAD_BODIES_PATIENCE.min(self.progress_timeout);
            self.queue_timer.set(Some(set_time_limit(delay, check).reref()));
        }
    }

    fn check_queue(self: &Rc<Self>) {
        self.queue_timer.take();
        let has_stalled_for = |limit| self.queue.stalled_for().is_some_and(|time| time >= limit);
        let is_unread = |stream: &Rc<Stream>| stream.is_unread_for(UNREAD_BODIES_PATIENCE);
        if has_stalled_for(UNREAD_BODIES_PATIENCE) && self.session().owners().any(is_unread) {
            self.retire();
        }
        while !self.is_retired.get() && has_stalled_for(self.progress_timeout) {
            let late =
                explain("the server allows no further stream", no_progress(self.progress_timeout));
            self.queue.pop().inspect(|waiting| waiting.call.fail(failed(&self.url, false, late)));
        }
        self.settle();
    }
}

/// # Frames
impl Connection {
    fn on_connect(&self) {
        let is_http2 = self
            .socket
            .tls_session()
            .is_none_or(|tls| self.url.scheme() == "http" || tls.protocol.as_deref() == Some("h2"));
        if is_http2 {
            self.socket.unref().write(PREFACE); // From here on, its calls keep the loop alive.
            let session =
                Session::new(Role::Client, h2::Limits::default(), self.head_limits, self.socket);
            self.session.get_or_init(|| session.into());
            self.last_heard.set(uptime());
            return;
        }
        self.pool.upgrade().inspect(|pool| pool.http2.note_http1(&self.url));
        let Some(first) = self.queue.pop() else { return };
        self.let_go_of_socket();
        let source = Source::Given(self.socket);
        first.move_on(|call| call.start_with(|| Http1Transfer::start(call, source)));
        self.send_queue_elsewhere();
    }

    fn read(self: &Rc<Self>, mut input: &[u8]) {
        let (mut reader, now) = (self.reader.borrow_mut(), recent_uptime());
        self.reads.update(|count| count + 1);
        self.last_heard.set(now);
        while !input.is_empty() && !self.is_closed.get() {
            reader.read(&mut input, |frame| {
                let outcome = self.session().receive(frame, now);
                match outcome {
                    Ok(Some(event)) => self.on_stream_event(event),
                    Ok(None) => {}
                    Err(fault) => self.fail(fault.into()),
                }
            });
        }
    }

    /// Reads what has come since the last poll. There are no streams, so no listener runs.
    fn catch_up(self: &Rc<Self>) {
        let mut buffer = [0; 1024];
        // A few reads reach the end behind a `GOAWAY`, and a server that keeps talking cannot hold us here.
        for _ in 0..4 {
            if self.is_retired.get() || self.reader.try_borrow_mut().is_err() {
                return;
            }
            match self.socket.with_transport(|transport| transport.read(&mut buffer)) {
                Some(Ok(count @ 1..)) => self.read(&buffer[..count]),
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => return,
                Some(Err(error)) if error.kind() == ErrorKind::Interrupted => {}
                _ => self.close(),
            }
        }
    }

    fn stream(&self, id: StreamId) -> Option<Rc<Stream>> {
        self.session().owner(id)?.clone()
    }

    fn streams(&self) -> Vec<Rc<Stream>> {
        self.session.get().map_or(vec![], |it| it.borrow_mut().owners().cloned().collect())
    }

    fn on_stream_event(self: &Rc<Self>, event: h2::Event<'_>) {
        use h2::Event::{Data, Failed, GoAway, Request, Reset, Response, Trailers};
        let id = match event {
            Response { stream, .. }
            | Data { stream, .. }
            | Trailers { stream }
            | Reset { stream, .. } => stream,
            Failed(fault) => fault.stream,
            GoAway { last_stream, code } => return self.on_go_away(last_stream, code),
            Request { .. } => unreachable!("a server opens no streams"),
        };
        self.stream(id).inspect(|stream| stream.on_event(event));
    }

    fn on_go_away(self: &Rc<Self>, last_stream: StreamId, code: Code) {
        self.retire();
        self.parting_code.set(Some(code));
        if code == Code::HTTP_1_1_REQUIRED {
            self.pool.upgrade().inspect(|pool| pool.http2.note_http1(&self.url));
        }
        // A server may take only so many requests on each connection. The others keep their order, and
        // so move up each time, which is no reason to give up on them.
        let is_routine = code == Code::NO_ERROR && last_stream > 0;
        for stream in self.streams().iter().filter(|stream| stream.id > last_stream) {
            self.session().close_stream(stream.id);
            stream.on_refused(format_args!("GOAWAY with {code:?}"), !is_routine);
        }
    }

    fn fail(&self, mut error: io::Error) {
        let was_greeted =
            self.session.get().is_some_and(|it| it.borrow().peer_max_streams.is_some());
        if let Some(code) = self.parting_code.get().filter(|code| *code != Code::NO_ERROR) {
            error = explain(format_args!("the server sent GOAWAY with {code:?}"), error);
        } else if self.session.get().is_some() && !was_greeted {
            error = explain("the server did not answer in HTTP/2", error);
        }
        self.let_go_of_socket();
        self.socket.destroy();
        self.streams().iter().for_each(|stream| stream.on_connection_lost(copy_error(&error)));
        if was_greeted {
            return self.send_queue_elsewhere();
        }
        // Another connection would fare no better. An error in dialling names its step and host already.
        if self.session.get().is_some() {
            error = failed(&self.url, false, error);
        }
        while let Some(waiting) = self.queue.pop() {
            waiting.call.fail(copy_error(&error));
        }
    }

    /// Ends a connection that has no calls.
    pub fn close(&self) {
        if self.is_closed.get() {
            return;
        }
        self.let_go_of_socket();
        match self.session.get() {
            Some(session) => {
                session.borrow_mut().stop_accepting();
                self.socket.unref().end();
            }
            None => self.socket.destroy(),
        }
    }

    fn let_go_of_socket(&self) {
        self.is_retired.set(true);
        self.is_closed.set(true);
        self.queue_timer.take().inspect(Timer::cancel);
        self.socket.set_timeout(Duration::ZERO);
        self.socket.remove_listener::<Self>();
        self.socket.on_close(|_| {}); // It is the streams that hear of a failure.
    }
}

impl Listener for Connection {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        let cut = || io::Error::new(ErrorKind::UnexpectedEof, "the connection ended too soon");
        match event {
            Event::Connect => self.on_connect(),
            Event::Data(input) => self.read(input),
            Event::Drain => self.session().resume(recent_uptime()),
            Event::Timeout if self.is_idle.get() => self.close(),
            Event::End => self.fail(cut()),
            Event::Close(error) => self.fail(error.map_or_else(cut, copy_error)),
            _ => {}
        }
        self.settle();
    }
}

#[cfg(test)]
mod tests {
    use crate::http::{self, Client, ClientOptions, Http2, Proxy};

    #[test]
    fn a_connection_whose_stream_numbers_have_run_out_is_replaced() {
        let event_loop = crate::EventLoop::new().unwrap();
        let server = http::create_server(|req, res| res.end(req.peer_addr().unwrap().to_string()));
        let url =
            format!("http://{}/", server.listen("127.0.0.1:0").unwrap().local_addr().unwrap());
        let (http2, proxy) = (Http2::PriorKnowledge, Proxy::none());
        let client = Client::new(ClientOptions { http2, proxy, ..Default::default() });
        let ask = || client.fetch(&url).and_then(|response| response.unwrap().text());
        let first = event_loop.block_on(ask()).unwrap().unwrap();

        let connection = client.0.http2.connection(&url.parse().unwrap()).unwrap();
        connection.session().skip_streams_up_to((1 << 31) - 5);
        let later = event_loop.block_on(crate::Promise::all([ask(), ask(), ask()])).unwrap();
        let on_first: Vec<_> = later.into_iter().map(|peer| peer.unwrap() == first).collect();
        assert_eq!(on_first, [true, true, false]);
    }
}
