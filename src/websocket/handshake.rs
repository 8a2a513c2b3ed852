//! The HTTP exchange that opens a WebSocket (RFC 6455, 4).

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::Role;
use url::Url;

use super::WebSocket;
use super::session::Session;
use crate::Promise;
use crate::http::{Client, ClientResponse, Request, Response};
use crate::net::Socket;

/// Turns a request into a WebSocket. Fields already set on `res`, such as the chosen
/// `Sec-WebSocket-Protocol`, go out with the answer.
///
/// A browser lets any page open a WebSocket to any server, with the user's cookies. So a page from
/// another origin than the request's `Host` is refused, unless [`accept_if`] allows it.
///
/// # Errors
///
/// If the request is no WebSocket handshake, or is refused. It has then been answered, with 400, 403 or 426.
#[track_caller]
pub fn accept(req: &Request, res: &Response) -> io::Result<WebSocket> {
    accept_if(req, res, |_| false)
}

/// [`accept`] that also takes pages from the other origins, such as `https://app.example.com`, for
/// which `allows_origin` returns true.
#[track_caller]
pub fn accept_if(
    req: &Request,
    res: &Response,
    allows_origin: impl FnOnce(&str) -> bool,
) -> io::Result<WebSocket> {
    let asks = req.upgrade().is_some_and(|offers| {
        offers.split(',').any(|offer| offer.trim().eq_ignore_ascii_case("websocket"))
    });
    // Sixteen bytes, in base 64.
    let key = req.header("Sec-WebSocket-Key").filter(|key| key.len() == 24 && key.ends_with("=="));
    let (status, fault) = match key {
        _ if !asks || req.method() != "GET" => (426, "this is for WebSocket clients only"),
        _ if req.header("Sec-WebSocket-Version") != Some("13") => {
            (426, "the WebSocket version must be 13")
        }
        None => (400, "Sec-WebSocket-Key is missing or invalid"),
        _ if req
            .header("Origin")
            .is_some_and(|origin| !is_own(origin, req) && !allows_origin(origin)) =>
        {
            (
                403,
                "the page's Origin is not this Host: the server must allow it with `websocket::accept_if`, or its proxy must pass Host on",
            )
        }
        Some(key) => {
            let socket = res
                .header("Sec-WebSocket-Accept", derive_accept_key(key.as_bytes()))
                .upgrade("websocket")?;
            return Ok(Session::attach(socket, Role::Server, None));
        }
    };
    res.status(status).header("Upgrade", "websocket").header("Sec-WebSocket-Version", "13");
    res.header("Content-Type", "text/plain").end(format!("{fault}\n"));
    Err(io::Error::new(io::ErrorKind::InvalidData, fault))
}

/// Whether `origin` has the request's own host and port. Behind a proxy that does the TLS we cannot
/// know our scheme, so the origin's decides which port a `Host` without one means.
fn is_own(origin: &str, req: &Request) -> bool {
    let Ok(origin) = Url::parse(origin) else { return false };
    let own = req.header("Host").map(|host| Url::parse(&format!("{}://{host}", origin.scheme())));
    own.is_some_and(|own| own.is_ok_and(|own| own.origin() == origin.origin()))
}

/// Connects to a `ws://` or `wss://` URL. Dropping the promise unobserved cancels it.
#[must_use = "the connection is cancelled when dropped: await it, or call `then`"]
#[track_caller]
pub fn connect(url: impl AsRef<str>) -> Promise<io::Result<WebSocket>> {
    connect_with(&Client::shared(), url, &[])
}

/// [`connect`] with a client's options, such as whom it trusts, and with more header fields.
#[must_use = "the connection is cancelled when dropped: await it, or call `then`"]
#[track_caller]
pub fn connect_with(
    client: &Client,
    url: impl AsRef<str>,
    fields: &[(&str, &str)],
) -> Promise<io::Result<WebSocket>> {
    let url = url.as_ref().trim();
    let request = match url.split_at_checked(2) {
        Some((start, rest)) if start.eq_ignore_ascii_case("ws") => {
            client.request("GET", format!("http{rest}"))
        }
        _ => client.request("GET", url),
    };
    let key = STANDARD.encode([(); 2].map(|()| crate::extend::random().to_ne_bytes()).concat());
    request
        .header("Upgrade", "websocket")
        .header("Sec-WebSocket-Version", "13")
        .header("Sec-WebSocket-Key", &key);
    let mut offered = Vec::new();
    for (name, value) in fields {
        request.header(name, value);
        if name.eq_ignore_ascii_case("Sec-WebSocket-Protocol") {
            offered.extend(value.split(',').map(|protocol| protocol.trim().to_owned()));
        }
    }
    let opened = Rc::new(Cell::new(None));
    let unclaimed = Rc::clone(&opened);
    let open = move |response: io::Result<ClientResponse>| {
        check_answer(&response?, &key, &offered).inspect(|peer| opened.set(Some(peer.socket())))
    };
    request.send([]).map(open).cancel_on_drop(move || _ = unclaimed.get().inspect(Socket::destroy))
}

fn check_answer(response: &ClientResponse, key: &str, offered: &[String]) -> io::Result<WebSocket> {
    let protocol = response.header("Sec-WebSocket-Protocol").map(str::to_owned);
    let fault = if response.status() != 101 {
        format!("it answered {}", response.status())
    } else if response.header("Sec-WebSocket-Accept") != Some(&derive_accept_key(key.as_bytes())) {
        "its Sec-WebSocket-Accept is wrong".to_owned()
    } else if response.header("Sec-WebSocket-Extensions").is_some()
        || protocol.as_ref().is_some_and(|chosen| !offered.contains(chosen))
    {
        "it chose a subprotocol or an extension that was not offered".to_owned()
    } else if let Some(socket) = response
        .header("Upgrade")
        .filter(|name| name.eq_ignore_ascii_case("websocket"))
        .and_then(|_| response.take_socket())
    {
        return Ok(Session::attach(socket, Role::Client, protocol));
    } else {
        "it switched to another protocol".to_owned()
    };
    // The query is left out: it often holds a token.
    let place = response.url().split('?').next().unwrap_or_default();
    Err(io::Error::new(
        io::ErrorKind::InvalidData,
        format!("cannot open a WebSocket to {place}: {fault}"),
    ))
}
