//! WebSocket servers and clients. The socket underneath gives them its queue, back-pressure and TLS.
//! *(feature `websocket`)*
//!
//! ```
//! use tidewheel::{http, websocket};
//!
//! tidewheel::run(|| {
//!     let server = http::create_server(|req, res| {
//!         if let Ok(peer) = websocket::accept(&req, &res) {
//!             peer.on_message(move |message| _ = peer.send(message));
//!         }
//!     })
//!     .listen("127.0.0.1:0")?;
//!
//!     websocket::connect(format!("ws://{}/", server.local_addr().unwrap())).then(move |peer| {
//!         let peer = peer.unwrap();
//!         peer.send("hello");
//!         peer.on_message(move |_echo| peer.close(1000, "done"));
//!         server.close();
//!     });
//!     Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

mod frames;
mod handshake;
mod session;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

pub use handshake::{accept, accept_if, connect, connect_with};
use session::Session;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use crate::Promise;
use crate::net::Socket;
use crate::stream::outcomes::forgotten;

/// The default limit on a message, which is held in memory whole.
pub const MAX_MESSAGE_BYTES: usize = 16 * 1024 * 1024;

/// After this much silence the peer is pinged, and after as much again it is dropped. That finds
/// peers that have vanished, and is often enough for proxies that close a connection after 60 s.
pub const HEARTBEAT: Duration = Duration::from_secs(30);

/// How long the peer has to answer a close.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A whole message. It is only lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// Text.
    Text(&'a str),
    /// Bytes.
    Binary(&'a [u8]),
}

macro_rules! messages_from {
    ($($variant:ident($kind:ty)),*) => {$(
        impl<'a> From<&'a $kind> for Message<'a> {
            fn from(content: &'a $kind) -> Self {
                Self::$variant(content)
            }
        }
    )*};
}
messages_from!(Text(str), Text(String), Binary([u8]), Binary(Vec<u8>));

/// A whole message that is yours to keep, from [`WebSocket::next_message`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwnedMessage {
    /// Text.
    Text(String),
    /// Bytes.
    Binary(Vec<u8>),
}

impl OwnedMessage {
    /// Its content, whichever kind it is.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        }
    }
}

impl<'a> From<&'a OwnedMessage> for Message<'a> {
    fn from(message: &'a OwnedMessage) -> Self {
        match message {
            OwnedMessage::Text(text) => Self::Text(text),
            OwnedMessage::Binary(bytes) => Self::Binary(bytes),
        }
    }
}

/// How a WebSocket ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Closed {
    /// The peer's close code: 1005 if it gave none, and 1006 if it never said goodbye.
    pub code: u16,
    /// The peer's reason.
    pub reason: String,
    /// What went wrong, if anything did.
    pub error: Option<io::Error>,
}

/// A handle to an open WebSocket. Like a [`Socket`], it is `Copy` and harmless once closed. Pings
/// are answered for you, and a panic in a listener closes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WebSocket(Socket);

impl WebSocket {
    /// Sends a message. Returns false when it is time to wait for [`on_drain`](Self::on_drain),
    /// and once the WebSocket is closing.
    pub fn send<'a>(&self, message: impl Into<Message<'a>>) -> bool {
        match message.into() {
            Message::Text(text) => self.send_frame(OpCode::Data(Data::Text), text.as_bytes()),
            Message::Binary(bytes) => self.send_frame(OpCode::Data(Data::Binary), bytes),
        }
    }

    /// Resolves when there is room to send, as [`Socket::drained`] does. Once the WebSocket is
    /// closing it is an error, so a loop that sends and awaits this ends.
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn drained(&self) -> Promise<io::Result<()>> {
        if !self.0.is_closed() && self.session().is_some_and(|session| session.is_closing()) {
            let error = io::Error::new(io::ErrorKind::BrokenPipe, "the WebSocket is closing");
            return Promise::resolved(Err(error)).describe_errors_with(|_| None);
        }
        self.0.drained()
    }

    /// Resolves to the next message, or to `None` once the peer has closed in good order. Between
    /// calls the messages wait, and in time so does the sender. Dropping the promise loses none.
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn next_message(&self) -> Promise<io::Result<Option<OwnedMessage>>> {
        match self.session() {
            Some(session) => session.next_message(),
            None => Promise::resolved(Err(forgotten("WebSocket"))),
        }
    }

    /// Sends a ping. A payload is cut to the 125 bytes that the protocol allows.
    pub fn ping(&self, payload: impl AsRef<[u8]>) -> bool {
        let payload = payload.as_ref();
        let length = payload.len().min(frames::MAX_CONTROL_BYTES);
        self.send_frame(OpCode::Control(Control::Ping), &payload[..length])
    }

    /// Begins the closing handshake. 1000 is the normal code; a reason is cut to 123 bytes.
    pub fn close(&self, code: u16, reason: &str) {
        self.session().inspect(|session| session.close(code, reason));
    }

    /// Calls `listener` with each message. Until there is such a listener, messages wait.
    #[track_caller]
    pub fn on_message(&self, listener: impl FnMut(Message<'_>) + 'static) {
        if let Some(session) = self.session() {
            session.on_message.push(Rc::new(RefCell::new(listener)));
            session.adjust_flow();
        }
    }

    /// Calls `listener` with the payload of each pong.
    #[track_caller]
    pub fn on_pong(&self, listener: impl FnMut(&[u8]) + 'static) {
        if let Some(session) = self.session() {
            session.extras().on_pong.push(Rc::new(RefCell::new(listener)));
        }
    }

    /// Calls `listener` whenever the queue has emptied after a send returned false.
    #[track_caller]
    pub fn on_drain(&self, listener: impl FnMut() + 'static) {
        self.0.on_drain(listener);
    }

    /// Calls `listener` when the connection has closed, even if that has happened already.
    #[track_caller]
    pub fn on_close(&self, listener: impl FnOnce(Closed) + 'static) {
        let session = self.session();
        let unknown =
            || Closed { code: 1006, reason: String::new(), error: Some(forgotten("WebSocket")) };
        self.0
            .on_close(move |_| listener(session.map_or_else(unknown, |session| session.outcome())));
    }

    /// Stops the messages, and so in time the sender, until [`resume`](Self::resume).
    pub fn pause(&self) {
        self.session().inspect(|session| session.set_paused(true));
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self) {
        self.session().inspect(|session| session.set_paused(false));
    }

    /// Sets the limit on an incoming message. Past it, the WebSocket closes with code 1009.
    pub fn set_max_message(&self, bytes: usize) {
        self.session().inspect(|session| session.decoder.borrow_mut().set_max_message(bytes));
    }

    /// Replaces [`HEARTBEAT`]. Zero turns it off.
    pub fn set_heartbeat(&self, interval: Duration) {
        self.0.set_manual_timeout(if interval.is_zero() { Duration::MAX } else { interval });
    }

    /// The subprotocol that the server chose, on a client.
    pub fn protocol(&self) -> Option<String> {
        self.session()?.protocol()
    }

    /// The connection, for its addresses and limits, `unref` and `destroy`. Reading or writing it
    /// directly would break the protocol.
    pub fn socket(&self) -> Socket {
        self.0
    }

    fn send_frame(&self, opcode: OpCode, payload: &[u8]) -> bool {
        self.0.listener::<Session>().is_some_and(|session| session.send(opcode, payload))
    }

    fn session(&self) -> Option<Rc<Session>> {
        Session::of(self.0)
    }
}
