//! The mistakes that a program can make in writing a message.

use std::fmt;

/// A mistake by the program that writes a message. Nothing of the offending call is sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Misuse {
    /// The field of this name has a name or a value that HTTP does not allow.
    Field(String),
    /// The method is not a token.
    #[cfg(feature = "fetch")]
    Method,
    /// The field of this name is needed before the body, and so cannot follow it.
    #[cfg(feature = "fetch")]
    Trailer(String),
    /// This is not the status of a final response.
    Status(u16),
    /// The body is longer than its `Content-Length`.
    BodyTooLong,
    /// The body is shorter than its `Content-Length`.
    BodyTooShort,
}

impl fmt::Display for Misuse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) => {
                write!(formatter, "the field {name:?} has an invalid name or value")
            }
            #[cfg(feature = "fetch")]
            Self::Method => formatter.write_str("the method is invalid"),
            #[cfg(feature = "fetch")]
            Self::Trailer(name) => write!(formatter, "the field {name:?} cannot be a trailer"),
            Self::Status(status) => {
                write!(formatter, "{status} is not a final status (200 to 999)")
            }
            Self::BodyTooLong => formatter.write_str("the body is longer than its Content-Length"),
            Self::BodyTooShort => {
                formatter.write_str("the body is shorter than its Content-Length")
            }
        }
    }
}

impl std::error::Error for Misuse {}

/// Holds a body to the length that was announced for it, if one was.
#[derive(Clone, Copy, Debug, Default)]
pub struct LengthCheck {
    left: Option<u64>,
}

impl LengthCheck {
    #[inline]
    pub fn new(announced: Option<u64>) -> Self {
        Self { left: announced }
    }

    #[inline]
    pub fn count(&mut self, length: usize, last: bool) -> Result<(), Misuse> {
        if let Some(left) = &mut self.left {
            *left = left.checked_sub(length as u64).ok_or(Misuse::BodyTooLong)?;
            if last && *left > 0 {
                return Err(Misuse::BodyTooShort);
            }
        }
        Ok(())
    }
}
