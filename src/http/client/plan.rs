//! What a call is to send, and how a redirect changes that.

use std::fmt::Display;
use std::io;
use std::rc::Rc;

use bytes::Bytes;
use percent_encoding::{CONTROLS, percent_encode};
use url::Url;

use super::codings::ACCEPT_ENCODING;
use super::route::Route;
use super::urls::{origin_of, parse_url, take_credentials};
use super::{ClientOptions, USER_AGENT};
use crate::http::Fields;
use crate::http::message::field_list::FieldList;
use crate::http::message::syntax::is_token;
use crate::http::message::{LengthCheck, Misuse};

/// Methods are case-sensitive, but nobody who writes one of these in lower case means another.
const STANDARD_METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS", "TRACE", "CONNECT"];

/// Fields that describe a body, and go when a redirect drops it.
const BODY_FIELDS: [&str; 8] = [
    "Content-Length",
    "Transfer-Encoding",
    "Content-Type",
    "Content-Encoding",
    "Content-Language",
    "Content-Location",
    "Expect",
    "Trailer",
];

/// Fields that were meant for one origin alone.
const PRIVATE_FIELDS: [&str; 4] = ["Authorization", "Proxy-Authorization", "Cookie", "Host"];

/// Fields that frame or route a message. A server that took one from the trailers could be misled.
const NEVER_TRAILERS: [&str; 7] =
    ["Connection", "Content-Length", "Host", "TE", "Trailer", "Transfer-Encoding", "Upgrade"];

pub(super) struct Plan {
    pub method: String,
    /// It holds no credentials, so it is safe to show.
    pub url: Rc<Url>,
    pub fields: FieldList,
    pub trailers: FieldList,
    /// The body, if it was given whole and so can be sent again.
    pub whole_body: Option<Bytes>,
    /// The server has said so, in answer to a try by HTTP/2.
    #[cfg(feature = "http2")]
    pub http1_required: bool,
    length_check: LengthCheck,
    redirects: usize,
}

/// A response that sends the request elsewhere.
pub(super) struct Redirect {
    status: u16,
    location: String,
}

impl Redirect {
    pub fn of(status: u16, fields: &Fields) -> Option<Self> {
        if !matches!(status, 301 | 302 | 303 | 307 | 308) {
            return None;
        }
        let (_, raw) = fields.iter_raw().find(|(name, _)| name.eq_ignore_ascii_case("location"))?;
        // The server gets back the bytes that it sent, whatever character set they are in.
        let location = percent_encode(raw, CONTROLS).to_string();
        (!location.is_empty()).then_some(Self { status, location })
    }
}

impl Plan {
    pub fn new(method: &str, url: &str) -> io::Result<Self> {
        let standard = STANDARD_METHODS.into_iter().find(|it| it.eq_ignore_ascii_case(method));
        let mut fields = FieldList::default();
        Ok(Self {
            method: standard.unwrap_or(method).to_owned(),
            url: move_credentials(parse_url(url, None)?, &mut fields)?,
            fields,
            trailers: FieldList::default(),
            whole_body: None,
            #[cfg(feature = "http2")]
            http1_required: false,
            length_check: LengthCheck::default(),
            redirects: 0,
        })
    }

    /// Adds a field, or replaces it if it can have only one value. White space around the value,
    /// such as the newline of a token that was read from a file, is no part of it.
    pub fn set_field(&mut self, name: &str, value: &[u8]) -> Result<(), Misuse> {
        let value = value.trim_ascii();
        if !name.eq_ignore_ascii_case("cookie") {
            return self.fields.set(name, value);
        }
        // A request may have only one, and its separator is not a comma (RFC 6265, 5.4).
        let cookies = match self.fields.get(name) {
            None | Some([]) => value.to_vec(),
            Some(earlier) => [earlier, b"; ", value].concat(),
        };
        self.fields.remove(name);
        self.fields.set(name, &cookies)
    }

    pub fn set_trailer(&mut self, name: &str, value: &[u8]) -> Result<(), Misuse> {
        if NEVER_TRAILERS.iter().any(|it| it.eq_ignore_ascii_case(name)) {
            return Err(Misuse::Trailer(name.to_owned()));
        }
        self.trailers.set(name, value.trim_ascii())
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.fields.get(name).is_some()
    }

    /// The fields that every request has, less those that the user has set.
    pub fn default_fields(&self, options: &ClientOptions) -> impl Iterator<Item = (&str, &str)> {
        // A part of a compressed stream cannot be unfolded.
        let decodes = options.decompress && !self.has_field("Range");
        let codings = if decodes { ACCEPT_ENCODING } else { "identity" };
        let defaults =
            [("User-Agent", USER_AGENT), ("Accept", "*/*"), ("Accept-Encoding", codings)];
        defaults.into_iter().filter(|(name, _)| !self.has_field(name))
    }

    pub fn prepare_for(&mut self, route: Route<'_>) {
        if let Route::Tunnel(_) = route {
            self.fields.remove("Proxy-Authorization"); // The server would get it.
        }
    }

    /// Checks a piece of the body before it is sent, and with the first one, the head.
    pub fn admit(&mut self, length: usize, first: bool, last: bool) -> Result<(), Misuse> {
        if first {
            is_token(self.method.as_bytes()).then_some(()).ok_or(Misuse::Method)?;
            self.length_check = LengthCheck::new(self.fields.content_length);
        }
        self.length_check.count(length, last)
    }

    /// The length to announce, if there is one. With trailers we add none, or a proxy that passes
    /// the request on by HTTP/1 would have to drop them.
    pub fn body_length(&self) -> Option<u64> {
        let whole =
            self.whole_body.as_ref().filter(|_| !self.fields.wants_chunks && !self.has_trailers());
        self.fields.content_length.or(whole.map(|body| body.len() as u64))
    }

    pub fn has_trailers(&self) -> bool {
        !self.trailers.lines().is_empty() || self.has_field("Trailer")
    }

    /// Some servers refuse a GET that has a length, and some a POST that has none.
    pub fn announces_empty_body(&self) -> bool {
        matches!(&*self.method, "POST" | "PUT" | "PATCH")
    }

    /// What takes a connection over cannot share it.
    #[cfg(feature = "http2")]
    pub fn needs_http1(&self) -> bool {
        self.http1_required || self.method == "CONNECT" || self.has_field("Upgrade")
    }

    /// Whether sending it twice would do no harm (RFC 9110, 9.2.2), and is possible.
    pub fn may_retry(&self) -> bool {
        self.whole_body.is_some()
            && matches!(&*self.method, "GET" | "HEAD" | "OPTIONS" | "TRACE" | "PUT" | "DELETE")
    }

    pub fn follow(&mut self, redirect: &Redirect, max_redirects: usize) -> io::Result<()> {
        let origin = origin_of(&self.url);
        let refuse = |reason: &dyn Display| {
            io::Error::other(format!("cannot follow the redirect from {origin}: {reason}"))
        };
        if self.redirects == max_redirects {
            return Err(refuse(&format_args!("there have been {max_redirects} already")));
        }
        let Redirect { status, location } = redirect;
        let next = parse_url(location, Some(&self.url)).map_err(|error| refuse(&error))?;
        if (*status == 303 && self.method != "HEAD") || (*status < 303 && self.method == "POST") {
            (self.method, self.whole_body) = ("GET".to_owned(), Some(Bytes::new()));
            BODY_FIELDS.iter().for_each(|name| self.fields.remove(name));
            self.trailers.clear();
        } else if self.whole_body.is_none() {
            return Err(refuse(&"a streamed body cannot be sent again"));
        }
        if next.origin() != self.url.origin() {
            for name in PRIVATE_FIELDS {
                self.fields.remove(name);
                self.trailers.remove(name);
            }
        }
        self.url = move_credentials(next, &mut self.fields)?;
        #[cfg(feature = "http2")]
        {
            self.http1_required = false;
        }
        self.redirects += 1;
        Ok(())
    }
}

/// Moves a name and a password out of `url` and into the `Authorization` field.
fn move_credentials(mut url: Url, fields: &mut FieldList) -> io::Result<Rc<Url>> {
    if let Some(credentials) = take_credentials(&mut url) {
        fields.set("Authorization", credentials.as_bytes()).map_err(io::Error::other)?;
    }
    Ok(Rc::new(url))
}
