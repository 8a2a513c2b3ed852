//! A response's body, on its way from the connection to its listeners.
//!
//! What arrives before it is asked for waits here, and the connection is paused, so at most one
//! read ever waits. A small body thus frees its connection at once, whether or not it is read.
//! Compression is undone on the way out, so that a small input cannot unfold in memory.

use std::cell::{Cell, OnceCell, RefCell};
use std::io::{self, ErrorKind};
use std::rc::{Rc, Weak};

use super::codings::Coding;
use super::decoder::Decoder;
use crate::extend::has_loop;
use crate::http::Fields;
use crate::stream::copy_error;
use crate::stream::feed::Feed;
use crate::{TimeSlice, set_immediate};

/// The most of an unwanted body that is read to keep its connection. Beyond it, a new one is cheaper.
const MAX_DISCARDED_BYTES: usize = 64 * 1024;

pub(super) struct Body {
    pub feed: Feed,
    pub trailers: OnceCell<Fields>,
    /// There until the last byte has come.
    supplier: RefCell<Option<Weak<dyn Supplier>>>,
    flowing: Cell<bool>,
    waiting: RefCell<Decoder>,
    /// The last `ClientResponse` has been dropped.
    is_orphaned: Cell<bool>,
    /// Set once nobody can ask for it any more.
    discarded: Cell<Option<usize>>,
    /// Comes after the bytes that arrived before it.
    error: RefCell<Option<io::Error>>,
    pump_requested: Cell<bool>,
}

/// What a body asks of the transfer that brings it.
pub(super) trait Supplier {
    /// Starts or stops the pieces. They flow at first.
    fn set_flowing(&self, flowing: bool);

    /// Lets the loop end before the body has.
    fn unref(&self);

    fn abort(&self, error: io::Error);
}

impl Body {
    pub fn new(supplier: Weak<dyn Supplier>, codings: &[Coding]) -> Self {
        Self {
            feed: Feed::default(),
            trailers: OnceCell::new(),
            supplier: RefCell::new(Some(supplier)),
            flowing: Cell::new(true),
            waiting: RefCell::new(Decoder::new(codings)),
            is_orphaned: Cell::new(false),
            discarded: Cell::new(None),
            error: RefCell::new(None),
            pump_requested: Cell::new(false),
        }
    }

    fn supplier(&self) -> Option<Rc<dyn Supplier>> {
        self.supplier.borrow().as_ref()?.upgrade()
    }

    fn stop_supplier(&self, error: io::Error) {
        self.supplier().inspect(|supplier| supplier.abort(error));
        self.supplier.take();
    }

    pub fn push(self: &Rc<Self>, piece: &[u8]) {
        if let Some(discarded) = self.discarded.get() {
            self.discarded.set(Some(discarded + piece.len()));
            if discarded + piece.len() > MAX_DISCARDED_BYTES {
                self.stop_supplier(io::Error::other("the response was dropped unread"));
            }
        } else if self.feed.is_flowing()
            && !self.feed.has_returned_bytes()
            && self.waiting.borrow().is_idle()
        {
            self.deliver(piece);
            self.adjust_flow();
        } else {
            self.waiting.borrow_mut().input().bytes.extend(piece);
            self.pump();
        }
    }

    /// Lets go of the supplier, leaving it flowing.
    pub fn detach(&self) {
        self.set_flowing(true);
        self.supplier.take();
    }

    /// No more will arrive: the body is complete, with these trailers, or has failed.
    pub fn finish(self: &Rc<Self>, outcome: io::Result<Option<Fields>>) {
        match outcome {
            Ok(trailers) => {
                self.waiting.borrow_mut().input().complete = true;
                trailers.map(|trailers| self.trailers.set(trailers));
            }
            Err(error) => _ = self.error.borrow_mut().get_or_insert(error),
        }
        self.pump();
    }

    pub fn abort(self: &Rc<Self>, error: io::Error) {
        if self.feed.fail(copy_error(&error)) {
            self.stop_supplier(error);
            self.request_pump();
        }
    }

    /// Called when the last `ClientResponse` is dropped.
    pub fn discard_unless_asked_for(&self) {
        self.is_orphaned.set(true);
        self.adjust_flow();
    }

    /// Called after a change that may let waiting bytes, or the end, through.
    pub fn wake(self: &Rc<Self>) {
        if self.supplier.borrow().is_none()
            || self.feed.has_returned_bytes()
            || !self.waiting.borrow().is_idle()
        {
            self.request_pump();
        }
        self.adjust_flow();
    }

    pub fn adjust_flow(&self) {
        // Not only at the drop, since a listener that is about to leave may still have been there.
        if self.is_orphaned.get() && self.discarded.get().is_none() && !self.feed.is_asked_for() {
            self.discarded.set(Some(0));
            self.set_flowing(true);
            // Nobody is waiting for these bytes, so the loop need not either.
            self.supplier().inspect(|supplier| supplier.unref());
        }
        let keeping_up = self.feed.is_flowing() && !self.pump_requested.get();
        self.set_flowing(keeping_up || self.discarded.get().is_some());
    }

    fn set_flowing(&self, flowing: bool) {
        if self.flowing.replace(flowing) != flowing {
            self.supplier().inspect(|supplier| supplier.set_flowing(flowing));
        }
    }

    fn request_pump(self: &Rc<Self>) {
        if has_loop() && !self.pump_requested.replace(true) {
            let body = Rc::clone(self);
            set_immediate(move || {
                body.pump_requested.set(false);
                body.pump();
            });
        }
    }

    /// Delivers what waits, for as long as it is wanted, and then the end if that has come.
    fn pump(self: &Rc<Self>) {
        let (mut slice, mut piece) = (TimeSlice::new(), Vec::new());
        while self.feed.is_flowing() {
            if self.feed.has_returned_bytes() {
                self.check(self.feed.deliver_returned());
                continue;
            }
            let read = self.waiting.borrow_mut().read_piece(&mut piece);
            match read {
                Ok(0) => _ = self.feed.end(),
                Ok(count) => self.deliver(&piece[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() != ErrorKind::WouldBlock => self.abort(error),
                Err(_) => match self.error.take() {
                    Some(error) => _ = self.feed.fail(error),
                    None => break,
                },
            }
            if slice.is_spent() {
                self.request_pump();
                break;
            }
        }
        self.feed.announce_failure();
        self.adjust_flow();
    }

    fn deliver(self: &Rc<Self>, piece: &[u8]) {
        self.check(self.feed.deliver(piece));
    }

    fn check(self: &Rc<Self>, listeners_finished: bool) {
        if !listeners_finished {
            self.abort(io::Error::other("a listener panicked"));
        }
    }
}
