//! Writing a request. Unlike a response, one may be sent several times, to follow redirects.

use super::message_writer::{MessageWriter, push_field};
use super::syntax::is_token;
use super::{Frame, Misuse};

/// Holds a request's fields. Each [`begin`](Self::begin) makes a message of them, whose body is
/// then [`frame`](Self::frame)d piece by piece.
#[derive(Debug, Default)]
pub struct RequestWriter {
    fields: MessageWriter,
    message: MessageWriter,
    /// The value of the `Cookie` field so far.
    cookies: Vec<u8>,
}

impl RequestWriter {
    /// Adds a field, or replaces it if it can have only one value. White space around the value,
    /// such as the newline of a token that was read from a file, is no part of it.
    pub fn set_field(&mut self, name: &str, value: &[u8]) -> Result<(), Misuse> {
        if self.fields.buffer.capacity() == 0 {
            self.fields.buffer.reserve(256); // The usual fields, without growing in steps.
        }
        let value = value.trim_ascii();
        if !name.eq_ignore_ascii_case("cookie") {
            return self.fields.set_field(name, value);
        }
        // A request may have only one, and its separator is not a comma (RFC 6265, 5.4).
        let separator: &[u8] = if self.cookies.is_empty() { b"" } else { b"; " };
        self.cookies.extend([separator, value].concat());
        self.fields.remove_field(name);
        self.fields.set_field(name, &self.cookies)
    }

    /// Removes every field of this name.
    pub fn remove_field(&mut self, name: &str) {
        if name.eq_ignore_ascii_case("cookie") {
            self.cookies.clear();
        }
        self.fields.remove_field(name);
    }

    /// Whether a field of this name is set.
    pub fn has_field(&self, name: &str) -> bool {
        self.fields.has_field(name)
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
        let message = &mut self.message;
        message.buffer.reserve(self.fields.buffer.len() + target.len() + 192);
        message.restart(method.as_bytes());
        for part in [" ", target, " HTTP/1.1\r\n"] {
            message.buffer.extend_from_slice(part.as_bytes());
        }
        for (name, value) in defaults.iter().filter(|(name, _)| !self.fields.has_field(name)) {
            super::message_writer::check_field(name, value.as_bytes())?;
            push_field(&mut message.buffer, name, value.as_bytes());
        }
        message.buffer.extend_from_slice(&self.fields.buffer);

        let framing = self.fields.choose_framing(whole_length, true);
        // Some servers refuse a GET that has a length, and some a POST that has none.
        if framing != super::Framing::Length(0) || matches!(method, "POST" | "PUT" | "PATCH") {
            message.announce(framing);
        }
        message.framing = Some(framing);
        if self.fields.has_field("Upgrade") {
            push_field(&mut message.buffer, "Connection", b"Upgrade");
        } else if self.fields.wants_close {
            push_field(&mut message.buffer, "Connection", b"close");
        }
        message.buffer.extend_from_slice(b"\r\n");
        Ok(())
    }

    /// Frames a piece of the body that has `length` bytes. The first frame includes the head.
    pub fn frame(&mut self, length: usize, last: bool) -> Result<Frame<'_>, Misuse> {
        self.message.frame(length, last)
    }
}
