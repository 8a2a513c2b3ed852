//! The client over HTTP/2, against our own server and against one that is written out frame by frame.

mod connections;
mod frames;
mod messages;
mod proxy;
mod refusals;
mod streams;
pub mod stress;

use std::io;

use tidewheel::Promise;
use tidewheel::http::{Client, ClientOptions, Http2};

use super::{Scripted, direct, text_of};
use crate::support::TestLoop;
use frames::Frames;

pub fn prior_knowledge() -> ClientOptions {
    ClientOptions { http2: Http2::PriorKnowledge, ..direct() }
}

/// A client, and a server whose every frame the test writes itself.
struct Bed<'a> {
    event_loop: &'a TestLoop,
    server: Scripted<'a>,
    client: Client,
}

impl<'a> Bed<'a> {
    fn new(event_loop: &'a TestLoop) -> Self {
        Self {
            event_loop,
            server: Scripted::new(event_loop),
            client: Client::new(prior_knowledge()),
        }
    }

    fn request(&self, method: &str, path: &str) -> tidewheel::http::ClientRequest {
        self.client.request(method, format!("{}{path}", self.server.url))
    }

    fn get(&self, path: &str) -> Promise<io::Result<String>> {
        text_of(self.request("GET", path).send(""))
    }

    fn post(&self, path: &str) -> Promise<io::Result<String>> {
        text_of(self.request("POST", path).send("body"))
    }

    /// The next connection, which is told that it may have `max_streams`.
    #[track_caller]
    fn accept(&self, max_streams: u32) -> Frames<'a> {
        let (mut peer, start) = self.server.accept();
        assert_eq!(
            (start + &peer.take_through("\r\n\r\n")).as_bytes(),
            tidewheel::http::h2::PREFACE
        );
        let mut frames = Frames::over(self.event_loop, peer);
        frames.allow(max_streams);
        frames
    }

    /// A connection that has answered stream 1.
    fn used_connection(&self, max_streams: u32) -> Frames<'a> {
        let (text, mut peer) = (self.get("/"), self.accept(max_streams));
        peer.expect_request(1, "/").answer(1, "first");
        self.expect_text(text, "first");
        peer
    }

    #[track_caller]
    fn expect_text(&self, text: Promise<io::Result<String>>, expected: &str) {
        assert_eq!(self.event_loop.wait(text).unwrap(), expected);
    }

    #[track_caller]
    fn expect_error<T: std::fmt::Debug + 'static>(
        &self,
        outcome: Promise<io::Result<T>>,
        cause: &str,
    ) {
        let error = self.event_loop.wait(outcome).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
