//! Users on `nc` or `telnet`: a pipeline of lines.

use std::io;
use std::rc::Rc;

use tidewheel::net;
use tidewheel::pipeline::{self, Channel, Handler, Lines, Utf8};

use crate::session::{Outlet, Service, Session};
use crate::text::MAX_LINE_BYTES;

pub fn server(service: &Rc<Service>) -> net::Server {
    let service = Rc::clone(service);
    pipeline::create_server(move || {
        pipeline::from_bytes(Lines::up_to(MAX_LINE_BYTES))
            .handle(Terminal { service: Rc::clone(&service), session: None })
            .encode(Utf8)
            .to_bytes(Lines::crlf())
    })
}

struct Terminal {
    service: Rc<Service>,
    session: Option<Rc<Session>>,
}

impl Handler<Vec<u8>> for Terminal {
    type Out = String;

    fn active(&mut self, channel: Channel<String>) {
        self.session = Some(Session::start(&self.service, channel));
    }

    /// A terminal in another encoding is no reason to hang up.
    fn message(&mut self, _: Channel<String>, line: Vec<u8>) {
        self.session.as_ref().inspect(|session| session.hear(&String::from_utf8_lossy(&line)));
    }

    fn error(&mut self, _: Channel<String>, error: &io::Error) {
        self.session.take().inspect(|session| session.dismiss(&format!("* Closing: {error}.")));
    }

    fn inactive(&mut self, _: Channel<String>) {
        self.session.take().inspect(|session| session.end());
    }
}

impl Outlet for Channel<String> {
    fn show(&self, line: &str) {
        self.write(line.to_owned());
    }

    fn set_paused(&self, paused: bool) {
        if paused { self.pause() } else { self.resume() }
    }

    fn close(&self) {
        Channel::close(self);
    }

    fn needs_own_lines(&self) -> bool {
        false
    }
}
