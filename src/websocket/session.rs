//! An open WebSocket: a listener on a socket that delivers messages, keeps watch and closes.
//!
//! Messages that nobody is ready for wait in a short queue, so that a ping or a close behind them is
//! still answered. When that queue is full, or the memory budget is, the socket is paused.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use tungstenite::protocol::Role;
use tungstenite::protocol::frame::coding::{Control, OpCode};

use super::frames::{Decoder, Fault, MAX_CONTROL_BYTES, Received, encode, is_valid_close_code};
use super::{
    CLOSE_TIMEOUT, Closed, HEARTBEAT, MAX_MESSAGE_BYTES, Message, OwnedMessage, WebSocket,
};
use crate::extend::{has_loop, loop_local, set_time_limit, unreferenced_promise};
use crate::net::Socket;
use crate::stream::budget::{Intake, Verdict};
use crate::stream::decode::decode_all;
use crate::stream::listener_list::CallbackList;
use crate::stream::outcomes::{Outcomes, Unread};
use crate::stream::{Endpoint, Event, Events, Listener, Sink, copy_error};
use crate::{Promise, Resolver, queue_microtask};

/// No further message is read while this much is waiting for a listener.
const MAX_QUEUED_BYTES: usize = 64 * 1024;

/// A closing WebSocket cannot stop reading, so it keeps this much, if the memory budget allows.
const MAX_QUEUED_WHILE_CLOSING: usize = MAX_MESSAGE_BYTES;

/// How long unread messages are sure to outlive their connection. Then they leave the memory budget,
/// and stay until later ones need the room.
const KEEP_UNREAD: Duration = Duration::from_secs(30);

type PongListener = dyn FnMut(&[u8]);
type NextMessage = io::Result<Option<OwnedMessage>>;
type History = Outcomes<Rc<Session>, 4096>;

pub(super) struct Session {
    socket: Socket,
    role: Role,
    pub decoder: RefCell<Decoder>,
    pub on_message: CallbackList<dyn FnMut(Message<'_>)>,
    queue: RefCell<VecDeque<OwnedMessage>>,
    queued_bytes: Cell<usize>,
    /// There while a client's messages are held.
    intake: Cell<Option<Box<Intake>>>,
    /// Whether its messages count against the memory budget.
    is_counted: Cell<bool>,
    paused: Cell<bool>,
    /// Input has been put back, so the peer's silence is our doing.
    holding_back: Cell<bool>,
    /// The latest ping, while the peer is not reading what it has been sent already.
    owed_pong: Cell<Option<Box<[u8]>>>,
    heartbeat: Cell<Option<Box<Heartbeat>>>,
    closing: Cell<bool>,
    /// No message is delivered from behind one that was lost.
    has_lost_messages: Cell<bool>,
    extras: OnceCell<Box<Extras>>,
}

/// What many WebSockets never need while they are open. It is made at its first use.
#[derive(Default)]
pub(super) struct Extras {
    protocol: Option<String>,
    pub on_pong: CallbackList<PongListener>,
    readers: RefCell<VecDeque<Rc<Reader>>>,
    /// How many messages have been given to readers, which numbers them.
    given_count: Cell<u64>,
    /// The numbers of the messages that have been put back, and so are at the front of the queue.
    put_back: RefCell<VecDeque<u64>>,
    wait_for_room: RefCell<Option<Promise<()>>>,
    /// Set when reading is over: to the peer's code and reason, or to what went wrong.
    ending: OnceCell<io::Result<(u16, String)>>,
    kept: Cell<Option<Unread>>,
}

/// One call of `next_message`.
struct Reader {
    resolver: Cell<Option<Resolver<NextMessage>>>,
    /// A copy of its message, to be put back if the promise is dropped before it has been taken.
    given: Cell<Option<(u64, OwnedMessage)>>,
}

impl Reader {
    fn resolve(&self, next: NextMessage) {
        if let Some(resolver) = self.resolver.take() {
            resolver.resolve(next);
        }
    }
}

/// A ping that has yet to be answered, and where it lies among the bytes that are on their way.
struct Heartbeat {
    bytes_ahead: usize,
    bytes_since: usize,
}

impl Session {
    #[track_caller]
    pub fn attach(socket: Socket, role: Role, protocol: Option<String>) -> WebSocket {
        let session = Self {
            socket,
            role,
            decoder: RefCell::new(Decoder::new(role)),
            on_message: CallbackList::default(),
            queue: RefCell::default(),
            queued_bytes: Cell::new(0),
            intake: Cell::new(None),
            is_counted: Cell::new(socket.faces_a_client()),
            paused: Cell::new(false),
            holding_back: Cell::new(false),
            owed_pong: Cell::new(None),
            heartbeat: Cell::new(None),
            closing: Cell::new(false),
            has_lost_messages: Cell::new(false),
            extras: match protocol {
                Some(_) => Box::new(Extras { protocol, ..Extras::default() }).into(),
                None => OnceCell::new(),
            },
        };
        socket.set_manual_timeout(HEARTBEAT);
        socket.add_listener(
            Events::DATA | Events::DRAIN | Events::TIMEOUT | Events::CLOSE,
            Rc::new(session),
        );
        WebSocket(socket)
    }

    /// The session of a socket that is open, or that has closed of late.
    pub fn of(socket: Socket) -> Option<Rc<Self>> {
        socket
            .listener()
            .or_else(|| has_loop().then(loop_local::<History>)?.find(socket.0, Rc::clone))
    }

    pub fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    pub fn protocol(&self) -> Option<String> {
        self.extras.get()?.protocol.clone()
    }

    fn ending(&self) -> Option<&io::Result<(u16, String)>> {
        self.extras.get()?.ending.get()
    }

    fn has_readers(&self) -> bool {
        self.extras.get().is_some_and(|it| !it.readers.borrow().is_empty())
    }

    fn is_waiting_for_room(&self) -> bool {
        self.extras.get().is_some_and(|it| it.wait_for_room.borrow().is_some())
    }

    /// Returns whether it was taken and there is room for more.
    pub fn send(&self, opcode: OpCode, payload: &[u8]) -> bool {
        !self.closing.get()
            && encode(self.role, opcode, payload, |parts| {
                if let Some(mut heartbeat) = self.heartbeat.take() {
                    heartbeat.bytes_since += parts.iter().map(|part| part.len()).sum::<usize>();
                    self.heartbeat.set(Some(heartbeat));
                }
                self.socket.write_parts(parts)
            })
    }

    pub fn close(self: &Rc<Self>, code: u16, reason: &str) {
        let reason = &reason[..reason.floor_char_boundary(MAX_CONTROL_BYTES - size_of_val(&code))];
        let payload = [&code.to_be_bytes(), reason.as_bytes()].concat();
        self.send(
            OpCode::Control(Control::Close),
            if is_valid_close_code(code) { &payload } else { &[] },
        );
        if !self.closing.replace(true) {
            // The peer's time runs from when all that we had queued has gone.
            let socket = self.socket;
            socket.on_flushed(move || limit_the_close(socket, usize::MAX));
            self.adjust_flow();
        }
    }

    pub fn set_paused(self: &Rc<Self>, paused: bool) {
        self.paused.set(paused);
        self.adjust_flow();
    }

    #[track_caller]
    pub fn next_message(self: &Rc<Self>) -> Promise<NextMessage> {
        let (promise, resolver) = unreferenced_promise();
        let reader = Rc::new(Reader { resolver: Some(resolver).into(), given: None.into() });
        self.extras().readers.borrow_mut().push_back(Rc::clone(&reader));
        self.set_paused(false);
        let session = Rc::clone(self);
        // The next call gets the same error, so one that is dropped needs no report.
        promise.describe_errors_with(|_| None).cancel_on_drop(move || {
            session.extras().readers.borrow_mut().retain(|other| !Rc::ptr_eq(other, &reader));
            if let Some((number, message)) = reader.given.take() {
                session.put_back(number, message);
            }
        })
    }

    /// Several promises may be dropped in any order, and their messages must still keep theirs.
    fn put_back(self: &Rc<Self>, number: u64, message: OwnedMessage) {
        let position = self.extras().put_back.borrow().partition_point(|other| *other < number);
        self.extras().put_back.borrow_mut().insert(position, number);
        self.queued_bytes.update(|bytes| bytes + weight(&message));
        self.queue.borrow_mut().insert(position, message);
        self.adjust_flow();
    }

    pub fn is_closing(&self) -> bool {
        self.closing.get()
    }

    /// Called after a change that may let messages through.
    pub fn adjust_flow(self: &Rc<Self>) {
        let has_news = !self.queue.borrow().is_empty() || self.ending().is_some();
        if has_news && has_loop() {
            let session = Rc::clone(self);
            queue_microtask(move || session.deliver());
        }
        self.resume_if_ready();
    }

    pub fn outcome(&self) -> Closed {
        let error = match self.ending() {
            Some(Ok((code, reason))) => {
                return Closed { code: *code, reason: reason.clone(), error: None };
            }
            Some(Err(error)) => copy_error(error),
            None => never_said_goodbye(),
        };
        Closed { code: 1006, reason: String::new(), error: Some(error) }
    }

    /// A closing WebSocket must read on, to find the peer's answer.
    fn takes_messages(&self) -> bool {
        let has_room = self.queued_bytes.get() < MAX_QUEUED_BYTES && !self.is_waiting_for_room();
        self.closing.get() || (has_room && !self.paused.get())
    }

    fn resume_if_ready(&self) {
        if self.takes_messages() && self.holding_back.take() {
            self.socket.resume();
        }
    }

    fn read(self: &Rc<Self>, input: &[u8]) {
        self.heartbeat.set(None);
        self.socket.restart_timeout();
        decode_all(self.socket, input, |input| {
            if self.ending().is_some() {
                *input = &[];
                return ControlFlow::Break(());
            }
            if !self.takes_messages() && !self.decoder.borrow().is_control_next(input[0]) {
                if self.socket.is_writable() {
                    self.holding_back.set(true);
                    self.socket.pause_until_failure();
                    return ControlFlow::Break(());
                }
                // The connection has failed, so what had arrived is taken now or never.
                self.closing.set(true);
            }
            let decoded = self.decoder.borrow_mut().decode(input);
            match decoded {
                Ok(received) => received.into_iter().for_each(|received| self.receive(received)),
                Err(Fault(code, fault)) => {
                    self.refuse(code, io::Error::new(ErrorKind::InvalidData, fault))
                }
            }
            ControlFlow::Continue(())
        });
        self.count_memory();
    }

    fn receive(self: &Rc<Self>, received: Received) {
        match received {
            // Nobody may come for these, and reading cannot stop, so they are not kept without end.
            Received::Message(_)
                if self.has_lost_messages.get()
                    || (self.closing.get()
                        && self.queued_bytes.get() >= MAX_QUEUED_WHILE_CLOSING) =>
            {
                self.has_lost_messages.set(true);
            }
            Received::Message(message) => {
                self.queued_bytes.update(|bytes| bytes + weight(&message));
                self.queue.borrow_mut().push_back(message);
                self.deliver();
            }
            Received::Ping(payload) => {
                self.owed_pong.set(Some(payload.into()));
                self.send_owed_pong();
            }
            Received::Pong(payload) => {
                if let Some(Extras { on_pong, .. }) = self.extras.get().map(Box::as_ref) {
                    self.check(on_pong.call_each("on_pong", |listener| listener(&payload)));
                }
            }
            Received::Close(code, reason) => {
                self.close(code, &reason);
                self.finish(Ok((code, reason)));
            }
        }
    }

    /// Only the latest ping needs an answer (RFC 6455, 5.5.3), so a flood of them queues nothing.
    fn send_owed_pong(&self) {
        if self.socket.has_room() {
            self.owed_pong
                .take()
                .map(|payload| self.send(OpCode::Control(Control::Pong), &payload));
        }
    }

    fn deliver(self: &Rc<Self>) {
        let is_wanted = || self.has_readers() || !self.on_message.is_empty();
        while (self.closing.get() || !self.paused.get()) && is_wanted() {
            let Some(message) = self.queue.borrow_mut().pop_front() else { break };
            let number = self.extras.get().and_then(|it| it.put_back.borrow_mut().pop_front());
            self.queued_bytes.update(|bytes| bytes - weight(&message));
            self.check(
                self.on_message.call_each("on_message", |listener| listener((&message).into())),
            );
            let reader = self.extras.get().and_then(|it| it.readers.borrow_mut().pop_front());
            if let Some(reader) = reader {
                let count = &self.extras().given_count;
                let number = number.unwrap_or_else(|| count.replace(count.get() + 1));
                reader.given.set(Some((number, message.clone())));
                reader.resolve(Ok(Some(message)));
            }
        }
        if self.queue.borrow().is_empty() {
            self.queue.take(); // An idle WebSocket holds no buffer.
        }
        if self.queue.borrow().is_empty() && self.ending().is_some() {
            for reader in self.extras().readers.take() {
                let lost = self
                    .has_lost_messages
                    .get()
                    .then(|| io::Error::other("messages were dropped unread"));
                reader.resolve(self.outcome().error.or(lost).map_or(Ok(None), Err));
            }
            if self.socket.is_closed() {
                self.on_message.clear();
                self.extras().kept.take();
            }
        }
        if self.holding_back.get() || self.ending().is_some() {
            self.count_memory();
        }
        self.resume_if_ready();
    }

    fn count_memory(self: &Rc<Self>) {
        let bytes = self.decoder.borrow().held_bytes() + self.queued_bytes.get();
        if self.is_waiting_for_room() {
            return;
        }
        let intake = self.intake.take();
        if bytes == 0 || !self.is_counted.get() {
            return;
        }
        let mut intake = intake.unwrap_or_else(|| Box::new(Intake::new()));
        let verdict = intake.set(bytes);
        self.intake.set(Some(intake));
        // Whole messages stop by themselves when the queue is full, except while it is closing.
        let is_growing = self.decoder.borrow().held_bytes() > 0
            || (self.closing.get() && self.ending().is_none());
        match verdict {
            _ if !is_growing => {}
            Verdict::Wait(room) if !self.closing.get() => {
                let session = Rc::downgrade(self);
                self.extras().wait_for_room.replace(Some(room.map(move |room| {
                    let Some(session) = session.upgrade() else { return };
                    session.extras().wait_for_room.take();
                    room.map_or_else(
                        |error| session.refuse(1013, error),
                        |()| session.adjust_flow(),
                    );
                })));
            }
            Verdict::Wait(_) => self.refuse(1013, crate::stream::budget::over_budget()),
            Verdict::Refuse(error) => self.refuse(1013, error),
            Verdict::GoOn => {}
        }
    }

    fn check(self: &Rc<Self>, listeners_finished: bool) {
        if !listeners_finished {
            self.close(1011, "");
            self.finish(Err(io::Error::other("a listener panicked")));
        }
    }

    fn refuse(self: &Rc<Self>, code: u16, error: io::Error) {
        self.close(code, &error.to_string());
        self.finish(Err(error));
    }

    fn finish(self: &Rc<Self>, ending: io::Result<(u16, String)>) {
        self.extras().ending.get_or_init(|| ending);
        self.closing.set(true);
        self.decoder.borrow_mut().drop_unfinished();
        self.extras().wait_for_room.take();
        self.count_memory();
        self.socket.end();
        self.adjust_flow();
    }

    fn on_silence(&self) {
        self.socket.restart_timeout();
        let undelivered = self.socket.undelivered_bytes();
        match self.heartbeat.take().filter(|_| !self.holding_back.get()).map(|it| *it) {
            None => {
                let heartbeat = Heartbeat { bytes_ahead: undelivered, bytes_since: 0 };
                self.heartbeat.set(Some(Box::new(heartbeat)));
                self.send(OpCode::Control(Control::Ping), &[]);
            }
            // The ping waits behind other data, and the peer is taking that, so it is alive.
            Some(Heartbeat { bytes_ahead, bytes_since })
                if undelivered.saturating_sub(bytes_since) < bytes_ahead =>
            {
                let bytes_ahead = undelivered.saturating_sub(bytes_since);
                self.heartbeat.set(Some(Box::new(Heartbeat { bytes_ahead, bytes_since })));
            }
            Some(_) => self
                .socket
                .abort(io::Error::new(ErrorKind::TimedOut, "the peer did not answer a ping")),
        }
    }

    fn on_close(self: Rc<Self>, error: Option<&io::Error>) {
        self.finish(Err(error.map_or_else(never_said_goodbye, copy_error)));
        self.extras().on_pong.clear();
        loop_local::<History>().remember(self.socket.0, Rc::clone(&self));
        if self.queue.borrow().is_empty() {
            return;
        }
        set_time_limit(KEEP_UNREAD, move || self.keep_for_a_late_reader());
    }

    fn keep_for_a_late_reader(self: Rc<Self>) {
        self.is_counted.set(false);
        self.count_memory();
        let session = Rc::downgrade(&self);
        let give_up = move || {
            let Some(session) = session.upgrade() else { return };
            let is_any_lost = !session.queue.take().is_empty();
            session.has_lost_messages.update(|before| before || is_any_lost);
            session.queued_bytes.set(0);
            session.extras().put_back.take();
        };
        // A buffer that grew as its message arrived may be twice as large as it needs to be.
        self.queue.borrow_mut().iter_mut().for_each(|message| match message {
            OwnedMessage::Text(text) => text.shrink_to_fit(),
            OwnedMessage::Binary(bytes) => bytes.shrink_to_fit(),
        });
        let bytes = self.queued_bytes.get();
        self.extras().kept.set((bytes > 0).then(|| Unread::keep("messages", bytes, give_up)));
    }
}

impl Listener for Session {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        match event {
            Event::Data(input) => self.read(input),
            Event::Drain => self.send_owed_pong(),
            Event::Timeout => self.on_silence(),
            Event::Close(error) => self.on_close(error),
            _ => {}
        }
    }
}

/// Drops the peer unless it finishes closing, or is still taking the bytes ahead of our close frame.
fn limit_the_close(socket: Socket, undelivered_before: usize) {
    set_time_limit(CLOSE_TIMEOUT, move || match socket.undelivered_bytes() {
        undelivered @ 1.. if undelivered < undelivered_before => {
            limit_the_close(socket, undelivered)
        }
        _ => socket.abort(io::Error::new(ErrorKind::TimedOut, "the peer did not finish closing")),
    });
}

/// Even an empty message takes room.
fn weight(message: &OwnedMessage) -> usize {
    size_of::<OwnedMessage>() + message.as_bytes().len()
}

fn never_said_goodbye() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the connection ended without a close frame")
}
