//! A reverse proxy that streams both ways. If either side fails or leaves, the other is torn down.
//!
//!     cargo run --release --features fetch --example proxy [ADDRESS [UPSTREAM]]
//!
//! The upstream is `http://127.0.0.1:8001` by default. Start the `echo` example there, and try
//! `head -c 1G /dev/zero | curl -sT - localhost:8000 | wc -c`.
//!
//! Each side may speak either version of HTTP. An `https://` upstream chooses its own, and one that is
//! given as `h2c://HOST:PORT` gets HTTP/2 without TLS.
//!
//! No request can be smuggled inside another, because no framing is copied. The server refuses a head
//! that HTTP/1 would read differently, and a body that does not fit its length. The client frames the
//! message afresh, and drops its connection if the body is cut short.

mod support;

use std::io;

use tidewheel::http::{
    self, Client, ClientOptions, ClientResponse, Fields, Http2, Proxy, Request, Response,
};

/// These describe one connection, and so end at the proxy (RFC 9110, 7.6.1). `Expect` is answered here.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// The upstream has its own name, and the client's claim about who it is cannot be trusted.
const REPLACED: [&str; 2] = ["host", "x-forwarded-for"];

/// A server that mixed trailers into the head would let these slip past whoever checks only heads.
const HEAD_ONLY: [&str; 6] =
    ["authorization", "content-length", "cookie", "host", "trailer", "x-forwarded-for"];

/// Those of `fields` to pass on: no usual hop-by-hop one, none that `Connection` names in the message's
/// `head`, and none of `others`.
fn end_to_end<'a>(
    fields: &'a Fields,
    head: &'a Fields,
    others: &'a [&str],
) -> impl Iterator<Item = (&'a str, &'a [u8])> {
    let named = head.get_all("connection").flat_map(|list| list.split(',')).map(str::trim);
    let dropped: Vec<_> = named.chain(HOP_BY_HOP).chain(others.iter().copied()).collect();
    fields
        .iter_raw()
        .filter(move |(name, _)| !dropped.iter().any(|it| it.eq_ignore_ascii_case(name)))
}

fn trailers<'a>(
    trailers: Option<&'a Fields>,
    head: &'a Fields,
) -> impl Iterator<Item = (&'a str, &'a [u8])> {
    trailers.into_iter().flat_map(|trailers| end_to_end(trailers, head, &HEAD_ONLY))
}

/// Passes one request on to `upstream`, and its response back.
pub fn forward(client: &Client, upstream: &str, req: Request, res: Response) {
    // Anything else after the upstream's name could change which host that names.
    if !req.path().starts_with('/') {
        return res.status(400).end("Only paths are proxied.\n");
    }
    let separator = if req.query().is_some() { "?" } else { "" };
    let outgoing = client.request(
        req.method(),
        [upstream, req.path(), separator, req.query().unwrap_or_default()].concat(),
    );
    for (name, value) in end_to_end(req.fields(), req.fields(), &REPLACED) {
        outgoing.header(name, value);
    }
    if let Some(peer) = req.peer_addr() {
        outgoing.header("X-Forwarded-For", peer.ip().to_string());
    }
    // gRPC servers insist on being told that trailers will get through.
    if req.version() == "HTTP/2.0" && req.header("te").is_some() {
        outgoing.header("TE", "trailers");
    }
    if req.has_body() {
        // Listeners run in order, so the trailers are there when the pipe ends the message.
        let (from, to) = (req.clone(), outgoing.clone());
        req.on_end(move || {
            trailers(from.trailers(), from.fields())
                .for_each(|(name, value)| _ = to.trailer(name, value))
        });
        req.pipe(&outgoing).then(drop); // If it fails, so does the response.
    } else {
        outgoing.end("");
    }

    let response = outgoing.response();
    res.on_abort(move || outgoing.cancel());
    response.then(move |response| match response {
        Ok(response) => relay(response, res),
        Err(_) if res.is_finished() => {} // The client has left.
        Err(error) => {
            log::warn!("{error}");
            res.status(if error.kind() == io::ErrorKind::TimedOut { 504 } else { 502 })
                .end("The upstream failed.\n");
        }
    });
}

fn relay(response: ClientResponse, res: Response) {
    // In HTTP/1, only a body without a length can have trailers.
    let unwanted: &[&str] =
        if response.header("trailer").is_some() { &["content-length"] } else { &[] };
    res.status(response.status());
    for (name, value) in end_to_end(response.fields(), response.fields(), unwanted) {
        res.header(name, value);
    }
    let (from, to) = (response.clone(), res.clone());
    response.on_end(move || {
        trailers(from.trailers(), from.fields())
            .for_each(|(name, value)| _ = to.trailer(name, value))
    });
    // Any client can make this fail by leaving, so it is not worth a warning.
    response.pipe(&res).then(|copied| _ = copied.inspect_err(|error| log::debug!("{error}")));
    if response.header("content-length").is_none() {
        // It may be an event stream whose first event is far off. But a head that is the whole
        // response has ended by then, and so goes out in one piece, as gRPC's errors must.
        tidewheel::set_immediate(move || {
            if !res.is_finished() {
                res.flush_headers();
            }
        });
    }
}

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let upstream =
            std::env::args().nth(2).unwrap_or_else(|| "http://127.0.0.1:8001".to_owned());
        let (upstream, http2) = match upstream.strip_prefix("h2c://") {
            Some(rest) => (format!("http://{rest}"), Http2::PriorKnowledge),
            None => (upstream, Http2::Negotiate),
        };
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
            http2,
            ..Default::default()
        });
        let server = http::create_server(move |req, res| {
            forward(&client, upstream.trim_end_matches('/'), req, res)
        });
        Ok(server.listen(address)?.local_addr())
    })
}
