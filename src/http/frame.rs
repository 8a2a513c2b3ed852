//! Putting a framed piece of a body on a socket, for the server and the client alike.

use super::h1::Frame;
use crate::stream::{Bytes, Socket};

impl Frame<'_> {
    /// Returns whether the socket has room for more.
    #[inline]
    pub(super) fn write_to(self, socket: Socket, piece: &[u8]) -> bool {
        socket.write_parts(&[self.before, if self.carries_piece { piece } else { &[] }, self.after])
    }

    pub(super) fn write_shared_to(self, socket: Socket, piece: Bytes) -> bool {
        socket.write(self.before)
            & (!self.carries_piece || socket.write_shared(piece))
            & socket.write(self.after)
    }
}
