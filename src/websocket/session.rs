//! An open WebSocket: a listener on a socket that delivers messages, keeps watch and closes.

use std::cell::{Cell, OnceCell, RefCell};
use std::io::{self, ErrorKind};
use std::rc::Rc;

use tungstenite::Error;
use tungstenite::protocol::{CloseFrame, Role};

use super::frame_cursor::is_data_frame;
use super::framer::Framer;
use super::{CLOSE_TIMEOUT, Closed, HEARTBEAT, Message, WebSocket};
use crate::TimeSlice;
use crate::extend::set_time_limit;
use crate::net::Socket;
use crate::net::callback_list::CallbackList;
use crate::stream::{Endpoint, Event, Events, Listener, copy_error};

/// A control frame holds 125 bytes, of which the code takes two.
const MAX_REASON_BYTES: usize = 123;

type PongListener = dyn FnMut(&[u8]);

pub(super) struct Session {
    socket: Socket,
    pub framer: RefCell<Framer>,
    pub protocol: Option<String>,
    pub on_message: CallbackList<dyn FnMut(Message<'_>)>,
    pub on_pong: CallbackList<PongListener>,
    paused: Cell<bool>,
    /// Input has been put back, so the peer's silence is our doing.
    holding_back: Cell<bool>,
    awaiting_sign_of_life: Cell<bool>,
    closing: Cell<bool>,
    /// Set when reading is over: to the peer's code and reason, or to what it did wrong.
    ending: OnceCell<io::Result<(u16, String)>>,
}

impl Session {
    #[track_caller]
    pub fn attach(socket: Socket, role: Role, protocol: Option<String>) -> WebSocket {
        let session = Self {
            socket,
            framer: RefCell::new(Framer::new(socket, role)),
            protocol,
            on_message: CallbackList::default(),
            on_pong: CallbackList::default(),
            paused: Cell::new(false),
            holding_back: Cell::new(false),
            awaiting_sign_of_life: Cell::new(false),
            closing: Cell::new(false),
            ending: OnceCell::new(),
        };
        socket.set_timeout(HEARTBEAT);
        // `CLOSE` only so that the session can still be found after the peer's end.
        socket.add_listener(Events::DATA | Events::TIMEOUT | Events::CLOSE, Rc::new(session));
        WebSocket(socket)
    }

    pub fn set_paused(&self, paused: bool) {
        self.paused.set(paused);
        self.adjust_flow();
    }

    pub fn adjust_flow(&self) {
        if self.is_ready_for_a_message() && self.holding_back.take() {
            self.socket.resume();
        }
    }

    pub fn close(&self, code: u16, reason: &str) {
        if !self.closing.get() {
            let frame = CloseFrame {
                code: code.into(),
                reason: reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into(),
            };
            self.framer
                .borrow_mut()
                .write(tungstenite::Message::Close(frame.code.is_allowed().then_some(frame)));
            self.begin_closing();
        }
    }

    pub fn outcome(&self, socket_error: Option<&io::Error>) -> Closed {
        let never_said_goodbye = || {
            io::Error::new(ErrorKind::UnexpectedEof, "the connection ended without a close frame")
        };
        let error = match self.ending.get() {
            Some(Ok((code, reason))) => {
                return Closed { code: *code, reason: reason.clone(), error: None };
            }
            Some(Err(error)) => copy_error(error),
            None => socket_error.map_or_else(never_said_goodbye, copy_error),
        };
        Closed { code: 1006, reason: String::new(), error: Some(error) }
    }

    /// A closing WebSocket must read on, to find the peer's answer.
    fn is_ready_for_a_message(&self) -> bool {
        self.closing.get() || !(self.paused.get() || self.on_message.is_empty())
    }

    /// The peer's time runs from when all that we had queued has gone.
    fn begin_closing(&self) {
        if !self.closing.replace(true) {
            let socket = self.socket;
            let too_slow = move || {
                socket.abort(io::Error::new(ErrorKind::TimedOut, "the peer did not finish closing"))
            };
            socket.on_flushed(move || _ = set_time_limit(CLOSE_TIMEOUT, too_slow));
            self.adjust_flow();
        }
    }

    fn read(&self, mut input: &[u8]) {
        self.awaiting_sign_of_life.set(false);
        let mut slice = TimeSlice::new();
        while let [first_byte, ..] = input
            && self.ending.get().is_none()
            && !self.socket.is_closed()
        {
            let is_control =
                self.framer.borrow().cursor.is_between_messages() && !is_data_frame(*first_byte);
            if !is_control && !self.is_ready_for_a_message() {
                self.holding_back.set(true);
                self.socket.pause();
                return self.socket.unshift(input);
            }
            let read = self.framer.borrow_mut().read(&mut input);
            match read {
                Ok(message) => message.into_iter().for_each(|message| self.dispatch(message)),
                Err(error) => self.refuse(&error),
            }
            if !input.is_empty() && slice.is_spent() {
                return self.socket.unshift(input);
            }
        }
    }

    fn dispatch(&self, message: tungstenite::Message) {
        let finished = match &message {
            tungstenite::Message::Text(text) => {
                self.on_message.call_each("on_message", |listener| listener(Message::Text(text)))
            }
            tungstenite::Message::Binary(bytes) => {
                self.on_message.call_each("on_message", |listener| listener(Message::Binary(bytes)))
            }
            tungstenite::Message::Pong(payload) => {
                self.on_pong.call_each("on_pong", |listener| listener(payload))
            }
            tungstenite::Message::Close(frame) => {
                return self.finish(Ok(frame.as_ref().map_or((1005, String::new()), |frame| {
                    (frame.code.into(), frame.reason.to_string())
                })));
            }
            tungstenite::Message::Ping(_) | tungstenite::Message::Frame(_) => true,
        };
        if !finished {
            self.close(1011, "");
            self.finish(Err(io::Error::other("a listener panicked")));
        }
    }

    fn refuse(&self, error: &Error) {
        let code = match error {
            Error::Capacity(_) => 1009,
            Error::Utf8(_) => 1007,
            _ => 1002,
        };
        self.close(code, &error.to_string());
        self.finish(Err(io::Error::new(ErrorKind::InvalidData, error.to_string())));
    }

    fn finish(&self, ending: io::Result<(u16, String)>) {
        self.ending.get_or_init(|| ending);
        self.begin_closing();
        self.socket.end();
    }

    fn on_silence(&self) {
        if self.awaiting_sign_of_life.replace(!self.holding_back.get()) {
            self.socket
                .abort(io::Error::new(ErrorKind::TimedOut, "the peer did not answer a ping"));
        } else {
            WebSocket(self.socket).ping([]);
        }
    }
}

impl Listener for Session {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        match event {
            Event::Data(input) => self.read(input),
            Event::Timeout => self.on_silence(),
            _ => {}
        }
    }
}
