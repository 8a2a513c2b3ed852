//! Writing a response: which framing it gets, and whether the connection goes on after it.

use super::body_writer::BodyWriter;
use super::{Frame, Framing, RequestHead, reason_phrase};
use crate::http::message::reply::Reply;

/// The interim response that asks for a body which the client is holding back.
pub const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

/// What a response's head depends on, besides what the handler has set.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances<'a> {
    /// The request that it answers.
    pub request: &'a RequestHead,
    /// The `Date` field, as a whole line.
    pub date_line: &'a [u8; 37],
    /// Whether the server is willing to take another request on this connection.
    pub may_keep_alive: bool,
}

/// Writes one response after another in the same memory: first [`begin`](Self::begin), and then a
/// [`frame`](Self::frame) for each piece of the body.
#[derive(Debug, Default)]
pub struct ResponseWriter {
    body: BodyWriter,
    keep_alive: bool,
}

impl ResponseWriter {
    /// Makes the head, once `reply` has admitted the first piece of its body.
    #[inline]
    pub fn begin(&mut self, reply: &Reply, circumstances: Circumstances<'_>) {
        let Circumstances { request, date_line, may_keep_alive } = circumstances;
        let framing = match reply.announced_length {
            Some(length) => Framing::Length(length),
            None if request.is_http_1_0() => Framing::UntilClose,
            None => Framing::Chunked,
        };
        self.body.restart(reply.carries_body.then_some(framing));
        self.write_status_and_fields(reply.status(), reply);
        if reply.carries_body || reply.announced_length.is_some() {
            self.body.announce(framing);
        }

        self.keep_alive = may_keep_alive
            && request.keep_alive()
            && !reply.fields.wants_close
            && !self.lasts_until_close();
        let head = &mut self.body.buffer;
        if !self.keep_alive {
            head.extend_from_slice(b"Connection: close\r\n");
        } else if request.is_http_1_0() {
            head.extend_from_slice(b"Connection: keep-alive\r\n");
        }
        if !reply.fields.has_date {
            head.extend_from_slice(date_line);
        }
        head.extend_from_slice(b"\r\n");
    }

    /// The head after which the connection is no longer HTTP: a 101, or the 200 that opens a tunnel.
    pub fn handover(&mut self, reply: &Reply, status: u16) -> &[u8] {
        self.body.restart(None);
        self.keep_alive = false;
        self.write_status_and_fields(status, reply);
        if status == 101 {
            self.body.buffer.extend_from_slice(b"Connection: Upgrade\r\n");
        }
        self.body.buffer.extend_from_slice(b"\r\n");
        &self.body.buffer
    }

    /// Frames a piece of the body that has `length` bytes. The first frame includes the head.
    #[inline]
    pub fn frame(&mut self, reply: &Reply, length: usize, last: bool) -> Frame<'_> {
        self.body.frame(length, last.then_some(&reply.trailers))
    }

    /// Whether the head has told the client that the connection goes on.
    #[inline]
    pub fn keep_alive(&self) -> bool {
        self.keep_alive
    }

    /// Whether only the end of the connection will end the body.
    #[inline]
    pub fn lasts_until_close(&self) -> bool {
        self.body.framing == Some(Framing::UntilClose)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.body.buffer.capacity()
    }

    #[inline]
    fn write_status_and_fields(&mut self, status: u16, reply: &Reply) {
        let head = &mut self.body.buffer;
        if status == 200 {
            head.extend_from_slice(b"HTTP/1.1 200 OK\r\n");
        } else {
            let mut digits = itoa::Buffer::new();
            let parts = ["HTTP/1.1 ", digits.format(status), " ", reason_phrase(status), "\r\n"];
            parts.iter().for_each(|part| head.extend_from_slice(part.as_bytes()));
        }
        head.extend_from_slice(reply.fields.lines());
    }
}
