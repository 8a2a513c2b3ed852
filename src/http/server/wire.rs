//! All that an exchange needs from its version of HTTP.

use std::io;
use std::ops::Deref;

use super::exchange::Exchange;
use super::http1;
use crate::http::h1::Malformed;
use crate::http::message::Piece;
use crate::http::message::reply::Reply;
use crate::net::Socket;

/// The way between one exchange and its connection. No method runs a listener.
pub(super) trait Wire {
    /// Has the connection call [`Exchange::advance`], at the end of the phase.
    fn wake(&self, exchange: &Exchange);

    /// Takes the next piece of the request's body off `input`, and notes if that has completed it.
    fn decode<'a>(&self, exchange: &Exchange, input: &mut &'a [u8]) -> Result<&'a [u8], Malformed>;

    /// Whether reading a body that nobody wants would keep the connection usable.
    fn gains_by_discarding(&self) -> bool;

    /// Asks for a body that the client is holding back.
    fn send_continue(&self, exchange: &Exchange);

    /// Sends a piece of the body, and the head unless `reply` has started. Returns whether there is
    /// room for more. If not, the connection clears `wire_is_full` when there is.
    fn send(&self, exchange: &Exchange, reply: &Reply, piece: Piece<'_>, last: bool) -> bool;

    /// Gives up on a response that has started, so that the client cannot take it for a whole one.
    fn cut_short(&self, exchange: &Exchange);

    /// Sends a head with `status`, and gives the connection to the handler.
    fn hand_over(&self, exchange: &Exchange, reply: &Reply, status: u16) -> io::Result<Socket>;

    fn heap_bytes(&self) -> usize;
}

/// A `Box<dyn Wire>` that needs no allocation, and that a connection can look into.
pub(super) enum AnyWire {
    Http1(http1::Http1Wire),
    #[cfg(feature = "http2")]
    Http2(super::http2::Http2Wire),
}

impl Deref for AnyWire {
    type Target = dyn Wire;

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Http1(wire) => wire,
            #[cfg(feature = "http2")]
            Self::Http2(wire) => wire,
        }
    }
}
