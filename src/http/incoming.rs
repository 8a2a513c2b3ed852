//! The incoming half of an exchange: the request's body.
//!
//! The body waits until the handler asks for it, so none is missed by a handler that first awaits
//! something else. If the response ends and nobody has asked, it is read and dropped, up to a
//! limit, because the next request lies behind it.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;

use super::exchange::Exchange;
use super::h1::{BodyDecoder, Fields, Framing, Malformed, RequestHead};
use crate::TimeSlice;
use crate::stream::endpoint::Pause;
use crate::stream::listeners::Listeners;
use crate::stream::{Event, Events};

pub(super) struct Incoming {
    pub listeners: Listeners,
    pub pause: Cell<Pause>,
    pub stage: Cell<Stage>,
    /// The client is holding the body back until it hears `100 Continue`.
    pub owes_continue: Cell<bool>,
    pub trailers: OnceCell<Box<Fields>>,
    decoder: RefCell<BodyDecoder>,
    complete: Cell<bool>,
    discarded: Cell<u64>,
    error: Cell<Option<io::Error>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Open,
    /// Given up on, and the listeners have yet to hear of it.
    Failing,
    Failed,
    Ended,
}

impl Default for Incoming {
    fn default() -> Self {
        Self {
            listeners: Listeners::default(),
            pause: Cell::default(),
            stage: Cell::new(Stage::Open),
            owes_continue: Cell::new(false),
            trailers: OnceCell::new(),
            decoder: RefCell::new(BodyDecoder::new(Framing::default())),
            complete: Cell::new(true),
            discarded: Cell::new(0),
            error: Cell::new(None),
        }
    }
}

impl Incoming {
    #[inline]
    pub fn restart(&mut self, head: &RequestHead) {
        self.pause.take();
        self.stage.set(Stage::Open);
        self.owes_continue.set(head.expects_continue());
        self.trailers.take();
        *self.decoder.get_mut() = BodyDecoder::new(head.framing());
        self.complete.set(self.decoder.get_mut().is_done());
        self.discarded.set(0);
    }

    #[inline]
    pub fn is_asked_for(&self) -> bool {
        self.listeners.wanted().has(Events::DATA | Events::END)
    }

    /// Whether its last byte has been taken off the connection.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.complete.get()
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        matches!(self.stage.get(), Stage::Ended | Stage::Failed)
    }

    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        self.decoder.borrow().remaining()
    }

    pub fn dismantle(&self) {
        if !self.is_over() {
            self.stage.set(Stage::Failed);
        }
        self.listeners.clear();
    }
}

impl Exchange {
    /// Whether [`read_body`](Self::read_body) would take input now.
    #[inline]
    pub fn wants_body(&self) -> bool {
        let incoming = &self.incoming;
        incoming.stage.get() == Stage::Open
            && if incoming.is_asked_for() {
                !incoming.pause.get().is_on()
            } else {
                !self.outgoing.is_open()
            }
    }

    /// Whether the rest of the body will be read, as keeping the connection requires. `answered`
    /// says that the response is ending, after which an unwanted body stays unwanted.
    #[inline]
    pub fn body_will_be_read(&self, answered: bool) -> bool {
        let incoming = &self.incoming;
        let small = |remaining: u64| remaining <= self.shared.limits.get().max_unwanted_body;
        if incoming.is_complete() {
            true
        } else if incoming.stage.get() != Stage::Open || incoming.owes_continue.get() {
            false
        } else if incoming.is_asked_for() {
            !(answered && incoming.pause.get().is_on())
        } else {
            !answered || incoming.remaining().is_none_or(small)
        }
    }

    pub fn send_continue_if_owed(&self) {
        if !self.outgoing.has_started() && self.incoming.owes_continue.replace(false) {
            self.socket.write("HTTP/1.1 100 Continue\r\n\r\n");
        }
    }

    #[inline]
    pub fn read_body(&self, input: &mut &[u8], slice: &mut TimeSlice) {
        let incoming = &self.incoming;
        while self.wants_body() {
            if incoming.is_complete() {
                return self.end_body();
            }
            if !incoming.is_asked_for() && !self.is_worth_discarding() {
                self.abandon_body(io::Error::other(
                    "the response ended, and the body was not wanted",
                ));
            } else if input.is_empty() || slice.is_spent() {
                return;
            } else {
                self.read_piece(input);
            }
        }
        if incoming.stage.get() == Stage::Failing {
            incoming.stage.set(Stage::Failed);
            incoming.listeners.emit(Event::Close(incoming.error.take().as_ref()));
        }
    }

    #[cold]
    pub fn abandon_body(&self, error: io::Error) {
        if self.incoming.stage.get() == Stage::Open {
            self.incoming.stage.set(Stage::Failing);
            self.incoming.error.set(Some(error));
            self.wake();
        }
    }

    pub fn reject(&self, malformed: Malformed) {
        self.fail(malformed.status(), malformed.into());
    }

    fn is_worth_discarding(&self) -> bool {
        self.outgoing.promised_keep_alive()
            && self.incoming.discarded.get() <= self.shared.limits.get().max_unwanted_body
    }

    #[inline(never)]
    fn read_piece(&self, input: &mut &[u8]) {
        let (incoming, available) = (&self.incoming, input.len());
        let mut decoder = incoming.decoder.borrow_mut();
        let decoded = decoder.decode(input, self.shared.limits.get().head);
        incoming.complete.set(decoder.is_done());
        if let Some(trailers) = decoder.take_trailers() {
            incoming.trailers.get_or_init(|| Box::new(trailers));
        }
        drop(decoder);
        match decoded {
            Err(malformed) => self.reject(malformed),
            Ok(_) if !incoming.is_asked_for() => {
                incoming.discarded.update(|bytes| bytes + (available - input.len()) as u64)
            }
            Ok([]) => {}
            Ok(piece) => self.tell_body_listeners(Event::Data(piece)),
        }
    }

    #[inline]
    fn end_body(&self) {
        let incoming = &self.incoming;
        incoming.stage.set(Stage::Ended);
        self.tell_body_listeners(Event::End);
        self.tell_body_listeners(Event::Close(None));
    }

    #[inline]
    fn tell_body_listeners(&self, event: Event<'_>) {
        if !self.incoming.listeners.emit(event) {
            self.fail_after_panic();
        }
    }
}
