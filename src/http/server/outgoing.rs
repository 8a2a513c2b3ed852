//! The outgoing half of an exchange: the response, and what becomes of one that goes wrong.
//!
//! A client must never take a broken response for a whole one. Until the head has gone, a failure
//! is answered with an error status. After that it is the wire that has to cut the body short.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use super::Response;
use super::exchange::Exchange;
use crate::http::message::reply::Reply;
use crate::http::message::{Misuse, Piece};
use crate::net::Socket;
use crate::stream::listeners::Listeners;
use crate::stream::{Endpoint, Event, Events, copy_error};

/// How much of a body that is left out, as for `HEAD`, a handler may stream before it is stopped.
/// Nothing pushes back on bytes that are not sent, so an endless stream would never yield.
const MAX_OMITTED_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub(super) struct Outgoing {
    pub listeners: Listeners,
    pub reply: RefCell<Reply>,
    pub stage: Cell<Stage>,
    /// How many `Response`s there are. When the last is dropped, nobody can answer any more.
    pub handles: Cell<usize>,
    pub wire_is_full: Cell<bool>,
    /// A write has returned false, and the drain listeners have not been called since.
    pub owes_drain: Cell<bool>,
    pub aborted: Cell<bool>,
    /// The handler has called `end`, whether or not there was still a client to hear it.
    pub was_ended: Cell<bool>,
    /// The connection has gone, or the client finished sending before the head had, and so has probably left.
    pub client_has_left: Cell<bool>,
    /// It was stopped because of what the client sent, or did not send in time.
    pub was_refused: Cell<bool>,
    /// The error hooks get one try, or one that fails in its turn would be asked for ever.
    pub hooks_were_asked: Cell<bool>,
    pub sent_status: Cell<Option<u16>>,
    pub body_bytes: Cell<u64>,
    #[cfg(feature = "compression")]
    pub compressor: RefCell<Option<Box<super::compression::Compressor>>>,
    omitted: Cell<usize>,
    error: RefCell<Option<io::Error>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stage {
    #[default]
    Open,
    /// It has failed, and an error hook may yet answer. Until one is asked, nothing can be written.
    Failing,
    /// The handler has ended it, but some of the body is yet to be compressed.
    #[cfg(feature = "compression")]
    Finishing,
    /// Nothing more can be written, and the listeners have yet to hear of it.
    Ended,
    Over,
    /// The socket belongs to the handler now.
    HandedOver,
}

impl Outgoing {
    #[inline]
    pub fn restart(&mut self) {
        self.reply.get_mut().restart();
        self.stage.set(Stage::Open);
        self.wire_is_full.set(false);
        self.owes_drain.set(false);
        self.aborted.set(false);
        self.was_ended.set(false);
        self.client_has_left.set(false);
        self.was_refused.set(false);
        self.hooks_were_asked.set(false);
        self.sent_status.set(None);
        self.body_bytes.set(0);
        self.omitted.set(0);
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.stage.get() == Stage::Open
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        matches!(self.stage.get(), Stage::Over | Stage::HandedOver)
    }

    #[inline]
    pub fn has_started(&self) -> bool {
        self.reply.borrow().has_started
    }

    #[inline]
    pub fn error(&self) -> Option<io::Error> {
        self.aborted.get().then(|| self.error.borrow().as_ref().map(copy_error))?
    }

    /// Opens a `Failing` response for its answer. Returns whether it was one.
    pub fn reopen(&self) -> bool {
        let is_failing = self.stage.get() == Stage::Failing;
        if is_failing {
            self.stage.set(Stage::Open);
        }
        is_failing
    }

    fn can_take_more(&self) -> bool {
        #[cfg(feature = "compression")]
        if self.compressor.borrow().as_ref().is_some_and(|compressor| compressor.is_busy()) {
            return false;
        }
        !self.wire_is_full.get()
    }

    /// Whether it has ended with an error's status.
    pub fn is_a_refusal(&self) -> bool {
        !self.is_open() && self.reply.borrow().status() >= 400
    }

    pub fn dismantle(&self) {
        if !self.is_over() {
            self.stage.set(Stage::Over);
        }
        self.listeners.clear();
    }
}

impl Exchange {
    #[inline]
    pub fn change_head(&self, change: impl FnOnce(&mut Reply) -> Result<(), Misuse>) {
        self.change_reply(|reply| {
            if reply.has_started { self.ignore_late_change() } else { change(reply) }
        });
    }

    #[inline]
    pub fn change_reply(&self, change: impl FnOnce(&mut Reply) -> Result<(), Misuse>) {
        if self.outgoing.is_open() {
            let changed = change(&mut self.outgoing.reply.borrow_mut());
            changed.unwrap_or_else(|misuse| self.fail_internally(misuse));
        }
    }

    #[cold]
    fn ignore_late_change(&self) -> Result<(), Misuse> {
        let (method, path) = (self.head.method(), self.head.path());
        log::warn!("{method} {path}: the head has been sent, so a change to it is ignored");
        Ok(())
    }

    /// Takes a piece of the body from the handler. Returns whether there is room for more.
    #[inline]
    pub fn write(&self, piece: Piece<'_>, last: bool) -> bool {
        let outgoing = &self.outgoing;
        if last {
            outgoing.was_ended.set(true);
            self.release_charges();
        } else if outgoing.is_open() && outgoing.reply.borrow().status() < 300 {
            // A streamed response may depend on the body, and after its head it is too late to ask.
            self.send_continue_if_owed();
        }
        if !self.admit(piece.len(), last) {
            return false;
        }
        let has_room = match piece {
            #[cfg(feature = "compression")]
            _ if outgoing.reply.borrow().wants_compression => self.send_compressed(piece, last),
            _ => self.send(piece, last),
        };
        outgoing.owes_drain.update(|owes_drain| owes_drain | !has_room);
        has_room
    }

    /// Returns whether a piece of `length` bytes can be sent. If it is a mistake, the response fails.
    #[inline]
    fn admit(&self, length: usize, last: bool) -> bool {
        self.change_reply(|reply| reply.admit(&self.head, length, last));
        self.outgoing.is_open()
    }

    /// Hands a piece that has been admitted to the wire.
    #[inline]
    pub fn send(&self, piece: Piece<'_>, last: bool) -> bool {
        let (outgoing, length) = (&self.outgoing, piece.len());
        let mut reply = outgoing.reply.borrow_mut();
        let has_room = self.wire.send(self, &reply, piece, last);
        reply.has_started = true;
        outgoing.sent_status.set(Some(reply.status()));
        let carried = reply.carries_body;
        drop(reply);

        outgoing.wire_is_full.update(|is_full| is_full | !has_room);
        outgoing.body_bytes.update(|bytes| bytes + if carried { length as u64 } else { 0 });
        if last {
            outgoing.stage.set(Stage::Ended);
            self.wake();
        } else if !carried
            && outgoing.omitted.replace(outgoing.omitted.get() + length) > MAX_OMITTED_BYTES
        {
            outgoing.was_refused.set(true);
            let error = io::Error::new(io::ErrorKind::BrokenPipe, "this response has no body");
            self.fail_response(500, error);
            return false;
        }
        has_room
    }

    pub fn fail_response(&self, status: u16, error: io::Error) {
        let outgoing = &self.outgoing;
        if !outgoing.is_open() {
            return;
        }
        if !outgoing.has_started() {
            // This is not the handler's `end`, so what is counted against the handler stays.
            let body = outgoing.reply.borrow_mut().refuse(status, &error);
            self.admit(body.len(), true);
            self.send(Piece::Lent(body.as_bytes()), true);
        } else if outgoing.reply.borrow().carries_body {
            self.wire.cut_short(self);
        } else {
            self.send(Piece::Lent(&[]), true); // Its head was all of it.
        }
        self.abort_response(error);
    }

    /// Ends the response with nothing more sent, and arranges for its abort listeners to run.
    pub fn abort_response(&self, error: io::Error) {
        let outgoing = &self.outgoing;
        if !outgoing.is_over() && !outgoing.aborted.replace(true) {
            outgoing.error.replace(Some(error));
            outgoing.stage.set(Stage::Ended);
            self.wake();
        }
    }

    /// The connection has gone, so there is no queue to wait for.
    pub fn lose_response(&self, error: io::Error) {
        self.outgoing.client_has_left.set(true);
        self.outgoing.wire_is_full.set(false);
        self.abort_response(error);
    }

    /// It is the callback scope that logs the panic.
    #[cold]
    pub fn fail_after_panic(&self) {
        let error = io::Error::other("a callback panicked");
        match self.outgoing.stage.get() {
            Stage::HandedOver => self.socket.abort(error),
            _ => self.fail(500, error),
        }
    }

    /// Called when the last `Response` is dropped.
    #[inline]
    pub fn lose_last_handle(&self) {
        let outgoing = &self.outgoing;
        self.release_charges();
        if outgoing.client_has_left.get() && outgoing.is_open() && !outgoing.has_started() {
            // Letting go is the right answer to `on_abort`, so it is no fault.
            self.fail(500, io::Error::new(io::ErrorKind::ConnectionAborted, "the client has left"));
            return outgoing.sent_status.set(None);
        }
        if std::thread::panicking() {
            return self.fail_after_panic();
        }
        // A drain listener is lent a `Response`, so one that is about to run can still answer.
        if outgoing.is_open()
            && !(outgoing.owes_drain.get() && outgoing.listeners.wanted().has(Events::DRAIN))
        {
            self.fail_internally("the response was dropped before its end");
        }
    }

    /// A FIN may mean that the client has left, or only that it has finished sending. So the abort
    /// listeners are told, but a reply that is written later is still sent.
    /// Returns whether that has happened now.
    pub fn announce_departure(&self) -> bool {
        let outgoing = &self.outgoing;
        let is_news = outgoing.is_open()
            && !outgoing.has_started()
            && !outgoing.client_has_left.replace(true);
        if is_news && !outgoing.listeners.emit(Event::End) {
            self.fail_after_panic();
        }
        is_news
    }

    #[inline]
    pub fn announce_drain(self: &Rc<Self>) {
        if self.outgoing.owes_drain.get() && self.outgoing.can_take_more() {
            self.outgoing.owes_drain.set(false);
            // If the listeners neither end it nor fill the queue again, this is the last handle.
            let _response = Response::new(self);
            if self.outgoing.is_open() && !self.outgoing.listeners.emit(Event::Drain) {
                self.fail_after_panic();
            }
        }
    }

    /// Tells the listeners that the response is over, if it now is. While the queue is full it is
    /// not, which is what stops a client that pipelines requests and reads nothing.
    #[inline]
    pub fn close_response(&self) -> bool {
        let outgoing = &self.outgoing;
        if outgoing.stage.get() != Stage::Ended || outgoing.wire_is_full.get() {
            return false;
        }
        outgoing.stage.set(Stage::Over);
        #[cfg(feature = "compression")]
        outgoing.compressor.take();
        let error = outgoing.error();
        if error.is_none() {
            outgoing.listeners.emit(Event::Flushed);
        }
        outgoing.listeners.emit(Event::Close(error.as_ref()));
        true
    }

    /// Answers with a 101 that switches to `protocol`, or with none, the 200 that opens a tunnel.
    pub fn hand_over(&self, protocol: Option<&str>) -> io::Result<Socket> {
        let (outgoing, status) = (&self.outgoing, if protocol.is_some() { 101 } else { 200 });
        if !outgoing.is_open() || outgoing.has_started() {
            let has_begun =
                || io::Error::other("too late to take the socket: the response has begun");
            return Err(outgoing.error().unwrap_or_else(has_begun));
        }
        if let Some(protocol) = protocol {
            outgoing.reply.borrow_mut().fields.remove("Upgrade");
            self.change_head(|reply| reply.fields.set("Upgrade", protocol.as_bytes()));
            if let Some(error) = outgoing.error() {
                return Err(io::Error::new(io::ErrorKind::InvalidInput, error));
            }
        }
        let socket = self.wire.hand_over(self, &outgoing.reply.borrow(), status)?;
        outgoing.reply.borrow_mut().has_started = true;
        outgoing.sent_status.set(Some(status));
        outgoing.stage.set(Stage::HandedOver);
        self.abandon_body(io::Error::other("the connection has left HTTP"));
        self.wake();
        Ok(socket)
    }
}
