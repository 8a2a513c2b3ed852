//! The fields of one message, and the rules that make it *malformed* (RFC 9113, 8.1.1 to 8.3).
//!
//! HTTP/2 has no first line. What that said comes as *pseudo-fields*, such as `:method`. A field can
//! hold any byte here, so the rules also refuse whatever would mean something else once a proxy has
//! written the message as HTTP/1: a line break, a second length, `Transfer-Encoding`.

use super::hpack::Field;
use crate::http::h1::{Fields, Framing, HeadLimits, Malformed, RequestHead};
use crate::http::message::fields::Span;
use crate::http::message::request_head::{Version, check_expectations};
use crate::http::message::syntax::{decimal, is_host, is_token};

/// Fields that are about one HTTP/1 connection, and so have no place in HTTP/2.
pub(super) const CONNECTION_FIELDS: [&str; 5] =
    ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];

/// The latest block that was decoded. Its memory is used again for the next.
#[derive(Default)]
pub(crate) struct Block {
    fields: Fields,
    /// A client may send each cookie as a field of its own, but a handler expects them in one.
    cookies: Vec<u8>,
    found: Found,
}

#[derive(Default)]
struct Found {
    method: Option<Span>,
    scheme: Option<Span>,
    authority: Option<Span>,
    path: Option<Span>,
    status: Option<Span>,
    host: Option<Span>,
    expect: Option<Span>,
    content_length: Option<u64>,
    has_pseudo_field: bool,
    has_regular_field: bool,
    size: usize,
    is_too_large: bool,
    fault: Option<&'static str>,
}

impl Block {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.fields.clear();
        self.cookies.clear();
        self.found = Found::default();
    }

    /// After a fault or past a limit it keeps nothing more, so a small block cannot unfold in memory.
    #[inline]
    pub(super) fn add(&mut self, field: Field<'_>, limits: HeadLimits) {
        self.found.size = self.found.size.saturating_add(field.size());
        self.found.is_too_large |= self.found.size > limits.max_bytes;
        if !self.found.is_too_large && self.found.fault.is_none() {
            self.found.fault = self.keep(field).err();
            self.found.is_too_large = self.fields.count() > limits.max_fields;
        }
    }

    #[inline]
    fn keep(&mut self, Field { name, value, is_valid }: Field<'_>) -> Result<(), &'static str> {
        let found = &mut self.found;
        if !is_valid {
            return Err("a field has a character that is not allowed");
        }
        if name.starts_with(b":") {
            let slot = match name {
                _ if found.has_regular_field => return Err("a pseudo-field follows a regular one"),
                b":method" => &mut found.method,
                b":scheme" => &mut found.scheme,
                b":authority" => &mut found.authority,
                b":path" => &mut found.path,
                b":status" => &mut found.status,
                _ => return Err("a pseudo-field is unknown"),
            };
            found.has_pseudo_field = true;
            return once(slot, self.fields.store(value));
        }

        found.has_regular_field = true;
        if name == b"cookie" {
            self.cookies.extend_from_slice(if self.cookies.is_empty() { b"" } else { b"; " });
            self.cookies.extend_from_slice(value);
            return Ok(());
        }
        let stored = self.fields.store(value);
        self.fields.push(name, stored);
        match name {
            b"host" => once(&mut found.host, stored),
            b"expect" => once(&mut found.expect, stored),
            b"content-length" => match decimal(value) {
                Some(length) if *found.content_length.get_or_insert(length) == length => Ok(()),
                _ => Err("Content-Length must be one decimal number"),
            },
            b"te" if !value.eq_ignore_ascii_case(b"trailers") => Err("TE may only be `trailers`"),
            _ if CONNECTION_FIELDS.iter().any(|it| name == it.as_bytes()) => {
                Err("a field belongs to an HTTP/1 connection")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn content_length(&self) -> Option<u64> {
        self.found.content_length
    }

    /// One that is too large passes, since it deserves a 431 and not a reset.
    #[inline]
    pub(super) fn check_request(&self) -> Result<(), &'static str> {
        let found = &self.found;
        found.fault.map_or(Ok(()), Err)?;
        let text = |span: Option<Span>| span.map(|span| self.fields.bytes(span));
        let (method, host) = (text(found.method), text(found.authority.or(found.host)));
        let has_valid_target = match (method, text(found.scheme), text(found.path)) {
            _ if found.is_too_large => return Ok(()),
            (Some(b"CONNECT"), scheme, path) => {
                scheme.or(path).is_none()
                    && text(found.authority).is_some_and(|it| it.contains(&b':'))
            }
            (Some(method), Some(scheme), Some(path)) => {
                let is_path = path.starts_with(b"/") && !path.iter().any(u8::is_ascii_whitespace);
                is_token(method)
                    && is_token(scheme)
                    && ((is_path && (path.is_ascii() || str::from_utf8(path).is_ok()))
                        || (method == b"OPTIONS" && path == b"*"))
            }
            _ => false,
        };
        let agrees = |host: &[u8]| text(found.host).is_none_or(|it| it.eq_ignore_ascii_case(host));
        if !has_valid_target || found.status.is_some() {
            Err("the pseudo-fields do not make a valid request")
        } else if !host.is_some_and(|host| !host.is_empty() && is_host(host) && agrees(host)) {
            Err("a request needs one valid authority")
        } else {
            Ok(())
        }
    }

    /// Returns the status.
    pub(super) fn check_response(&self) -> Result<u16, &'static str> {
        let found = &self.found;
        self.check_size_and_fields()?;
        let is_request = found.method.or(found.scheme).or(found.authority).or(found.path).is_some();
        let digits = found.status.map(|span| self.fields.bytes(span)).filter(|it| it.len() == 3);
        match digits.and_then(decimal) {
            Some(status @ (100 | 102..)) if !is_request => Ok(status as u16),
            _ => Err("the pseudo-fields do not make a valid response"),
        }
    }

    pub(super) fn check_trailers(&self) -> Result<(), &'static str> {
        self.check_size_and_fields()?;
        if self.found.has_pseudo_field { Err("trailers have a pseudo-field") } else { Ok(()) }
    }

    fn check_size_and_fields(&self) -> Result<(), &'static str> {
        let too_large = self.found.is_too_large.then_some("the fields are too large");
        self.found.fault.or(too_large).map_or(Ok(()), Err)
    }

    /// Moves a request that has passed its check into `head`, and takes the old head's memory in return.
    #[inline]
    pub fn fill_request(
        &mut self,
        head: &mut RequestHead,
        has_ended: bool,
    ) -> Result<(), Malformed> {
        self.join_cookies();
        let found = &self.found;
        if let (Some(authority), None) = (found.authority, found.host) {
            self.fields.push(b"host", authority);
        }
        std::mem::swap(&mut head.fields, &mut self.fields);
        head.version = Version::Http2;
        head.method = found.method.unwrap_or_default();
        head.target = found.path.or(found.authority).unwrap_or_default();
        let method = head.fields.bytes(head.method);
        (head.is_head, head.is_connect) = (method == b"HEAD", method == b"CONNECT");
        (head.keep_alive, head.asks_upgrade, head.expects_continue) = (true, false, false);
        head.framing = match found.content_length {
            _ if has_ended => Framing::Length(0),
            Some(length) => Framing::Length(length),
            None => Framing::Chunked,
        };
        if found.is_too_large {
            return Err(Malformed::HeadTooLarge);
        }
        if let Some(expect) = found.expect {
            head.expects_continue = check_expectations(head.fields.bytes(expect))? && !has_ended;
        }
        Ok(())
    }

    /// The regular fields of a response or of trailers.
    pub fn take_fields(&mut self) -> Fields {
        self.join_cookies();
        std::mem::take(&mut self.fields)
    }

    #[inline]
    fn join_cookies(&mut self) {
        if !self.cookies.is_empty() {
            let value = self.fields.store(&self.cookies);
            self.fields.push(b"cookie", value);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.fields.heap_bytes() + self.cookies.capacity()
    }
}

#[inline]
fn once(slot: &mut Option<Span>, value: Span) -> Result<(), &'static str> {
    slot.replace(value).map_or(Ok(()), |_| Err("a field that must be unique is repeated"))
}
