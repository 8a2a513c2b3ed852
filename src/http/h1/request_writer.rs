//! Writing a request. Unlike a response, one may be sent several times, to follow redirects.

use super::body_writer::BodyWriter;
use super::syntax::is_token;
use super::{Frame, Framing, Misuse};
use crate::http::message::LengthCheck;
use crate::http::message::field_list::{FieldList, check_field, push_line};

/// Holds a request's fields. Each [`begin`](Self::begin) makes a message of them, whose body is
/// then [`frame`](Self::frame)d piece by piece.
#[derive(Debug, Default)]
pub struct RequestWriter {
    fields: FieldList,
    message: BodyWriter,
    length_check: LengthCheck,
    /// The value of the `Cookie` field so far.
    cookies: Vec<u8>,
}

impl RequestWriter {
    /// Adds a field, or replaces it if it can have only one value. White space around the value,
    /// such as the newline of a token that was read from a file, is no part of it.
    pub fn set_field(&mut self, name: &str, value: &[u8]) -> Result<(), Misuse> {
        let value = value.trim_ascii();
        if !name.eq_ignore_ascii_case("cookie") {
            return self.fields.set(name, value);
        }
        // A request may have only one, and its separator is not a comma (RFC 6265, 5.4).
        let separator: &[u8] = if self.cookies.is_empty() { b"" } else { b"; " };
        self.cookies.extend([separator, value].concat());
        self.fields.remove(name);
        self.fields.set(name, &self.cookies)
    }

    /// Removes every field of this name.
    pub fn remove_field(&mut self, name: &str) {
        if name.eq_ignore_ascii_case("cookie") {
            self.cookies.clear();
        }
        self.fields.remove(name);
    }

    /// Whether a field of this name is set.
    pub fn has_field(&self, name: &str) -> bool {
        self.fields.get(name).is_some()
    }

    /// Whether the request says that the connection ends after it.
    pub fn wants_close(&self) -> bool {
        self.fields.wants_close
    }

    /// Makes the head. Each of `defaults` is added unless its name is set. `whole_length` is the
    /// body's, if its first piece will be its last.
    pub fn begin(
        &mut self,
        method: &str,
        target: &str,
        defaults: &[(&str, &str)],
        whole_length: Option<u64>,
    ) -> Result<(), Misuse> {
        if !is_token(method.as_bytes())
            || target.is_empty()
            || !target.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(Misuse::RequestLine);
        }
        let (message, fields) = (&mut self.message, &self.fields);
        let length = fields.content_length.or(whole_length.filter(|_| !fields.wants_chunks));
        let framing = length.map_or(Framing::Chunked, Framing::Length);
        self.length_check = LengthCheck::new(length);
        message.buffer.reserve(fields.lines().len() + target.len() + 192);
        message.restart(Some(framing));
        for part in [method, " ", target, " HTTP/1.1\r\n"] {
            message.buffer.extend_from_slice(part.as_bytes());
        }
        for (name, value) in defaults.iter().filter(|(name, _)| fields.get(name).is_none()) {
            check_field(name, value.as_bytes())?;
            push_line(&mut message.buffer, name, value.as_bytes());
        }
        message.buffer.extend_from_slice(fields.lines());

        // Some servers refuse a GET that has a length, and some a POST that has none.
        if framing != Framing::Length(0) || matches!(method, "POST" | "PUT" | "PATCH") {
            message.announce(framing);
        }
        if fields.get("Upgrade").is_some() {
            push_line(&mut message.buffer, "Connection", b"Upgrade");
        } else if fields.wants_close {
            push_line(&mut message.buffer, "Connection", b"close");
        }
        message.buffer.extend_from_slice(b"\r\n");
        Ok(())
    }

    /// Frames a piece of the body that has `length` bytes. The first frame includes the head.
    pub fn frame(&mut self, length: usize, last: bool) -> Result<Frame<'_>, Misuse> {
        self.length_check.count(length, last)?;
        Ok(self.message.frame(length, last.then_some(&FieldList::default())))
    }
}
