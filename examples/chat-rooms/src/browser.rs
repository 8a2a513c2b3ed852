//! Users in a browser: a small page, and a WebSocket that carries the same lines as a terminal's.

use std::rc::Rc;

use tidewheel::http::{self, Request, Response};
use tidewheel::websocket::{self, Message, WebSocket};

use crate::session::{Outlet, Service, Session};
use crate::text::MAX_LINE_BYTES;

pub fn server(service: &Rc<Service>) -> http::Server {
    let service = Rc::clone(service);
    http::create_server(move |req, res| {
        let (kind, body) = match req.path() {
            "/socket" => return connect(&service, &req, &res),
            "/" => ("text/html", include_str!("../page/index.html")),
            "/chat.js" => ("text/javascript", include_str!("../page/chat.js")),
            "/chat.css" => ("text/css", include_str!("../page/chat.css")),
            _ => return res.status(404).end("Not found.\n"),
        };
        // A second line of defence: even markup that reached the page could run nothing.
        res.header("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'");
        res.header("Content-Type", format!("{kind}; charset=utf-8")).end(body);
    })
}

fn connect(service: &Rc<Service>, req: &Request, res: &Response) {
    // This refuses pages on other sites, which could otherwise join a chat on a private network.
    let Ok(socket) = websocket::accept(req, res) else { return };
    socket.set_max_message(MAX_LINE_BYTES);
    let session = Session::start(service, socket);
    let ending = Rc::clone(&session);
    socket.on_message(move |message| match message {
        Message::Text(line) => session.hear(line),
        Message::Binary(_) => session.dismiss("* Only text, please."),
    });
    socket.on_close(move |_| ending.end());
}

impl Outlet for WebSocket {
    fn show(&self, line: &str) {
        self.send(line);
    }

    fn set_paused(&self, paused: bool) {
        if paused { self.pause() } else { self.resume() }
    }

    fn close(&self) {
        WebSocket::close(self, 1000, "");
    }

    fn needs_own_lines(&self) -> bool {
        true
    }
}
