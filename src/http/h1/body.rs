//! Where a body ends (RFC 9112, 6.3).
//!
//! If two programs on the way disagree about this, one takes part of a body for a request, which
//! is called request smuggling. So a request that could be read in two ways is refused. A response
//! is read as the RFC ranks its fields, and its connection is not used again.

use super::chunked::ChunkedDecoder;
use super::syntax::{decimal, is_named, list};
use super::{Fields, HeadLimits, Malformed};

/// How a body is delimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// It has this many bytes.
    Length(u64),
    /// It comes in chunks, each with its size, until one of size zero.
    Chunked,
    /// It lasts until the connection ends. Only a response can do that.
    UntilClose,
}

impl Default for Framing {
    fn default() -> Self {
        Self::Length(0)
    }
}

/// What the fields of a head say about its body and its connection.
#[derive(Default)]
pub(super) struct FramingFields {
    length: Option<u64>,
    has_transfer_encoding: bool,
    codings: usize,
    ends_in_chunked: bool,
    any_chunked: bool,
    /// A coding other than `chunked`, and than `identity`, which old servers send to mean none.
    any_unknown: bool,
    close: bool,
    keep_alive: bool,
    pub upgrade: bool,
}

impl FramingFields {
    #[inline]
    pub fn cares_for(name: &str) -> bool {
        is_named(name, b"content-length")
            || is_named(name, b"transfer-encoding")
            || is_named(name, b"connection")
    }

    #[inline(never)]
    pub fn note(&mut self, field: &httparse::Header<'_>) -> Result<(), Malformed> {
        if is_named(field.name, b"content-length") {
            let length = decimal(field.value).ok_or(Malformed::Length)?;
            if *self.length.get_or_insert(length) != length {
                return Err(Malformed::Length);
            }
        } else if is_named(field.name, b"transfer-encoding") {
            self.has_transfer_encoding = true;
            for coding in list(field.value) {
                self.codings += 1;
                self.ends_in_chunked = is_named(coding, b"chunked");
                self.any_chunked |= self.ends_in_chunked;
                self.any_unknown |= !self.ends_in_chunked && !is_named(coding, b"identity");
            }
        } else if is_named(field.name, b"connection") {
            for option in list(field.value) {
                self.close |= is_named(option, b"close");
                self.keep_alive |= is_named(option, b"keep-alive");
                self.upgrade |= is_named(option, b"upgrade");
            }
        }
        Ok(())
    }

    /// `None` if the fields do not say.
    #[inline]
    pub fn framing(&self, http_1_0: bool) -> Result<Option<Framing>, Malformed> {
        if !self.has_transfer_encoding {
            Ok(self.length.map(Framing::Length))
        } else if self.length.is_some() || http_1_0 || !self.ends_in_chunked {
            Err(Malformed::AmbiguousFraming)
        } else if self.codings > 1 {
            Err(Malformed::UnknownCoding)
        } else {
            Ok(Some(Framing::Chunked))
        }
    }

    /// [`framing`](Self::framing) for a response. `chunked` outranks a length, and counts once even
    /// if a server and its proxy have both announced it.
    pub fn lenient_framing(&self) -> Result<Framing, Malformed> {
        match self.length {
            _ if self.any_unknown => Err(Malformed::UnknownCoding),
            _ if self.any_chunked => Ok(Framing::Chunked),
            Some(length) => Ok(Framing::Length(length)),
            None => Ok(Framing::UntilClose),
        }
    }

    #[inline]
    pub fn keep_alive(&self, http_1_0: bool) -> bool {
        !self.close && (self.keep_alive || !http_1_0)
    }
}

/// Takes one body out of a stream of bytes, without copying it.
#[derive(Debug)]
pub struct BodyDecoder(Remaining);

#[derive(Debug)]
enum Remaining {
    Bytes(u64),
    Chunks(Box<ChunkedDecoder>),
    Everything,
}

impl BodyDecoder {
    /// A decoder for a body that is about to begin.
    #[inline]
    pub fn new(framing: Framing) -> Self {
        Self(match framing {
            Framing::Length(length) => Remaining::Bytes(length),
            Framing::Chunked => Remaining::Chunks(Box::default()),
            Framing::UntilClose => Remaining::Everything,
        })
    }

    /// Takes the next piece of the body off `input`, with the framing before it. The piece is
    /// empty only if `input` has run out or the body is done. `limits` apply to the trailers.
    pub fn decode<'a>(
        &mut self,
        input: &mut &'a [u8],
        limits: HeadLimits,
    ) -> Result<&'a [u8], Malformed> {
        match &mut self.0 {
            Remaining::Bytes(count) => Ok(take_up_to(count, input)),
            Remaining::Chunks(chunks) => chunks.decode(input, limits),
            Remaining::Everything => Ok(std::mem::take(input)),
        }
    }

    /// Whether the body is complete. One that lasts until the connection ends never is.
    #[inline]
    pub fn is_done(&self) -> bool {
        match &self.0 {
            Remaining::Bytes(count) => *count == 0,
            Remaining::Chunks(chunks) => chunks.is_done(),
            Remaining::Everything => false,
        }
    }

    /// How many bytes are yet to come, if that is known.
    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        if let Remaining::Bytes(count) = self.0 { Some(count) } else { None }
    }

    /// The trailers of a chunked body, once it is done.
    #[inline]
    pub fn take_trailers(&mut self) -> Option<Fields> {
        if let Remaining::Chunks(chunks) = &mut self.0 { chunks.trailers.take() } else { None }
    }
}

/// Takes at most `count` bytes off `input`, and counts them down.
pub(super) fn take_up_to<'a>(count: &mut u64, input: &mut &'a [u8]) -> &'a [u8] {
    let piece;
    (piece, *input) = input.split_at((*count).min(input.len() as u64) as usize);
    *count -= piece.len() as u64;
    piece
}
