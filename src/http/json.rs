//! JSON bodies, in and out, for the server and the client.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(feature = "fetch")]
use super::{ClientRequest, ClientResponse};
use super::{Request, Response};
use crate::Promise;

const MEDIA_TYPE: &str = "application/json";

impl Request {
    /// Collects the body as [`bytes`](Self::bytes) does, and reads it as JSON. If it is not a `T`,
    /// this answers 400 with the place of the fault, and resolves to an error.
    /// *(feature `json`)*
    ///
    /// Any site's page can make a browser post text here, with the user's cookies, but not as
    /// `application/json`. So what another site's page sends under another type gets 415.
    #[track_caller]
    pub fn json<T: DeserializeOwned + 'static>(&self) -> Promise<io::Result<T>> {
        let request = self.clone();
        let json = self.bytes().map(move |body| {
            let refuse = |(status, error): (u16, io::Error)| request.refuse(status, error);
            request.parse_json(&body?).map_err(refuse)
        });
        json.describe_errors()
    }

    /// [`json`](Self::json) for a handler that words its own refusals. It answers nothing, and a bad
    /// body is an [`InvalidData`](io::ErrorKind::InvalidData) error. See also
    /// [`try_bytes_up_to`](Self::try_bytes_up_to).
    /// *(feature `json`)*
    #[track_caller]
    pub fn try_json_up_to<T: DeserializeOwned + 'static>(
        &self,
        max_bytes: usize,
    ) -> Promise<io::Result<T>> {
        let request = self.clone();
        let parse = move |body: io::Result<Vec<u8>>| request.parse_json(&body?).map_err(|it| it.1);
        self.try_bytes_up_to(max_bytes).map(parse).describe_errors()
    }

    fn parse_json<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, (u16, io::Error)> {
        let essence = self.header("Content-Type").and_then(|it| it.split(';').next());
        let is_json = essence.map(|it| it.trim().to_ascii_lowercase());
        let is_json = is_json.is_some_and(|it| it == MEDIA_TYPE || it.ends_with("+json"));
        // Browsers send `Sec-Fetch-Site` only to HTTPS and to localhost.
        let is_own = |origin: &str| {
            self.header("Sec-Fetch-Site") == Some("same-origin")
                || origin
                    .split_once("://")
                    .is_some_and(|(_, host)| Some(host) == self.header("Host"))
        };
        let may_be_forged = self.header("Origin").is_some_and(|origin| !is_own(origin));
        if may_be_forged && !is_json {
            return Err((415, invalid(format!("the Content-Type must be {MEDIA_TYPE}"))));
        }
        parse(body).map_err(|error| (400, error))
    }
}

impl Response {
    /// Ends the response with `value` as JSON, and sets `Content-Type` unless it is set already. A
    /// value that JSON cannot express goes to [`fail`](Self::fail).
    /// *(feature `json`)*
    #[track_caller]
    pub fn json(&self, value: &(impl Serialize + ?Sized)) {
        match serde_json::to_vec(value) {
            Ok(body) => {
                if !self.headers_sent() && self.get_header("Content-Type").is_none() {
                    self.header("Content-Type", MEDIA_TYPE);
                }
                self.end_shared(body);
            }
            Err(error) => self.fail(error),
        }
    }
}

#[cfg(feature = "fetch")]
impl ClientRequest {
    /// [`send`](Self::send) with `value` as JSON. It sets `Content-Type` unless that is set already.
    /// *(feature `json`)*
    #[must_use = "a request is cancelled when its promise is dropped: await it, or call `then`"]
    pub fn send_json(
        &self,
        value: &(impl Serialize + ?Sized),
    ) -> Promise<io::Result<ClientResponse>> {
        match serde_json::to_vec(value) {
            Ok(body) => {
                if !self.has_header("Content-Type") {
                    let _ = self.header("Content-Type", MEDIA_TYPE);
                }
                self.end_shared(body);
            }
            Err(error) => {
                crate::stream::Endpoint::abort(
                    self,
                    io::Error::new(io::ErrorKind::InvalidInput, error),
                );
            }
        }
        self.response()
    }
}

#[cfg(feature = "fetch")]
impl ClientResponse {
    /// Collects the body and reads it as JSON. An error names the place of the fault, and the status
    /// if that was no success.
    /// *(feature `json`)*
    #[track_caller]
    pub fn json<T: DeserializeOwned + 'static>(&self) -> Promise<io::Result<T>> {
        let failed_with = (!self.is_success()).then(|| self.status());
        let explain = move |error| match failed_with {
            Some(status) => crate::error::explain(format_args!("the status was {status}"), error),
            None => error,
        };
        self.bytes().map(move |body| parse(&body?).map_err(explain)).describe_errors()
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    // Windows editors begin a file with a byte-order mark, and people post such files.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(body).map_err(|error| {
        // Keeping track of the path slows parsing down, so only a bad body is read with it.
        let again = &mut serde_json::Deserializer::from_slice(body);
        let path =
            serde_path_to_error::deserialize::<_, T>(again).err().map(|it| it.path().clone());
        let place = path.filter(|path| path.iter().len() > 0).map(|path| format!(" in `{path}`"));
        invalid(format!("invalid JSON{}: {error}", place.unwrap_or_default()))
    })
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
