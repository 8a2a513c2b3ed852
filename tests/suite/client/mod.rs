mod bodies;
mod codings;
mod connections;
mod examples;
mod failures;
mod http2;
mod messages;
mod odd_replies;
mod odd_requests;
#[cfg(all(unix, feature = "websocket"))]
mod real_peers;
mod redirects;
mod routes;
mod time_limits;

use std::io;
use std::net::TcpListener;

use tidewheel::Promise;
use tidewheel::http::{self, ClientOptions, ClientResponse, Proxy};

use crate::support::{Peer, TestLoop};

pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// A server whose every byte the test writes itself.
pub struct Scripted<'a> {
    event_loop: &'a TestLoop,
    listener: TcpListener,
    pub url: String,
}

impl<'a> Scripted<'a> {
    pub fn new(event_loop: &'a TestLoop) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { event_loop, url: format!("http://{}", listener.local_addr().unwrap()), listener }
    }

    /// The next connection, and the head of its first request.
    #[track_caller]
    pub fn accept(&self) -> (Peer<'a>, String) {
        let mut peer = Peer::accept(self.event_loop, &self.listener);
        let head = peer.take_through("\r\n\r\n");
        (peer, head)
    }

    #[track_caller]
    pub fn expect_no_connection(&self) {
        self.event_loop.settle();
        self.listener.set_nonblocking(true).unwrap();
        assert_eq!(self.listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }

    /// Fetches from it, and answers with `wire`.
    pub fn exchange(&self, wire: impl AsRef<[u8]>) -> (Peer<'a>, io::Result<ClientResponse>) {
        let (response, (mut peer, _)) = (http::fetch(&self.url), self.accept());
        peer.send(wire);
        (peer, self.event_loop.wait(response))
    }
}

/// The default options, less any proxy that the environment names.
pub fn direct() -> ClientOptions {
    ClientOptions { proxy: Proxy::none(), ..Default::default() }
}

pub fn text_of(response: Promise<io::Result<ClientResponse>>) -> Promise<io::Result<String>> {
    tidewheel::spawn(async { response.await?.text().await })
}

pub fn url_of(server: http::Server) -> String {
    format!("http://{}", server.local_addr().unwrap())
}
