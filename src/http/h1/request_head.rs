//! A request's head: what it says, and the rules that its syntax alone does not enforce.

use std::fmt;

use super::body::FramingFields;
use super::fields::{Span, with_field_room};
use super::syntax::{is_host, is_named, list};
use super::{Fields, Framing, Malformed};

/// A request line and its header fields. Fill it with [`HeadReader`](super::HeadReader); filling
/// it again reuses its memory.
#[derive(Clone, Default)]
pub struct RequestHead {
    fields: Fields,
    method: Span,
    target: Span,
    framing: Framing,
    http_1_0: bool,
    keep_alive: bool,
    expects_continue: bool,
    asks_upgrade: bool,
    pub(super) is_head: bool,
    pub(super) is_connect: bool,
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
        self.http_1_0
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

    #[inline]
    pub(super) fn parse(
        &mut self,
        block: &[u8],
        max_fields: usize,
    ) -> Result<Option<usize>, Malformed> {
        with_field_room(max_fields, |room| {
            let mut request = httparse::Request::new(&mut []);
            let httparse::Status::Complete(length) =
                request.parse_with_uninit_headers(block, room)?
            else {
                return Ok(None);
            };
            let (method, target) =
                (request.method.unwrap_or_default(), request.path.unwrap_or_default());
            check_target(method, target)?;
            self.http_1_0 = request.version == Some(0);
            self.interpret(request.headers)?;
            // What follows a CONNECT is the tunnel's, whatever the answer.
            (self.is_connect, self.is_head) = (method == "CONNECT", method == "HEAD");
            self.keep_alive &= !self.is_connect;
            // httparse gives the common methods as constants, which lie outside the block.
            self.method = Span::of(&block[..method.len()], block);
            self.target = Span::of(target.as_bytes(), block);
            self.fields.fill(&block[..length], request.headers);
            Ok(Some(length))
        })
    }

    #[inline]
    fn interpret(&mut self, fields: &[httparse::Header<'_>]) -> Result<(), Malformed> {
        let mut framing = FramingFields::default();
        let (mut has_host, mut expects_continue) = (false, false);
        for field in fields {
            if is_named(field.name, b"host") {
                if std::mem::replace(&mut has_host, true) || !is_host(field.value) {
                    return Err(Malformed::Host);
                }
            } else if is_named(field.name, b"expect") {
                for expectation in list(field.value) {
                    if !expectation.eq_ignore_ascii_case(b"100-continue") {
                        return Err(Malformed::UnknownExpectation);
                    }
                    expects_continue = true;
                }
            } else if FramingFields::cares_for(field.name) {
                framing.note(field)?;
            }
        }
        if !has_host && !self.http_1_0 {
            return Err(Malformed::Host);
        }
        self.framing = framing.framing(self.http_1_0)?.unwrap_or(Framing::Length(0));
        self.keep_alive = framing.keep_alive(self.http_1_0);
        // An HTTP/1.0 client knows nothing of 1xx responses.
        self.expects_continue =
            expects_continue && !self.http_1_0 && self.framing != Framing::Length(0);
        self.asks_upgrade = framing.upgrade && !self.http_1_0;
        Ok(())
    }
}

/// The four forms of RFC 9112, 3.2. So a handler can rely on a path's starting with a slash.
#[inline]
fn check_target(method: &str, target: &str) -> Result<(), Malformed> {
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

impl fmt::Debug for RequestHead {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {:?}", self.method(), self.target(), self.fields)
    }
}
