//! One timer for the far-off deadlines of all a server's sockets.
//!
//! A timer costs about 70 bytes, which is a quarter of an idle connection. So a socket whose deadline
//! is far off sets none. The *sweep* visits every socket of the server in good time, and one whose
//! deadline has come close by then sets a timer of its own. Deadlines stay exact.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::Socket;
use super::deadlines::{NEVER, Nanos};
use crate::extend::set_time_limit;

/// Well under the default time limits, and long enough that the visits cost next to nothing.
const PERIOD: Nanos = 10_000_000_000;

/// About a fifth of a millisecond of work, so that a million sockets do not stall the loop.
const VISITS_PER_TURN: usize = 2048;

pub(crate) struct Sweep {
    sockets: Box<dyn Fn() -> Vec<Socket>>,
    /// `NEVER` while no socket relies on it.
    next_at: Cell<Nanos>,
}

impl Sweep {
    pub fn new(sockets: impl Fn() -> Vec<Socket> + 'static) -> Rc<Self> {
        Rc::new(Self { sockets: Box::new(sockets), next_at: Cell::new(NEVER) })
    }

    /// Whether the sockets will be visited no later than `deadline`.
    #[inline]
    pub(super) fn comes_by(self: &Rc<Self>, deadline: Nanos, now: Nanos) -> bool {
        if self.next_at.get() == NEVER && deadline >= now + PERIOD {
            self.schedule(now);
        }
        self.next_at.get() <= deadline
    }

    #[cold]
    fn schedule(self: &Rc<Self>, now: Nanos) {
        self.next_at.set(now + PERIOD);
        let sweep = Rc::clone(self);
        set_time_limit(Duration::from_nanos(PERIOD), move || {
            sweep.next_at.set(NEVER);
            visit((sweep.sockets)());
        });
    }
}

/// A socket that settles looks at its deadlines again.
fn visit(mut sockets: Vec<Socket>) {
    let batch = sockets.len().saturating_sub(VISITS_PER_TURN)..;
    sockets.drain(batch).for_each(|socket| socket.change(|_| {}));
    if !sockets.is_empty() {
        set_time_limit(Duration::ZERO, move || visit(sockets));
    }
}
