//! The outgoing half of an exchange: the response, and what becomes of one that goes wrong.
//!
//! A client must never take a broken response for a whole one. Until the head has gone, a failure
//! is answered with an error status. After that the only honest signal left is to close the
//! connection before the body's end.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use super::Response;
use super::connection::Connection;
use super::exchange::Exchange;
use super::h1::{Circumstances, Frame, Misuse, ResponseWriter, reason_phrase};
use crate::net::Socket;
use crate::stream::listeners::Listeners;
use crate::stream::{Endpoint, Event, Events, Source, copy_error};

/// How much of a body that is left out, as for `HEAD`, a handler may stream before it is stopped.
/// Nothing pushes back on bytes that are not sent, so an endless stream would never yield.
const MAX_OMITTED_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub(super) struct Outgoing {
    pub listeners: Listeners,
    pub writer: RefCell<ResponseWriter>,
    pub stage: Cell<Stage>,
    /// How many `Response`s there are. When the last is dropped, nobody can answer any more.
    pub handles: Cell<usize>,
    pub queue: Cell<Queue>,
    pub aborted: Cell<bool>,
    /// The handler has called `end`, whether or not there was still a client to hear it.
    pub was_ended: Cell<bool>,
    /// The client finished sending before the head had gone, and so has probably left.
    pub client_has_left: Cell<bool>,
    /// The body stops short, so the connection must end.
    cut_short: Cell<bool>,
    omitted: Cell<usize>,
    error: RefCell<Option<io::Error>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stage {
    #[default]
    Open,
    /// Nothing more can be written, and the listeners have yet to hear of it.
    Ended,
    Over,
    /// The socket belongs to the handler now.
    HandedOver,
}

/// The state of the socket's write queue, as far as this exchange has heard.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Queue {
    #[default]
    HasRoom,
    Full,
    JustDrained,
}

impl Outgoing {
    #[inline]
    pub fn restart(&mut self) {
        self.writer.get_mut().restart();
        self.stage.set(Stage::Open);
        self.queue.set(Queue::HasRoom);
        self.aborted.set(false);
        self.was_ended.set(false);
        self.client_has_left.set(false);
        self.cut_short.set(false);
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
        self.writer.borrow().has_started()
    }

    #[inline]
    pub fn promised_keep_alive(&self) -> bool {
        self.writer.borrow().keep_alive() && !self.cut_short.get()
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.writer.borrow().heap_bytes()
    }

    #[inline]
    pub fn error(&self) -> Option<io::Error> {
        self.aborted.get().then(|| self.error.borrow().as_ref().map(copy_error))?
    }

    /// Whether it has ended with an error's status.
    pub fn is_a_refusal(&self) -> bool {
        !self.is_open() && self.writer.borrow().status() >= 400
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
    pub fn change_head(&self, change: impl FnOnce(&mut ResponseWriter) -> Result<(), Misuse>) {
        self.change_response(|writer| {
            if writer.has_started() { self.ignore_late_change() } else { change(writer) }
        });
    }

    #[inline]
    pub fn change_response(&self, change: impl FnOnce(&mut ResponseWriter) -> Result<(), Misuse>) {
        if self.outgoing.is_open() {
            let changed = change(&mut self.outgoing.writer.borrow_mut());
            changed.unwrap_or_else(|misuse| self.fail_internally(misuse));
        }
    }

    #[cold]
    fn ignore_late_change(&self) -> Result<(), Misuse> {
        let (method, path) = (self.head.method(), self.head.path());
        log::warn!("{method} {path}: the head has been sent, so a change to it is ignored");
        Ok(())
    }

    #[inline]
    pub fn send(&self, piece: &[u8], last: bool) -> bool {
        self.send_with(piece.len(), last, |socket, frame| frame.write_to(socket, piece))
    }

    /// Frames a piece of `length` bytes for `write` to send. Returns whether there is room for more.
    #[inline]
    pub fn send_with(
        &self,
        length: usize,
        last: bool,
        write: impl FnOnce(Socket, Frame<'_>) -> bool,
    ) -> bool {
        if last {
            self.outgoing.was_ended.set(true);
            self.release_charges();
        }
        self.send_frame(length, last, write)
    }

    #[inline]
    fn send_frame(
        &self,
        length: usize,
        last: bool,
        write: impl FnOnce(Socket, Frame<'_>) -> bool,
    ) -> bool {
        let outgoing = &self.outgoing;
        if !outgoing.is_open() {
            return false;
        }
        if !last {
            self.send_continue_before_stream();
        }
        let mut writer = outgoing.writer.borrow_mut();
        if !writer.has_started() {
            self.finish_head(&mut writer, last.then_some(length as u64));
        }
        let sent = writer
            .frame(length, last)
            .map(|frame| (write(self.socket, frame), frame.carries_piece));
        drop(writer);
        let (has_room, carried) = match sent {
            Ok(sent) => sent,
            Err(misuse) => {
                outgoing.cut_short.set(true);
                self.fail_internally(misuse);
                return false;
            }
        };
        if !has_room {
            outgoing.queue.set(Queue::Full);
        }
        if last {
            outgoing.stage.set(Stage::Ended);
            self.wake();
        } else if !carried
            && outgoing.omitted.replace(outgoing.omitted.get() + length) > MAX_OMITTED_BYTES
        {
            self.abort_response(io::Error::other("this response has no body"));
            return false;
        }
        has_room
    }

    /// A streamed response may depend on the body, and after its head it is too late to ask.
    fn send_continue_before_stream(&self) {
        if self.outgoing.writer.borrow().status() < 300 {
            self.send_continue_if_owed();
        }
    }

    #[inline]
    fn finish_head(&self, writer: &mut ResponseWriter, whole_length: Option<u64>) {
        let answered = whole_length.is_some();
        let may_keep_alive = !self.shared.closing.get()
            && !self.outgoing.cut_short.get()
            && self.body_will_be_read(answered);
        let date = self.shared.date.get();
        let circumstances = Circumstances { request: &self.head, date_line: &date, may_keep_alive };
        writer.finish_head(circumstances, whole_length);
    }

    pub fn fail_response(&self, status: u16, error: io::Error) {
        let outgoing = &self.outgoing;
        if !outgoing.is_open() {
            return;
        }
        if outgoing.has_started() {
            outgoing.cut_short.set(true);
            if outgoing.writer.borrow().lasts_until_close() {
                self.socket.reset(); // An orderly close would pass for the body's end.
            } else if outgoing.queue.get() == Queue::Full {
                self.socket.destroy(); // The rest is not worth waiting for a slow client.
            }
        } else {
            outgoing.writer.borrow_mut().restart();
            self.change_head(|writer| {
                writer.set_status(status).and(writer.set_field("Content-Type", b"text/plain"))
            });
            // What went wrong inside the server is for its log, not for the client.
            let explanation =
                if status == 500 { reason_phrase(status).to_owned() } else { error.to_string() };
            // This is not the handler's `end`, so what is counted against the handler stays.
            let body = explanation + "\n";
            self.send_frame(body.len(), true, |socket, frame| {
                frame.write_to(socket, body.as_bytes())
            });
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
        self.outgoing.cut_short.set(true);
        self.outgoing.queue.set(Queue::HasRoom);
        self.abort_response(error);
    }

    /// The callback scope has logged the panic already.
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
            return self.fail(
                500,
                io::Error::new(io::ErrorKind::ConnectionAborted, "the client has left"),
            );
        }
        // A drain listener is lent a `Response`, so one that is about to run can still answer.
        if outgoing.is_open()
            && !(outgoing.queue.get() != Queue::HasRoom
                && outgoing.listeners.wanted().has(Events::DRAIN))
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
        if self.outgoing.queue.get() == Queue::JustDrained {
            self.outgoing.queue.set(Queue::HasRoom);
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
        if outgoing.stage.get() != Stage::Ended || outgoing.queue.get() != Queue::HasRoom {
            return false;
        }
        outgoing.stage.set(Stage::Over);
        let error = outgoing.error();
        if error.is_none() {
            outgoing.listeners.emit(Event::Flushed);
        }
        outgoing.listeners.emit(Event::Close(error.as_ref()));
        true
    }

    pub fn hand_over(&self, protocol: Option<&str>) -> io::Result<Socket> {
        let (outgoing, socket) = (&self.outgoing, self.socket);
        if !outgoing.is_open() || outgoing.has_started() || socket.has_ended() {
            return Err(io::Error::other(
                "too late to take the socket: the response has begun, or the client has left",
            ));
        }
        let sent =
            outgoing.writer.borrow_mut().finish_handover(protocol).map(|head| socket.write(head));
        if let Err(misuse) = sent {
            self.fail_internally(&misuse);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, misuse));
        }
        outgoing.stage.set(Stage::HandedOver);
        self.abandon_body(io::Error::other("the connection has left HTTP"));
        socket.set_allow_half_open(false);
        Connection::detach(socket);
        Ok(socket)
    }
}
