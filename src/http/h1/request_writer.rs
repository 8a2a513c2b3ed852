//! Writing a request.

use super::body_writer::BodyWriter;
use super::{Frame, Framing};
use crate::http::message::field_list::{FieldList, push_line};

/// A request whose head has been made, and whose body is [`frame`](Self::frame)d piece by piece.
#[derive(Debug)]
pub struct RequestWriter(BodyWriter);

impl RequestWriter {
    /// The head has the fields in `first`, and then `fields`. The caller has checked all of its parts.
    /// With no `framing`, there is no body and no field that says so.
    pub fn new<'a>(
        method: &str,
        target: &str,
        first: impl IntoIterator<Item = (&'a str, &'a str)>,
        fields: &FieldList,
        framing: Option<Framing>,
    ) -> Self {
        let mut message = BodyWriter::default();
        message.buffer.reserve(fields.lines().len() + target.len() + 192);
        message.restart(framing);
        for part in [method, " ", target, " HTTP/1.1\r\n"] {
            message.buffer.extend_from_slice(part.as_bytes());
        }
        for (name, value) in first {
            push_line(&mut message.buffer, name, value.as_bytes());
        }
        message.buffer.extend_from_slice(fields.lines());
        framing.inspect(|framing| message.announce(*framing));
        if fields.get("Upgrade").is_some() {
            push_line(&mut message.buffer, "Connection", b"Upgrade");
        } else if fields.wants_close {
            push_line(&mut message.buffer, "Connection", b"close");
        }
        message.buffer.extend_from_slice(b"\r\n");
        Self(message)
    }

    /// Frames a piece of `length` bytes, which is the last if `trailers` are given. The first frame
    /// includes the head.
    pub fn frame(&mut self, length: usize, trailers: Option<&FieldList>) -> Frame<'_> {
        if trailers.is_some_and(|it| !it.lines().is_empty())
            && self.0.framing != Some(Framing::Chunked)
        {
            log::warn!(
                "the request's trailers are left out, since its head had a length and no Trailer field"
            );
        }
        self.0.frame(length, trailers)
    }
}
