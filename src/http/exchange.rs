//! One request and its response.
//!
//! An exchange has two halves that end independently: the body that comes in (`incoming`) and
//! the response that goes out (`outgoing`). The handler's calls only change them, and wake the
//! connection. The connection calls [`Exchange::advance`], which is where listeners run.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::Rc;

use super::Limits;
use super::date::DateCache;
use super::h1::RequestHead;
use super::incoming::Incoming;
use super::outgoing::Outgoing;
use crate::net::{self, Socket};
use crate::stream::copy_error;
use crate::{TimeSlice, Watcher};

/// What exchanges need to know of their server.
pub(super) struct Shared {
    pub service: Watcher,
    pub server: OnceCell<net::Server>,
    /// The connections that have something to do, though their sockets have no event.
    pub woken: RefCell<Vec<Socket>>,
    pub limits: Cell<Limits>,
    pub closing: Cell<bool>,
    pub date: DateCache,
}

pub(super) struct Exchange {
    /// Outside any cell, so that a `Request` can lend out its text. It changes only while the
    /// exchange has no other owner.
    pub head: RequestHead,
    pub socket: Socket,
    pub shared: Rc<Shared>,
    pub incoming: Incoming,
    pub outgoing: Outgoing,
    /// The connection is advancing this exchange or is about to, so there is no need to wake it.
    pub attended: Cell<bool>,
    /// What is counted against the server until the handler has finished.
    charges: RefCell<Vec<Box<dyn Any>>>,
}

impl Exchange {
    pub fn new(socket: Socket, shared: Rc<Shared>) -> Self {
        Self {
            head: RequestHead::default(),
            socket,
            shared,
            incoming: Incoming::default(),
            outgoing: Outgoing::default(),
            attended: Cell::new(true),
            charges: RefCell::default(),
        }
    }

    /// Makes a new or used exchange ready for the request that `head` now holds.
    #[inline]
    pub fn begin(&mut self, socket: Socket) {
        self.socket = socket;
        self.incoming.restart(&self.head);
        self.outgoing.restart();
        self.attended.set(true);
    }

    /// Takes what it wants of `input` and raises the events that are due. True when it is over.
    #[inline]
    pub fn advance(self: &Rc<Self>, input: &mut &[u8], slice: &mut TimeSlice) -> bool {
        self.announce_drain();
        self.read_body(input, slice);
        if self.close_response() && !self.incoming.feed.is_over() {
            self.read_body(input, slice); // A close listener may have given up on the body.
        }
        self.incoming.feed.is_over() && self.outgoing.is_over()
    }

    /// Whether the connection can carry another request, now that this one is over.
    #[inline]
    pub fn leaves_connection_usable(&self) -> bool {
        self.outgoing.promised_keep_alive() && self.incoming.is_complete()
    }

    /// Has the connection advance this exchange, at the end of the phase.
    #[inline]
    pub fn wake(&self) {
        if !self.attended.replace(true) {
            self.shared.woken.borrow_mut().push(self.socket);
            self.shared.service.run_at_end_of_phase();
        }
    }

    /// Gives up on both halves. The client is answered with `status`, unless it is too late for that.
    #[cold]
    pub fn fail(&self, status: u16, error: io::Error) {
        self.abandon_body(copy_error(&error));
        self.fail_response(status, error);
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
        size_of::<Self>() + self.head.heap_bytes() + self.outgoing.heap_bytes()
    }
}
