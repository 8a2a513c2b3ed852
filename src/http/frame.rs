//! Putting a framed piece of a body on a socket, for the server and the client alike.

use super::h1::Frame;
use super::message::Piece;
use crate::stream::{Bytes, Socket};

impl Frame<'_> {
    /// Returns whether the socket has room for more.
    #[inline]
    pub(super) fn write_to(self, socket: Socket, piece: &[u8]) -> bool {
        socket.write_parts(&[self.before, if self.carries_piece { piece } else { &[] }, self.after])
    }

    #[inline]
    pub(super) fn write_piece_to(self, socket: Socket, piece: Piece<'_>) -> bool {
        match piece {
            Piece::Lent(piece) => self.write_to(socket, piece),
            Piece::Shared(piece) => self.write_shared_to(socket, piece),
        }
    }

    pub(super) fn write_shared_to(self, socket: Socket, piece: Bytes) -> bool {
        socket.write(self.before)
            & (!self.carries_piece || socket.write_shared(piece))
            & socket.write(self.after)
    }
}

#[cfg(feature = "http2")]
impl super::h2::Output for Socket {
    #[inline]
    fn write(&mut self, header: &[u8], payload: Piece<'_>) -> bool {
        let frame = Frame { before: header, carries_piece: true, after: &[] };
        frame.write_piece_to(*self, payload)
    }
}
