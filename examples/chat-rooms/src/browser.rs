//! Users in a browser: a small page, and a WebSocket that carries JSON both ways.
//!
//! The page connects when its login form is complete, and its first message is that form. A password
//! has a place in no other message, so none can be taken for a line or a nickname.

use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tidewheel::http::{self, Request, Response};
use tidewheel::spawn;
use tidewheel::websocket::{self, WebSocket};

use crate::event::{Farewell, Outlet, Rendered};
use crate::name::Name;
use crate::session::{self, Connection, Service};
use crate::text::MAX_LINE_LENGTH;

/// JSON takes up to six bytes for a character.
const MAX_MESSAGE_BYTES: usize = 8 * MAX_LINE_LENGTH;
/// A page that has vanished frees its nickname after twice this, so that it can come back.
const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum FromPage {
    Login {
        nickname: String,
        #[serde(default)]
        password: String,
        room: Option<String>,
    },
    Line {
        text: String,
    },
    /// A script cannot see the protocol's own pings. The answer also shows that all earlier messages
    /// have been dealt with.
    Ping,
}

pub fn server(service: &Rc<Service>) -> http::Server {
    let service = Rc::clone(service);
    http::create_server(move |req, res| {
        let path = req.path().to_owned();
        res.on_finish(move |it| log::debug!("{path:?} {} {} bytes", it.status, it.body_bytes));
        // After an upgrade, an old script would speak to a new server.
        res.header("Cache-Control", "no-cache");
        let (kind, body) = match req.path() {
            "/socket" => return connect(&service, &req, &res),
            "/settings" => {
                let needs_password = service.password.is_some();
                return res
                    .json(&json!({"needs_password": needs_password, "max_line": MAX_LINE_LENGTH}));
            }
            "/" => ("text/html", include_str!("../page/index.html")),
            "/chat.css" => ("text/css", include_str!("../page/chat.css")),
            "/chat.js" => ("text/javascript", include_str!("../page/chat.js")),
            "/connection.js" => ("text/javascript", include_str!("../page/connection.js")),
            "/log.js" => ("text/javascript", include_str!("../page/log.js")),
            _ => return res.status(404).end("Not found.\n"),
        };
        // A second line of defence: even markup that reached the page could run nothing.
        let policy =
            "default-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'";
        res.header("Content-Security-Policy", policy);
        res.header("Content-Type", format!("{kind}; charset=utf-8")).end(body);
    })
}

fn connect(service: &Rc<Service>, req: &Request, res: &Response) {
    // This refuses pages on other sites, which could otherwise join a chat on a private network.
    let Ok(socket) = websocket::accept(req, res) else { return };
    socket.set_max_message(MAX_MESSAGE_BYTES);
    socket.set_heartbeat(HEARTBEAT);
    socket.on_close(|_| {}); // A user's broken connection is no fault to log.
    spawn(session::run(Rc::clone(service), socket, Rc::new(socket)));
}

/// The next message that is not a ping.
async fn receive(socket: WebSocket) -> Result<FromPage, Farewell> {
    loop {
        let Ok(Some(message)) = socket.next_message().await else { return Err(Farewell::HungUp) };
        match serde_json::from_slice(message.as_bytes()) {
            Ok(FromPage::Ping) => _ = socket.send(r#"{"type":"pong"}"#),
            Ok(message) => return Ok(message),
            Err(_) => return Err(bad_input("that message is not understood; reload the page")),
        }
    }
}

fn bad_input(fault: &str) -> Farewell {
    Farewell::BadInput(fault.to_owned())
}

impl Connection for WebSocket {
    async fn log_in(&mut self, service: &Service) -> Result<(Name, Name), Farewell> {
        let FromPage::Login { nickname, password, room } = receive(*self).await? else {
            return Err(bad_input("the first message must be a login"));
        };
        let nickname = Name::nickname(&nickname).map_err(Farewell::BadName)?;
        let room = room.as_deref().map_or(Ok(Name::lobby()), Name::room);
        let room = room.map_err(Farewell::BadName)?;
        if let Some(checker) = &service.password
            && !checker.check(password).await?
        {
            return Err(Farewell::WrongPassword);
        }
        service.rooms.admit(&nickname).map(|()| (nickname, room))
    }

    async fn next_line(&mut self) -> Result<String, Farewell> {
        match receive(*self).await? {
            FromPage::Line { text } if text.chars().count() <= MAX_LINE_LENGTH => Ok(text),
            FromPage::Line { .. } => {
                Err(bad_input(&format!("a line is over the limit of {MAX_LINE_LENGTH} characters")))
            }
            _ => Err(bad_input("you are logged in already")),
        }
    }
}

impl Outlet for WebSocket {
    fn send(&self, event: &Rendered) {
        WebSocket::send(self, event.json());
    }

    fn close(&self) {
        WebSocket::close(self, 1000, "");
    }

    fn needs_own_lines(&self) -> bool {
        true
    }
}
