//! The ways in which a peer can break the protocol, each knowing its reply.

use std::{fmt, io};

/// What was wrong with a message from the peer. The connection cannot be used further, since
/// where the next message would begin is no longer certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Malformed {
    /// The head or the trailers do not follow the grammar. This says which part.
    Syntax(&'static str),
    /// The first line alone is over the limit for a head.
    LineTooLong,
    /// The head or the trailers are over the limit in bytes.
    HeadTooLarge,
    /// The head or the trailers are over the limit in fields.
    TooManyFields,
    /// `Host` is missing, repeated or invalid.
    Host,
    /// `Content-Length` is not a number, or differs from another.
    Length,
    /// `Transfer-Encoding` comes with a length, in HTTP/1.0, or without `chunked` as its last.
    AmbiguousFraming,
    /// The body has a transfer coding besides `chunked`.
    UnknownCoding,
    /// `Expect` asks for something other than `100-continue`.
    UnknownExpectation,
    /// A chunk's size line or ending is wrong.
    Chunk,
    /// The stream ended in the middle of the message.
    Truncated,
}

impl Malformed {
    /// The status with which a server answers.
    pub fn status(self) -> u16 {
        match self {
            Self::LineTooLong => 414,
            Self::UnknownExpectation => 417,
            Self::HeadTooLarge | Self::TooManyFields => 431,
            Self::UnknownCoding => 501,
            _ => 400,
        }
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Syntax(part) => return write!(formatter, "invalid {part}"),
            Self::LineTooLong => "the first line is too long",
            Self::HeadTooLarge => "the header fields are too large",
            Self::TooManyFields => "there are too many header fields",
            Self::Host => "there must be exactly one valid Host field",
            Self::Length => "Content-Length must be one decimal number",
            Self::AmbiguousFraming => {
                "Transfer-Encoding must end in chunked, in HTTP/1.1, without Content-Length"
            }
            Self::UnknownCoding => "the only transfer coding supported is chunked",
            Self::UnknownExpectation => "the only expectation supported is 100-continue",
            Self::Chunk => "invalid chunk framing",
            Self::Truncated => "the connection ended in the middle of a message",
        })
    }
}

impl std::error::Error for Malformed {}

impl From<httparse::Error> for Malformed {
    fn from(error: httparse::Error) -> Self {
        Self::Syntax(match error {
            httparse::Error::TooManyHeaders => return Self::TooManyFields,
            httparse::Error::HeaderName => "field name",
            httparse::Error::HeaderValue => "field value",
            httparse::Error::NewLine => "line ending",
            httparse::Error::Status => "status",
            httparse::Error::Token => "method or target",
            httparse::Error::Version => "HTTP version",
        })
    }
}

impl From<Malformed> for io::Error {
    fn from(malformed: Malformed) -> Self {
        let truncated = malformed == Malformed::Truncated;
        Self::new(
            if truncated { io::ErrorKind::UnexpectedEof } else { io::ErrorKind::InvalidData },
            malformed,
        )
    }
}
