//! Writing a message of either kind: fields that cannot be forged, and a body that fits its framing.
//!
//! The fields are written into one buffer as they are set. The writer keeps for itself the three
//! that decide where messages end: `Content-Length`, `Transfer-Encoding` and `Connection`.

use super::syntax::{decimal, is_field_value, is_named, is_token, list_has};
use super::{Frame, Framing, Misuse};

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

#[derive(Debug, Default)]
pub(super) struct MessageWriter {
    /// The head until it is framed. After that, what surrounds the latest piece.
    pub buffer: Vec<u8>,
    has_fields: bool,
    trailers: Option<Vec<u8>>,
    pub content_length: Option<u64>,
    pub wants_chunks: bool,
    pub wants_close: bool,
    pub has_date: bool,
    /// With a length, what is left of it. `None` if the body is to be left out.
    pub framing: Option<Framing>,
    pub head_framed: bool,
}

impl MessageWriter {
    /// Begins a new message, in the old one's memory.
    #[inline]
    pub fn restart(&mut self, first_line: &[u8]) {
        self.buffer.clear();
        self.buffer.extend_from_slice(first_line);
        self.trailers = None;
        (self.content_length, self.framing) = (None, None);
        (self.has_fields, self.has_date, self.head_framed) = (false, false, false);
        (self.wants_chunks, self.wants_close) = (false, false);
    }

    #[inline]
    pub fn set_field(&mut self, name: &str, value: &[u8]) -> Result<(), Misuse> {
        check_field(name, value)?;
        let invalid = || Misuse::Field(name.to_owned());
        if is_named(name, b"content-length") {
            self.content_length = Some(decimal(value.trim_ascii()).ok_or_else(invalid)?);
        } else if is_named(name, b"transfer-encoding") {
            self.wants_chunks = value.trim_ascii().eq_ignore_ascii_case(b"chunked");
            return self.wants_chunks.then_some(()).ok_or_else(invalid);
        } else if is_named(name, b"connection") {
            self.wants_close = list_has(value, "close");
        } else {
            self.has_date |= is_named(name, b"date");
            if std::mem::replace(&mut self.has_fields, true) && is_singleton(name) {
                self.remove_lines(name);
            }
            push_field(&mut self.buffer, name, value);
        }
        Ok(())
    }

    pub fn remove_field(&mut self, name: &str) {
        self.content_length.take_if(|_| is_named(name, b"content-length"));
        self.wants_chunks &= !is_named(name, b"transfer-encoding");
        self.wants_close &= !is_named(name, b"connection");
        self.has_date &= !is_named(name, b"date");
        self.remove_lines(name);
    }

    /// The framing that suits the fields set so far. `whole_length` is known if the first piece is the last.
    #[inline]
    pub fn choose_framing(&self, whole_length: Option<u64>, may_chunk: bool) -> Framing {
        match self.content_length.or(whole_length.filter(|_| !(self.wants_chunks && may_chunk))) {
            Some(length) => Framing::Length(length),
            None if may_chunk => Framing::Chunked,
            None => Framing::UntilClose,
        }
    }

    #[inline]
    pub fn announce(&mut self, framing: Framing) {
        match framing {
            Framing::Length(length) => {
                self.buffer.extend_from_slice(b"Content-Length: ");
                // Byte by byte: there are too few to be worth a call to `memcpy`.
                itoa::Buffer::new()
                    .format(length)
                    .bytes()
                    .for_each(|digit| self.buffer.push(digit));
                self.buffer.extend_from_slice(b"\r\n");
            }
            Framing::Chunked => self.buffer.extend_from_slice(b"Transfer-Encoding: chunked\r\n"),
            Framing::UntilClose => {}
        }
    }

    /// Frames a piece of `length` bytes. The first call takes the finished head along.
    #[inline]
    pub fn frame(&mut self, length: usize, last: bool) -> Result<Frame<'_>, Misuse> {
        if let Some(Framing::Length(left)) = &mut self.framing {
            *left = left.checked_sub(length as u64).ok_or(Misuse::BodyTooLong)?;
            if last && *left > 0 {
                return Err(Misuse::BodyTooShort);
            }
        }
        if std::mem::replace(&mut self.head_framed, true) {
            self.buffer.clear();
        }
        let piece_position = match self.framing {
            Some(Framing::Chunked) => self.frame_chunk(length, last),
            _ => self.buffer.len(),
        };
        let (before, after) = self.buffer.split_at(piece_position);
        Ok(Frame { before, carries_piece: self.framing.is_some(), after })
    }

    fn frame_chunk(&mut self, length: usize, last: bool) -> usize {
        let mut piece_position = self.buffer.len();
        // An empty piece gets no chunk: one of size zero would end the body.
        if length > 0 {
            let digits = (0..=length.ilog(16))
                .rev()
                .map(|place| b"0123456789abcdef"[(length >> (4 * place)) & 15]);
            self.buffer.extend(digits);
            piece_position = self.buffer.len() + 2;
            self.buffer.extend_from_slice(b"\r\n\r\n");
        }
        if last {
            self.buffer.extend_from_slice(b"0\r\n");
            self.buffer.extend(self.trailers.take().unwrap_or_default());
            self.buffer.extend_from_slice(b"\r\n");
        }
        piece_position
    }

    #[cfg(feature = "fetch")]
    pub fn has_field(&self, name: &str) -> bool {
        self.find_line(name).is_some()
    }

    fn remove_lines(&mut self, name: &str) {
        while let Some(line) = self.find_line(name) {
            self.buffer.drain(line);
        }
    }

    fn find_line(&self, name: &str) -> Option<std::ops::Range<usize>> {
        let mut start = 0;
        let mut lines = memchr::memchr_iter(b'\n', &self.buffer)
            .map(|end| std::mem::replace(&mut start, end + 1)..end + 1);
        lines.find(|line| match self.buffer[line.clone()].split_at_checked(name.len()) {
            Some((candidate, [b':', ..])) => candidate.eq_ignore_ascii_case(name.as_bytes()),
            _ => false,
        })
    }
}

#[inline]
fn is_singleton(name: &str) -> bool {
    SINGLETONS.iter().any(|singleton| name.eq_ignore_ascii_case(singleton))
}

#[inline]
pub(super) fn check_field(name: &str, value: &[u8]) -> Result<(), Misuse> {
    if is_token(name.as_bytes()) && is_field_value(value) {
        Ok(())
    } else {
        Err(Misuse::Field(name.to_owned()))
    }
}

#[inline]
pub(super) fn push_field(buffer: &mut Vec<u8>, name: &str, value: &[u8]) {
    buffer.extend_from_slice(name.as_bytes());
    buffer.extend_from_slice(b": ");
    buffer.extend_from_slice(value);
    buffer.extend_from_slice(b"\r\n");
}
