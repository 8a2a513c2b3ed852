//! A piece of a body on its way out.

use std::ops::Deref;

use bytes::Bytes;

/// Whoever cannot send a lent piece at once has to copy it. A shared one can simply be kept.
pub(crate) enum Piece<'a> {
    Lent(&'a [u8]),
    Shared(Bytes),
}

impl Piece<'_> {
    /// Takes its first `length` bytes off it.
    #[cfg(feature = "http2")]
    #[inline]
    pub fn split_to(&mut self, length: usize) -> Self {
        match self {
            Self::Lent(bytes) => Self::Lent(bytes.split_off(..length).expect("it is that long")),
            Self::Shared(bytes) if length == bytes.len() => Self::Shared(std::mem::take(bytes)),
            Self::Shared(bytes) => Self::Shared(bytes.split_to(length)),
        }
    }

    #[cfg(any(feature = "compression", feature = "http2"))]
    pub fn into_shared(self) -> Bytes {
        match self {
            Self::Lent(bytes) => Bytes::copy_from_slice(bytes),
            Self::Shared(bytes) => bytes,
        }
    }
}

impl Deref for Piece<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Lent(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}
