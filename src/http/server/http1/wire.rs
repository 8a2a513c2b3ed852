//! An exchange that has the whole connection to itself, and what that means for the next one.

use std::cell::{Cell, RefCell};
use std::io;

use super::connection::detach;
use crate::http::h1::{BodyDecoder, CONTINUE, Circumstances, Framing, Malformed, ResponseWriter};
use crate::http::message::Piece;
use crate::http::message::reply::Reply;
use crate::http::server::exchange::Exchange;
use crate::http::server::wire::{AnyWire, Wire};
use crate::net::Socket;
use crate::stream::Source;

pub(in crate::http::server) struct Http1Wire {
    decoder: RefCell<BodyDecoder>,
    writer: RefCell<ResponseWriter>,
    /// The head has said that the connection goes on, and the body has not been cut short since.
    keeps_alive: Cell<bool>,
}

impl Default for Http1Wire {
    fn default() -> Self {
        let decoder = BodyDecoder::new(Framing::default()).into();
        Self { decoder, writer: RefCell::default(), keeps_alive: Cell::new(false) }
    }
}

impl Exchange {
    /// Makes a new or used exchange ready for the request that `head` now holds.
    #[inline]
    pub(super) fn begin_http1(&mut self, socket: Socket) {
        let decoder = BodyDecoder::new(self.head.framing());
        let is_complete = decoder.is_done();
        match &mut self.wire {
            AnyWire::Http1(wire) => {
                (wire.decoder, wire.keeps_alive) = (decoder.into(), false.into())
            }
            #[cfg(feature = "http2")]
            other => {
                *other = AnyWire::Http1(Http1Wire { decoder: decoder.into(), ..Default::default() })
            }
        }
        self.begin(socket, is_complete);
    }

    /// Whether the connection can carry another request, now that this one is over.
    #[inline]
    pub(super) fn leaves_connection_usable(&self) -> bool {
        self.wire.gains_by_discarding() && self.incoming.is_complete()
    }

    /// Whether the rest of the body will be read, as keeping the connection requires. `answered`
    /// says that the response is ending, after which an unwanted body stays unwanted.
    #[inline]
    fn body_will_be_read(&self, answered: bool) -> bool {
        let incoming = &self.incoming;
        let small = |remaining: u64| remaining <= self.shared.limits.get().max_unwanted_body;
        if incoming.is_complete() {
            true
        } else if !incoming.feed.is_open() || incoming.owes_continue.get() {
            false
        } else if incoming.feed.is_asked_for() {
            !(answered && incoming.feed.pause.get().is_on())
        } else {
            !answered || incoming.remaining().is_none_or(small)
        }
    }
}

impl Wire for Http1Wire {
    fn wake(&self, exchange: &Exchange) {
        exchange.shared.wake(exchange.socket);
    }

    fn decode<'a>(&self, exchange: &Exchange, input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
        let mut decoder = self.decoder.borrow_mut();
        let piece = decoder.decode(input, exchange.shared.limits.get().head)?;
        if decoder.is_done() {
            exchange.incoming.complete(decoder.take_trailers());
        }
        Ok(piece)
    }

    #[inline]
    fn gains_by_discarding(&self) -> bool {
        self.keeps_alive.get()
    }

    fn send_continue(&self, exchange: &Exchange) {
        exchange.socket.write(CONTINUE);
    }

    #[inline]
    fn send(&self, exchange: &Exchange, reply: &Reply, piece: Piece<'_>, last: bool) -> bool {
        let (Exchange { head: request, shared, socket, .. }, mut writer) =
            (exchange, self.writer.borrow_mut());
        if !reply.has_started {
            let may_keep_alive = !shared.closing.get() && exchange.body_will_be_read(last);
            writer.begin(
                reply,
                Circumstances { request, date_line: &shared.date.line(), may_keep_alive },
            );
            self.keeps_alive.set(writer.keep_alive());
        }
        writer.frame(reply, piece.len(), last).write_piece_to(*socket, piece)
    }

    /// The only honest signal left is to close the connection before the body's end.
    fn cut_short(&self, exchange: &Exchange) {
        self.keeps_alive.set(false);
        if self.writer.borrow().lasts_until_close() {
            exchange.socket.reset(); // An orderly close would pass for the body's end.
        } else if exchange.outgoing.wire_is_full.get() {
            exchange.socket.destroy(); // The rest is not worth waiting for a slow client.
        }
    }

    fn hand_over(&self, exchange: &Exchange, reply: &Reply, status: u16) -> io::Result<Socket> {
        let socket = exchange.socket;
        if socket.has_ended() {
            let message = "too late to take the socket: the client has left";
            return Err(io::Error::new(io::ErrorKind::ConnectionAborted, message));
        }
        socket.write(self.writer.borrow_mut().handover(reply, status));
        socket.set_allow_half_open(false);
        detach(socket);
        Ok(socket)
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.writer.borrow().heap_bytes()
    }
}
