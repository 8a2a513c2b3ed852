//! A reverse proxy that streams both ways. If either side fails or leaves, the other is torn down.
//!
//!     cargo run --release --features fetch --example proxy [ADDRESS [UPSTREAM]]
//!
//! The upstream is `http://127.0.0.1:8001` by default. Start the `echo` example there, and try
//! `head -c 1G /dev/zero | curl -sT - localhost:8000 | wc -c`.

mod support;

use std::io;

use tidewheel::http::{self, Client, ClientOptions, Fields, Proxy, Request, Response};

/// These describe one connection, and so end at the proxy (RFC 9110, 7.6.1). `Expect` is answered here.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// The fields to pass on: neither the usual hop-by-hop ones, nor any that `Connection` names.
fn end_to_end(fields: &Fields) -> impl Iterator<Item = (&str, &[u8])> {
    let named: Vec<_> =
        fields.get_all("connection").flat_map(|list| list.split(',')).map(str::trim).collect();
    fields.iter_raw().filter(move |(name, _)| {
        !HOP_BY_HOP.iter().chain(&named).any(|hop| hop.eq_ignore_ascii_case(name))
    })
}

fn forward(client: &Client, upstream: &str, req: Request, res: Response) {
    // Anything else after the upstream's name could change which host that names.
    if !req.path().starts_with('/') {
        return res.status(400).end("Only paths are proxied.\n");
    }
    let separator = if req.query().is_some() { "?" } else { "" };
    let outgoing = client.request(
        req.method(),
        [upstream, req.path(), separator, req.query().unwrap_or_default()].concat(),
    );
    // The client's own claim about who it is cannot be trusted, and the upstream has its own name.
    let is_replaced = |name: &str| {
        name.eq_ignore_ascii_case("host") || name.eq_ignore_ascii_case("x-forwarded-for")
    };
    for (name, value) in end_to_end(req.fields()).filter(|(name, _)| !is_replaced(name)) {
        outgoing.header(name, value);
    }
    if let Some(peer) = req.peer_addr() {
        outgoing.header("X-Forwarded-For", peer.ip().to_string());
    }
    if req.has_body() {
        req.pipe(&outgoing);
    } else {
        outgoing.end("");
    }

    let response = outgoing.response();
    res.on_abort(move || outgoing.cancel());
    response.then(move |response| match response {
        Ok(response) => {
            res.status(response.status());
            for (name, value) in end_to_end(response.fields()) {
                res.header(name, value);
            }
            if response.header("content-length").is_none() {
                res.flush_headers(); // It may be an event stream whose first event is far off.
            }
            response.pipe(res);
        }
        Err(_) if res.is_finished() => {} // The client has left.
        Err(error) => {
            log::warn!("{error}");
            res.status(if error.kind() == io::ErrorKind::TimedOut { 504 } else { 502 })
                .end("The upstream failed.\n");
        }
    });
}

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let upstream =
            std::env::args().nth(2).unwrap_or_else(|| "http://127.0.0.1:8001".to_owned());
        // With a path of its own, a client's `..` could climb out of it.
        let host = upstream.strip_prefix("http://").or(upstream.strip_prefix("https://"));
        if host.is_none_or(|host| host.trim_end_matches('/').contains(['/', '?', '#'])) {
            return Err(io::Error::other(format!(
                "the upstream must be like http://HOST:PORT, and {upstream:?} is not"
            )));
        }
        // Redirects and compression are the real client's business, and the upstream is reached directly.
        let client = Client::new(ClientOptions {
            max_redirects: 0,
            decompress: false,
            proxy: Proxy::none(),
            ..Default::default()
        });
        let server = http::create_server(move |req, res| {
            forward(&client, upstream.trim_end_matches('/'), req, res)
        });
        Ok(server.listen(address)?.local_addr())
    })
}
