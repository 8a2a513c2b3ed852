//! The calls that wait for a connection's handshake, or for one of its streams, in order of arrival.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::Written;
use super::connection::Connection;
use crate::extend::uptime;
use crate::http::client::body::Body;
use crate::http::client::call::Call;
use crate::http::client::transfer::Transfer;

#[derive(Default)]
pub(super) struct Queue {
    /// By number, so that cancelling one of thousands takes no search.
    calls: RefCell<BTreeMap<u64, Rc<Waiting>>>,
    next_number: Cell<u64>,
    last_moved: Cell<Duration>,
}

/// The transfer of a call that has sent nothing yet.
pub(super) struct Waiting {
    pub call: Rc<Call>,
    connection: Weak<Connection>,
    number: u64,
    since: Duration,
    written: RefCell<Written>,
}

impl Queue {
    pub fn push(&self, call: &Rc<Call>, connection: &Rc<Connection>) -> Weak<Waiting> {
        let waiting = Rc::new(Waiting {
            call: Rc::clone(call),
            connection: Rc::downgrade(connection),
            number: self.next_number.replace(self.next_number.get() + 1),
            since: uptime(),
            written: RefCell::default(),
        });
        self.calls.borrow_mut().insert(waiting.number, Rc::clone(&waiting));
        Rc::downgrade(&waiting)
    }

    pub fn pop(&self) -> Option<Rc<Waiting>> {
        self.calls.borrow_mut().pop_first().map(|(_, waiting)| waiting)
    }

    pub fn is_empty(&self) -> bool {
        self.calls.borrow().is_empty()
    }

    /// A call has got its stream, which is progress for all those behind it.
    pub fn note_progress(&self) {
        self.last_moved.set(uptime());
    }

    /// For how long the first call has made no progress.
    pub fn stalled_for(&self) -> Option<Duration> {
        let since = self.calls.borrow().first_key_value()?.1.since;
        Some(uptime().saturating_sub(since.max(self.last_moved.get())))
    }
}

impl Waiting {
    /// `start` gives the call its next transfer.
    pub fn move_on(&self, start: impl FnOnce(&Rc<Call>)) {
        start(&self.call);
        self.written.take().hand_to(&self.call);
    }
}

impl Transfer for Waiting {
    fn write(&self, piece: &[u8], last: bool) -> bool {
        self.written.borrow_mut().push(piece, last);
        self.has_room()
    }

    fn has_room(&self) -> bool {
        self.written.borrow().has_room()
    }

    fn body(&self) -> Option<Rc<Body>> {
        None
    }

    fn cancel(&self, _: io::Error) {
        if let Some(connection) = self.connection.upgrade() {
            connection.queue.calls.borrow_mut().remove(&self.number);
            connection.settle_soon();
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.call.dismantle_if_on(self);
    }
}
