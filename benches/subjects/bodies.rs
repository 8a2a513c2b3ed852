//! Sends and takes bodies of any size. Usage: bodies ADDRESS [IDENTITY.pem]
//!
//! | Path | The reply |
//! |---|---|
//! | `/whole/N`, `/chunks/N` | N bytes, at once or in small chunks |
//! | `/copy/N` | N bytes that the server must hold for this client alone |
//! | `/count`, `/collect` | The length of the request's body, streamed or held whole |
//! | `/store` | Begins when the body has been collected, and ends after a slow pool job |
//! | `/fields` | Forty fields, and the number of such fields in the request |
//!
//! The variable `MAX_CONNECTIONS` sets a cap.

#[path = "shared/bodies.rs"]
mod bodies;
#[path = "../../examples/support/mod.rs"]
mod support;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tidewheel::http::{self, Request, Response};
use tidewheel::{BlockingPool, tls};

fn send_in_chunks(res: &Response, body: &'static [u8]) {
    let mut pieces = body.chunks(bodies::PIECE);
    let mut fill = move |res: &Response| {
        if pieces.all(|piece| res.write(piece)) {
            res.end("");
        }
    };
    fill(res);
    if !res.is_finished() {
        res.on_drain(fill);
    }
}

fn count(req: &Request, res: Response) {
    let total = Rc::new(Cell::new(0));
    let so_far = Rc::clone(&total);
    req.on_data(move |piece| so_far.set(so_far.get() + piece.len()));
    req.on_end(move || res.end(total.get().to_string()));
}

/// As a handler does that writes uploads to a disk which is slower than the network.
fn store(req: &Request, res: Response, disk: BlockingPool) {
    req.bytes().then(move |body| {
        let Ok(body) = body else { return };
        res.write("storing\n");
        let stored = disk.try_spawn(move || {
            std::thread::sleep(Duration::from_millis(3));
            Ok(body.len())
        });
        stored.then(move |length| res.end(format!("{length:?}")));
    });
}

fn main() -> std::process::ExitCode {
    let content: &'static [u8] = bodies::pattern(bodies::LARGEST).leak();
    let first = move |length: &str| &content[..length.parse().expect("a length")];
    let (fields, disk) = (bodies::many_fields(), BlockingPool::new("disk", 1));

    support::serve("127.0.0.1:8000", |address| {
        let server = http::create_server(move |req, res| {
            match req.path().rsplit_once('/').unwrap_or_default() {
                ("/whole", length) => res.end_shared(first(length)),
                ("/copy", length) => res.end(first(length)),
                ("/chunks", length) => send_in_chunks(&res, first(length)),
                ("", "count") => count(&req, res),
                ("", "collect") => req.bytes().then(move |body| {
                    if let Ok(body) = body {
                        res.end(body.len().to_string());
                    }
                }),
                ("", "store") => store(&req, res, disk.clone()),
                ("", "fields") => {
                    for (name, value) in &fields {
                        res.header(name, value);
                    }
                    let seen = req.headers().filter(|(name, _)| name.starts_with("x-")).count();
                    res.end(seen.to_string());
                }
                _ => res.status(404).end(""),
            }
        });
        if let Ok(cap) = std::env::var("MAX_CONNECTIONS") {
            server.set_max_connections(cap.parse().expect("MAX_CONNECTIONS is a number"));
        }
        let server = match std::env::args().nth(2) {
            Some(pem) => {
                let identity = tls::Identity::from_pem_files(&pem, &pem)?;
                server.listen_tls(address, &tls::ServerConfig::new(identity))?
            }
            None => server.listen(address)?,
        };
        Ok(server.local_addr())
    })
}
