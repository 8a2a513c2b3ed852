//! A request's head, whichever version has carried it.

use std::fmt;

use super::fields::{Fields, Span};
use super::syntax::{is_host, list};
use crate::http::h1::{Framing, Malformed};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Version {
    Http10,
    #[default]
    Http11,
    #[cfg(feature = "http2")]
    Http2,
}

impl Version {
    pub fn name(self) -> &'static str {
        match self {
            Self::Http10 => "HTTP/1.0",
            Self::Http11 => "HTTP/1.1",
            #[cfg(feature = "http2")]
            Self::Http2 => "HTTP/2.0",
        }
    }
}

/// A request line and its header fields. Fill it with [`HeadReader`](crate::http::h1::HeadReader); filling
/// it again reuses its memory.
#[derive(Clone, Default)]
pub struct RequestHead {
    pub(crate) fields: Fields,
    pub(crate) method: Span,
    pub(crate) target: Span,
    pub(crate) framing: Framing,
    pub(crate) version: Version,
    pub(crate) keep_alive: bool,
    pub(crate) expects_continue: bool,
    pub(crate) asks_upgrade: bool,
    pub(crate) is_head: bool,
    pub(crate) is_connect: bool,
}

impl RequestHead {
    /// The method, such as `GET`. Any token is one.
    pub fn method(&self) -> &str {
        self.fields.text(self.method)
    }

    /// The target as it was sent, such as `/search?q=tide`.
    pub fn target(&self) -> &str {
        self.fields.text(self.target)
    }

    /// The target's path, still percent-encoded. Of a whole URL, too, it is only the path.
    pub fn path(&self) -> &str {
        let before_query = self.target().split(['?', '#']).next().unwrap_or_default();
        match before_query.split_once("://").filter(|_| !before_query.starts_with('/')) {
            Some((_scheme, rest)) => rest.find('/').map_or("/", |start| &rest[start..]),
            None => before_query,
        }
    }

    /// What follows the `?` in the target, still encoded.
    pub fn query(&self) -> Option<&str> {
        Some(self.target().split('#').next()?.split_once('?')?.1)
    }

    /// The header fields.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// How the body is delimited.
    pub fn framing(&self) -> Framing {
        self.framing
    }

    /// Whether the version is 1.0 and not 1.1.
    pub fn is_http_1_0(&self) -> bool {
        self.version == Version::Http10
    }

    pub(crate) fn version_name(&self) -> &'static str {
        self.version.name()
    }

    /// Whether another request may follow on this connection.
    pub fn keep_alive(&self) -> bool {
        self.keep_alive
    }

    /// Whether the client has promised to send nothing after this head.
    pub(crate) fn is_last_word(&self) -> bool {
        let was_parsed = !self.method().is_empty();
        was_parsed
            && !self.keep_alive
            && !self.is_connect
            && !self.asks_upgrade
            && self.framing == Framing::Length(0)
    }

    /// Whether the client waits for `100 Continue` before it sends the body.
    pub fn expects_continue(&self) -> bool {
        self.expects_continue
    }

    /// The protocols that the client offers to switch to, if it asks to.
    pub fn upgrade(&self) -> Option<&str> {
        self.fields.get("upgrade").filter(|_| self.asks_upgrade)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.fields.heap_bytes()
    }
}

/// The four forms of RFC 9112, 3.2. So a handler can rely on a path's starting with a slash.
#[inline]
pub(crate) fn check_target(method: &str, target: &str) -> Result<(), Malformed> {
    let is_scheme =
        |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphabetic());
    let valid = match method {
        "CONNECT" => target.contains(':') && is_host(target.as_bytes()),
        _ if target.starts_with('/') => true,
        "OPTIONS" if target == "*" => true,
        _ => target.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)),
    };
    if valid { Ok(()) } else { Err(Malformed::Syntax("request target")) }
}

/// Reads the value of an `Expect` field. Returns whether it asks for `100 Continue`.
pub(crate) fn check_expectations(value: &[u8]) -> Result<bool, Malformed> {
    match list(value).all(|expectation| expectation.eq_ignore_ascii_case(b"100-continue")) {
        true => Ok(list(value).next().is_some()),
        false => Err(Malformed::UnknownExpectation),
    }
}

impl fmt::Debug for RequestHead {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {:?}", self.method(), self.target(), self.fields)
    }
}
