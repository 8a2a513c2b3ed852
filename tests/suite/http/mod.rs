mod bodies;
mod closing;
#[cfg(all(feature = "compression", feature = "fetch"))]
mod compression;
mod conformance;
mod crowds;
mod failures;
#[cfg(feature = "files")]
mod files;
mod hooks;
#[cfg(feature = "json")]
mod json;
mod limits;
mod parser;
mod requests;
mod responses;
mod upgrades;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use tidewheel::http::{self, Request, Response, Server};

use crate::support::{Peer, TestLoop};

pub const GET: &str = "GET / HTTP/1.1\r\nHost: test\r\n\r\n";

pub fn post_head(length: usize, more_fields: &str) -> String {
    format!("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n{more_fields}\r\n")
}

pub fn serve(handler: impl FnMut(Request, Response) + 'static) -> Server {
    http::create_server(handler).listen("127.0.0.1:0").unwrap()
}

pub fn hello(_: Request, res: Response) {
    res.header("Content-Type", "text/plain").end("hello");
}

pub fn echo(req: Request, res: Response) {
    req.pipe(res);
}

/// A client of a new server.
pub fn client_of(
    event_loop: &TestLoop,
    handler: impl FnMut(Request, Response) + 'static,
) -> Peer<'_> {
    Peer::connect(event_loop, serve(handler).local_addr())
}

/// A server whose requests the test answers itself.
pub struct Manual<'a> {
    event_loop: &'a TestLoop,
    pub server: Server,
    arrived: Rc<RefCell<VecDeque<(Request, Response)>>>,
}

impl<'a> Manual<'a> {
    pub fn new(event_loop: &'a TestLoop) -> Self {
        let arrived = Rc::new(RefCell::new(VecDeque::new()));
        let queue = Rc::clone(&arrived);
        Self {
            event_loop,
            server: serve(move |req, res| queue.borrow_mut().push_back((req, res))),
            arrived,
        }
    }

    pub fn connect(&self) -> Peer<'a> {
        Peer::connect(self.event_loop, self.server.local_addr())
    }

    /// Sends `request` on a new connection, and waits for it to reach the handler.
    pub fn ask(&self, request: impl AsRef<[u8]>) -> (Peer<'a>, Request, Response) {
        let mut client = self.connect();
        client.send(request);
        let (req, res) = self.next();
        (client, req, res)
    }

    pub fn next(&self) -> (Request, Response) {
        self.event_loop.until(|| self.waiting() > 0);
        self.arrived.borrow_mut().pop_front().unwrap()
    }

    pub fn waiting(&self) -> usize {
        self.arrived.borrow().len()
    }
}
