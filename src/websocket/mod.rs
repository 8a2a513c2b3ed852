//! WebSocket servers and clients. [tungstenite](https://docs.rs/tungstenite) reads and writes the
//! frames; the socket underneath gives them its queue, back-pressure and TLS.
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

mod frame_cursor;
mod framer;
mod handshake;
mod session;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

pub use handshake::{accept, connect, connect_with};
use session::Session;

use crate::net::Socket;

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
        self.send_frame(match message.into() {
            Message::Text(text) => tungstenite::Message::text(text),
            Message::Binary(bytes) => tungstenite::Message::binary(bytes.to_vec()),
        })
    }

    /// Sends a ping. A payload is cut to the 125 bytes that the protocol allows.
    pub fn ping(&self, payload: impl AsRef<[u8]>) -> bool {
        let payload = payload.as_ref();
        self.send_frame(tungstenite::Message::Ping(
            payload[..payload.len().min(125)].to_vec().into(),
        ))
    }

    /// Begins the closing handshake. 1000 is the normal code; a reason is cut to 123 bytes.
    pub fn close(&self, code: u16, reason: &str) {
        self.session().inspect(|session| session.close(code, reason));
    }

    /// Calls `listener` with each message. Until there is such a listener, messages wait.
    #[track_caller]
    pub fn on_message(&self, listener: impl FnMut(Message<'_>) + 'static) {
        if let Some(session) = self.session() {
            session.on_message.add(Rc::new(RefCell::new(listener)));
            session.adjust_flow();
        }
    }

    /// Calls `listener` with the payload of each pong.
    #[track_caller]
    pub fn on_pong(&self, listener: impl FnMut(&[u8]) + 'static) {
        if let Some(session) = self.session() {
            session.on_pong.add(Rc::new(RefCell::new(listener)));
        }
    }

    /// Calls `listener` whenever the queue has emptied after a send returned false.
    #[track_caller]
    pub fn on_drain(&self, listener: impl FnMut() + 'static) {
        self.0.on_drain(listener);
    }

    /// Calls `listener` when the connection has closed.
    #[track_caller]
    pub fn on_close(&self, listener: impl FnOnce(Closed) + 'static) {
        if let Some(session) = self.session() {
            self.0.on_close(move |error| listener(session.outcome(error)));
        }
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
        self.session().inspect(|session| session.framer.borrow_mut().max_message = bytes);
    }

    /// Replaces [`HEARTBEAT`]. Zero turns it off.
    pub fn set_heartbeat(&self, interval: Duration) {
        self.0.set_timeout(interval);
    }

    /// The subprotocol that the server chose, on a client.
    pub fn protocol(&self) -> Option<String> {
        self.session()?.protocol.clone()
    }

    /// The connection, for its addresses and limits, `unref` and `destroy`. Reading or writing it
    /// directly would break the protocol.
    pub fn socket(&self) -> Socket {
        self.0
    }

    fn send_frame(&self, message: tungstenite::Message) -> bool {
        self.session().is_some_and(|session| session.framer.borrow_mut().write(message))
    }

    fn session(&self) -> Option<Rc<Session>> {
        self.0.listener()
    }
}
