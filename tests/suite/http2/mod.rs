//! The HTTP/2 server, against a client that is written out frame by frame.

mod client;
mod closing;
mod conformance;
mod floods;
mod flow;
mod frames;
mod handlers;
mod memory;
mod negotiation;
mod parsers;
mod random_frames;
#[cfg(all(unix, feature = "self-signed", feature = "websocket"))]
mod real_peers;
mod time_limits;

use client::Client;
use tidewheel::http::{Request, Response, Server};

use crate::http::{Manual, serve};
use crate::support::{TestLoop, pattern};

/// A server that does what the path says.
fn site() -> Server {
    serve(routes())
}

fn routes() -> impl FnMut(Request, Response) {
    let mut held = Vec::new();
    move |req, res| match req.path() {
        "/echo" => drop(req.pipe(res)),
        "/hold" => held.push((req, res)),
        "/bytes" => res.end_shared(pattern(req.query().unwrap().parse().unwrap())),
        "/length" => {
            req.bytes().then(move |body| _ = body.map(|body| res.end(body.len().to_string())));
        }
        _ => crate::http::hello(req, res),
    }
}

/// A server whose requests the test answers itself, and a client of it.
fn manual(event_loop: &TestLoop) -> (Manual<'_>, Client<'_>) {
    let server = Manual::new(event_loop);
    let client = Client::connect(event_loop, server.server);
    (server, client)
}
