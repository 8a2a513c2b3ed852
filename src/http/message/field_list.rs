//! The fields of a message that is being written, checked so that no value can forge another field.
//!
//! They lie in one buffer, as lines of `name: value`. The three that decide where a message ends
//! are kept apart, because each version has its own way to say that: `Content-Length`,
//! `Transfer-Encoding` and `Connection`.

use std::borrow::Cow;

use super::Misuse;
use super::syntax::{decimal, is_field_value, is_named, is_token, list_has};

/// Fields that can have only one value, so that setting one again replaces it.
const SINGLETONS: [&str; 12] = [
    "age",
    "authorization",
    "content-disposition",
    "content-location",
    "content-range",
    "content-type",
    "date",
    "etag",
    "host",
    "last-modified",
    "location",
    "user-agent",
];

#[derive(Clone, Debug, Default)]
pub(crate) struct FieldList {
    lines: Vec<u8>,
    pub content_length: Option<u64>,
    pub wants_chunks: bool,
    pub wants_close: bool,
    pub has_date: bool,
}

impl FieldList {
    /// Empties it, and keeps its memory.
    #[inline]
    pub fn clear(&mut self) {
        self.lines.clear();
        self.content_length = None;
        (self.wants_chunks, self.wants_close, self.has_date) = (false, false, false);
    }

    /// Adds a field, or replaces it if it can have only one value.
    #[inline]
    pub fn set(&mut self, name: &str, value: &[u8]) -> Result<(), Misuse> {
        let invalid = || Misuse::Field(name.to_owned());
        check_field(name, value)?;
        if is_named(name, b"content-length") {
            self.content_length = Some(decimal(value.trim_ascii()).ok_or_else(invalid)?);
        } else if is_named(name, b"transfer-encoding") {
            self.wants_chunks = value.trim_ascii().eq_ignore_ascii_case(b"chunked");
            return self.wants_chunks.then_some(()).ok_or_else(invalid);
        } else if is_named(name, b"connection") {
            self.wants_close = list_has(value, "close");
        } else {
            self.has_date |= is_named(name, b"date");
            if !self.lines.is_empty() && is_singleton(name) {
                self.remove_lines(name);
            }
            push_line(&mut self.lines, name, value);
        }
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.content_length.take_if(|_| is_named(name, b"content-length"));
        self.wants_chunks &= !is_named(name, b"transfer-encoding");
        self.wants_close &= !is_named(name, b"connection");
        self.has_date &= !is_named(name, b"date");
        self.remove_lines(name);
    }

    /// The first value of a field other than the three that are kept apart.
    #[cfg(any(feature = "compression", feature = "fetch"))]
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter().find(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes())).map(|it| it.1)
    }

    /// Whether the list in a field called `name` has `member`.
    #[cfg(feature = "compression")]
    pub fn has_member(&self, name: &str, member: &str) -> bool {
        let mut named =
            self.iter().filter(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()));
        named.any(|(_, value)| list_has(value, member))
    }

    /// Each name and value, other than the three that are kept apart.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &self.lines[..];
        std::iter::from_fn(move || {
            let (name, line_end) = (memchr::memchr(b':', rest)?, memchr::memchr(b'\r', rest)?);
            let field = (&rest[..name], &rest[name + ": ".len()..line_end]);
            rest = &rest[line_end + "\r\n".len()..];
            Some(field)
        })
    }

    /// All the fields that have been set, as text.
    pub fn to_text(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        let kept_apart = [
            self.content_length.map(|length| ("Content-Length".into(), length.to_string().into())),
            self.wants_chunks.then(|| ("Transfer-Encoding".into(), "chunked".into())),
            self.wants_close.then(|| ("Connection".into(), "close".into())),
        ];
        let text = String::from_utf8_lossy;
        let ordinary = self.iter().map(move |(name, value)| (text(name), text(value)));
        ordinary.chain(kept_apart.into_iter().flatten())
    }

    /// What [`iter`](Self::iter) gives, with CRLF after each line. HTTP/1 can send that as it is.
    #[inline]
    pub fn lines(&self) -> &[u8] {
        &self.lines
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.lines.capacity()
    }

    fn remove_lines(&mut self, name: &str) {
        let mut start = 0;
        while let Some(length) = memchr::memchr(b'\n', &self.lines[start..]) {
            let line = start..start + length + 1;
            match self.lines[line.clone()].split_at_checked(name.len()) {
                Some((other, [b':', ..])) if other.eq_ignore_ascii_case(name.as_bytes()) => {
                    self.lines.drain(line);
                }
                _ => start = line.end,
            }
        }
    }
}

#[inline]
fn is_singleton(name: &str) -> bool {
    SINGLETONS.iter().any(|singleton| name.eq_ignore_ascii_case(singleton))
}

#[inline]
pub(crate) fn check_field(name: &str, value: &[u8]) -> Result<(), Misuse> {
    let is_valid = is_token(name.as_bytes()) && is_field_value(value);
    if is_valid { Ok(()) } else { Err(Misuse::Field(name.to_owned())) }
}

#[inline]
pub(crate) fn push_line(lines: &mut Vec<u8>, name: &str, value: &[u8]) {
    lines.reserve(name.len() + value.len() + ": \r\n".len());
    lines.extend_from_slice(name.as_bytes());
    lines.extend_from_slice(b": ");
    lines.extend_from_slice(value);
    lines.extend_from_slice(b"\r\n");
}
