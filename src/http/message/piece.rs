//! A piece of a body on its way out.

use std::ops::Deref;

use bytes::Bytes;

/// Whoever cannot send a lent piece at once has to copy it. A shared one can simply be kept.
pub(crate) enum Piece<'a> {
    Lent(&'a [u8]),
    Shared(Bytes),
}

impl Piece<'_> {
    #[cfg(feature = "compression")]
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
