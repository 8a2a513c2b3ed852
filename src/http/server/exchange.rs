//! One request and its response.
//!
//! An exchange has two halves that end independently: the body that comes in (`incoming`) and
//! the response that goes out (`outgoing`). The handler's calls only change them, and wake the
//! connection. The connection calls [`Exchange::advance`], which is where listeners run.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::incoming::Incoming;
use super::outgoing::Outgoing;
use super::service::Shared;
use super::wire::AnyWire;
use crate::extend::recent_uptime;
use crate::http::h1::RequestHead;
use crate::net::{Server, Socket};
use crate::stream::copy_error;

pub(super) struct Exchange {
    /// Outside any cell, so that a `Request` can lend out its text. It changes only while the
    /// exchange has no other owner.
    pub head: RequestHead,
    pub socket: Socket,
    pub shared: Rc<Shared>,
    pub wire: AnyWire,
    pub began_at: Duration,
    pub incoming: Incoming,
    pub outgoing: Outgoing,
    /// The connection is advancing this exchange or is about to, so there is no need to wake it.
    pub attended: Cell<bool>,
    /// What is counted against the server until the handler has finished.
    charges: RefCell<Vec<Box<dyn Any>>>,
}

impl Exchange {
    pub fn new(socket: Socket, shared: Rc<Shared>, wire: AnyWire) -> Self {
        Self {
            head: RequestHead::default(),
            socket,
            shared,
            wire,
            began_at: Duration::ZERO,
            incoming: Incoming::default(),
            outgoing: Outgoing::default(),
            attended: Cell::new(true),
            charges: RefCell::default(),
        }
    }

    /// Makes a new or used exchange ready for the request that `head` now holds.
    #[inline]
    pub fn begin(&mut self, socket: Socket, body_is_complete: bool) {
        (self.socket, self.began_at) = (socket, recent_uptime());
        self.incoming.restart(&self.head, body_is_complete);
        self.outgoing.restart();
        self.attended.set(true);
    }

    /// Takes what it wants of `input` and raises the events that are due. True when it is over.
    #[inline]
    pub fn advance(self: &Rc<Self>, input: &mut &[u8]) -> bool {
        self.announce_drain();
        self.read_body(input);
        #[cfg(feature = "compression")]
        self.compress_queued();
        if self.close_response() && !self.incoming.feed.is_over() {
            self.read_body(input); // A close listener may have given up on the body.
        }
        self.incoming.feed.is_over() && self.outgoing.is_over()
    }

    /// Has the connection advance this exchange, at the end of the phase.
    #[inline]
    pub fn wake(&self) {
        if !self.attended.replace(true) {
            self.wire.wake(self);
        }
    }

    /// Gives up on both halves. The client is answered with `status`, unless it is too late for that.
    #[cold]
    pub fn fail(&self, status: u16, error: io::Error) {
        self.outgoing.was_refused.update(|was_refused| was_refused || status != 500);
        self.abandon_body(copy_error(&error));
        self.fail_response(status, error);
    }

    /// Gives up on both halves, since there is no client to answer any more.
    #[cold]
    pub fn lose_client(&self, error: io::Error) {
        self.abandon_body(copy_error(&error));
        self.lose_response(error);
        // The handler goes on, so clients that come and leave must not start any number.
        self.hold_while_handled(self.shared.server.get().map(Server::hold_a_place));
    }

    /// [`fail`](Self::fail) for a fault of the program's own, which the log must hear of.
    #[cold]
    pub fn fail_internally(&self, fault: impl std::fmt::Display) {
        crate::error::report!("{} {}: {fault}", self.head.method(), self.head.path());
        self.fail(500, io::Error::other(fault.to_string()));
    }

    /// Keeps `charge` for as long as the handler is still working towards an answer.
    pub fn hold_while_handled(&self, charge: impl Any) {
        if self.outgoing.handles.get() > 0 && !self.outgoing.was_ended.get() {
            self.charges.borrow_mut().push(Box::new(charge));
        }
    }

    #[inline]
    pub fn release_charges(&self) {
        if !self.charges.borrow().is_empty() {
            self.charges.take();
        }
    }

    /// Drops the listeners unheard. They may hold this very exchange.
    pub fn dismantle(&self) {
        self.outgoing.dismantle();
        self.incoming.feed.dismantle();
    }

    #[inline]
    pub fn memory(&self) -> usize {
        let reply = self.outgoing.reply.borrow();
        size_of::<Self>() + self.head.heap_bytes() + reply.heap_bytes() + self.wire.heap_bytes()
    }
}
