//! What a call is to send, and how a redirect changes that.

use std::fmt::Display;
use std::io;
use std::rc::Rc;

use bytes::Bytes;
use percent_encoding::{CONTROLS, percent_encode};
use url::Url;

use super::urls::{origin_of, parse_url, take_credentials};
use crate::http::Fields;
use crate::http::h1::RequestWriter;

/// Methods are case-sensitive, but nobody who writes one of these in lower case means another.
const STANDARD_METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS", "TRACE", "CONNECT"];

/// Fields that describe a body, and go when a redirect drops it.
const BODY_FIELDS: [&str; 7] = [
    "Content-Length",
    "Transfer-Encoding",
    "Content-Type",
    "Content-Encoding",
    "Content-Language",
    "Content-Location",
    "Expect",
];

/// Fields that were meant for one origin alone.
const PRIVATE_FIELDS: [&str; 4] = ["Authorization", "Proxy-Authorization", "Cookie", "Host"];

pub(super) struct Plan {
    pub method: String,
    /// It holds no credentials, so it is safe to show.
    pub url: Rc<Url>,
    pub writer: RequestWriter,
    /// The body, if it was given whole and so can be sent again.
    pub whole_body: Option<Bytes>,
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
        let mut writer = RequestWriter::default();
        let url = move_credentials(parse_url(url, None)?, &mut writer)?;
        let method = standard.unwrap_or(method).to_owned();
        Ok(Self { method, url, writer, whole_body: None, redirects: 0 })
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
            BODY_FIELDS.iter().for_each(|name| self.writer.remove_field(name));
        } else if self.whole_body.is_none() {
            return Err(refuse(&"a streamed body cannot be sent again"));
        }
        if next.origin() != self.url.origin() {
            PRIVATE_FIELDS.iter().for_each(|name| self.writer.remove_field(name));
        }
        self.url = move_credentials(next, &mut self.writer)?;
        self.redirects += 1;
        Ok(())
    }
}

/// Moves a name and a password out of `url` and into the `Authorization` field.
fn move_credentials(mut url: Url, writer: &mut RequestWriter) -> io::Result<Rc<Url>> {
    if let Some(credentials) = take_credentials(&mut url) {
        writer.set_field("Authorization", credentials.as_bytes()).map_err(io::Error::other)?;
    }
    Ok(Rc::new(url))
}
