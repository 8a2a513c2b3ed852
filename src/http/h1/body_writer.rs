//! Framing a body that is being written, for requests and responses alike.

use super::Framing;
use crate::http::message::field_list::FieldList;

/// What to send for one piece of a body. The piece itself is never copied.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Goes before the piece: the head, the first time, and a chunk's size.
    pub before: &'a [u8],
    /// False if the piece is to be left out, as in an answer to `HEAD`.
    pub carries_piece: bool,
    /// Goes after it.
    pub after: &'a [u8],
}

#[derive(Debug, Default)]
pub(super) struct BodyWriter {
    /// The head until it is framed. After that, what surrounds the latest piece.
    pub buffer: Vec<u8>,
    /// `None` if the body is to be left out.
    pub framing: Option<Framing>,
    head_is_framed: bool,
}

impl BodyWriter {
    /// Begins a new message, in the old one's memory. The caller then puts its head into the buffer.
    #[inline]
    pub fn restart(&mut self, framing: Option<Framing>) {
        self.buffer.clear();
        self.buffer.reserve(128); // The usual head, without growing in steps.
        (self.framing, self.head_is_framed) = (framing, false);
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

    /// Frames a piece of `length` bytes, which is the last if `trailers` are given. The first call
    /// takes the finished head along.
    #[inline]
    pub fn frame(&mut self, length: usize, trailers: Option<&FieldList>) -> Frame<'_> {
        if std::mem::replace(&mut self.head_is_framed, true) {
            self.buffer.clear();
        }
        let piece_position = match self.framing {
            Some(Framing::Chunked) => self.frame_chunk(length, trailers),
            _ => self.buffer.len(),
        };
        let (before, after) = self.buffer.split_at(piece_position);
        Frame { before, carries_piece: self.framing.is_some(), after }
    }

    fn frame_chunk(&mut self, length: usize, trailers: Option<&FieldList>) -> usize {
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
        if let Some(trailers) = trailers {
            self.buffer.extend_from_slice(b"0\r\n");
            self.buffer.extend_from_slice(trailers.lines());
            self.buffer.extend_from_slice(b"\r\n");
        }
        piece_position
    }
}
