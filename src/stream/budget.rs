//! The loop's memory budget: one bound on all the bytes that its clients can make it hold.
//!
//! Two things count, and only with the bytes that are really there:
//!
//! - A [`Backlog`] is what has been written to a client that is not taking it. Past the budget, the
//!   connection with the largest stalled one is closed.
//! - An [`Intake`] is a body or a message that is being gathered. Near the budget it has to wait, and
//!   nearer still, it is refused. The oldest can always go on, so those that wait cannot block each other.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::{Endpoint, Socket};
use crate::extend::{loop_local, recent_uptime, unreferenced_promise, uptime};
use crate::{Promise, Resolver};

/// The default for [`set_memory_budget`].
pub const MEMORY_BUDGET: usize = 512 * 1024 * 1024;

/// A body or a message of up to this size never waits, so small requests are served throughout.
const SMALL_BYTES: usize = 64 * 1024;

/// How long an intake waits for room before it is refused. Clients rarely wait much longer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// How many of the largest backlogs are compared, which bounds the work of choosing one.
const CANDIDATES_FOR_CLOSING: usize = 256;

/// Sets how many bytes all the clients of this loop's servers can make it hold, in queued writes,
/// collected bodies and WebSocket messages. The default is [`MEMORY_BUDGET`].
#[track_caller]
pub fn set_memory_budget(bytes: usize) {
    let budget = loop_local::<Budget>();
    budget.limit.set(bytes);
    budget.wake_those_who_fit();
}

/// What [`inspect::memory`](crate::inspect::memory) found, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// What [`set_memory_budget`] has set.
    pub budget: usize,
    /// In buffers that were written to clients, and that the system has yet to take in full.
    pub backlogs: usize,
    /// In bodies and WebSocket messages that are being gathered or handled.
    pub bodies: usize,
    /// How many of those are waiting for room.
    pub waiting: usize,
}

/// How much of this loop's memory budget is in use.
/// *(feature `net`)*
#[track_caller]
pub fn memory() -> Memory {
    let budget = loop_local::<Budget>();
    let waiting = budget.waiting.borrow().len();
    let (backlogs, bodies) = (budget.backlog_bytes.get(), budget.intake_bytes.get());
    Memory { budget: budget.limit.get(), backlogs, bodies, waiting }
}

struct Budget {
    limit: Cell<usize>,
    backlog_bytes: Cell<usize>,
    intake_bytes: Cell<usize>,
    /// By size, and then by number, since a socket and its protocol may each have one.
    backlogs: RefCell<BTreeMap<(usize, u64), Reader>>,
    next_backlog: Cell<u64>,
    /// The numbers of the intakes that are not small. The lowest is the oldest.
    large: RefCell<BTreeSet<u64>>,
    waiting: RefCell<BTreeMap<u64, Resolver<()>>>,
}

/// Whom a backlog waits for, and the loop's uptime when it began or last shrank.
#[derive(Clone, Copy)]
struct Reader {
    socket: Socket,
    since: Duration,
}

impl Default for Budget {
    fn default() -> Self {
        let (backlog_bytes, intake_bytes, backlogs, next_backlog, large, waiting) =
            Default::default();
        Self {
            limit: MEMORY_BUDGET.into(),
            backlog_bytes,
            intake_bytes,
            backlogs,
            next_backlog,
            large,
            waiting,
        }
    }
}

impl Budget {
    /// A reply that is larger than the whole budget is left out. It is accepted, but only one such.
    fn used(&self) -> usize {
        let oversized = self.oversized().unwrap_or(0);
        self.intake_bytes.get() + self.backlog_bytes.get() - oversized
    }

    fn oversized(&self) -> Option<usize> {
        let largest = self.backlogs.borrow().last_key_value().map(|((bytes, _), _)| *bytes);
        largest.filter(|bytes| *bytes > self.limit.get())
    }

    /// Stops counting a backlog, if it is still counted, and returns its socket.
    fn remove_backlog(&self, (bytes, number): (usize, u64)) -> Option<Socket> {
        let reader = self.backlogs.borrow_mut().remove(&(bytes, number))?;
        self.backlog_bytes.update(|total| total - bytes);
        Some(reader.socket)
    }

    /// Of the large backlogs, the one whose size times its time without progress is greatest. So a
    /// client that is reading outlasts those that are not.
    fn worst_backlog(&self) -> Option<(usize, u64)> {
        let (backlogs, spared) = (self.backlogs.borrow(), usize::from(self.oversized().is_some()));
        let candidates = backlogs.iter().rev().skip(spared).take(CANDIDATES_FOR_CLOSING);
        let now = uptime();
        let harm = |&(&(bytes, _), reader): &(&(usize, u64), &Reader)| {
            let stalled_for =
                now.saturating_sub(reader.socket.stalled_since().unwrap_or(reader.since));
            (bytes as u128 * stalled_for.as_micros(), bytes)
        };
        candidates.max_by_key(harm).map(|(key, _)| *key)
    }

    /// Each waiting intake has read one piece too many, so they stop an eighth short of the limit.
    fn reserve(&self) -> usize {
        self.limit.get() / 8
    }

    fn has_room(&self) -> bool {
        self.used() <= self.limit.get() - self.reserve()
    }

    fn wake_those_who_fit(&self) {
        let mut waiting = self.waiting.borrow_mut();
        let woken: Vec<_> = if !waiting.is_empty() && self.has_room() {
            std::mem::take(&mut *waiting).into_values().collect()
        } else {
            self.large
                .borrow()
                .first()
                .and_then(|oldest| waiting.remove(oldest))
                .into_iter()
                .collect()
        };
        drop(waiting);
        woken.into_iter().for_each(|resolver| resolver.resolve(()));
    }
}

pub(crate) fn over_budget() -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, "the server's memory budget is used up")
}

/// Bytes that wait for one socket's peer, counted for as long as this lives.
pub(crate) struct Backlog {
    budget: Rc<Budget>,
    reader: Reader,
    bytes: usize,
    number: u64,
}

impl Backlog {
    pub fn new(socket: Socket) -> Self {
        let budget = loop_local::<Budget>();
        let number = budget.next_backlog.replace(budget.next_backlog.get() + 1);
        Self { budget, reader: Reader { socket, since: Duration::ZERO }, bytes: 0, number }
    }

    pub fn set(&mut self, bytes: usize) {
        let (budget, before) = (&self.budget, std::mem::replace(&mut self.bytes, bytes));
        budget.remove_backlog((before, self.number));
        if before == 0 || bytes < before {
            self.reader.since = recent_uptime();
        }
        if bytes > 0 {
            budget.backlogs.borrow_mut().insert((bytes, self.number), self.reader);
            budget.backlog_bytes.update(|total| total + bytes);
        }
        if bytes < before {
            budget.wake_those_who_fit();
        }
    }

    /// [`set`](Self::set), and then [`shed_backlogs`] if it has grown.
    #[cfg(any(feature = "compression", feature = "http2"))]
    #[inline]
    pub fn set_and_enforce(&mut self, bytes: usize) {
        let before = self.bytes;
        if bytes != before {
            self.set(bytes);
        }
        if bytes > before {
            shed_backlogs();
        }
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Closes the connections with the worst backlogs until the rest fit. No socket may be borrowed.
pub(super) fn shed_backlogs() {
    let budget = loop_local::<Budget>();
    while budget.used() > budget.limit.get() && budget.backlog_bytes.get() > budget.reserve() {
        let Some(socket) = budget.worst_backlog().and_then(|it| budget.remove_backlog(it)) else {
            return;
        };
        socket.abort(over_budget());
        budget.wake_those_who_fit();
    }
}

/// The bytes of one body or message, counted for as long as this lives.
pub(crate) struct Intake {
    budget: Rc<Budget>,
    bytes: usize,
    /// Its place among the large ones, once it is one.
    number: Option<u64>,
}

pub(crate) enum Verdict {
    GoOn,
    /// Stop reading until this resolves. An error is a refusal.
    Wait(Promise<io::Result<()>>),
    Refuse(io::Error),
}

impl Intake {
    pub fn new() -> Self {
        Self { budget: loop_local(), bytes: 0, number: None }
    }

    /// Counts `bytes` in all, and says whether more may be read.
    pub fn set(&mut self, bytes: usize) -> Verdict {
        let budget = &self.budget;
        let before = std::mem::replace(&mut self.bytes, bytes);
        budget.intake_bytes.update(|total| total - before + bytes);
        if bytes <= SMALL_BYTES {
            if let Some(number) = self.number.take() {
                budget.large.borrow_mut().remove(&number);
                let _no_longer_waiting = budget.waiting.borrow_mut().remove(&number);
                budget.wake_those_who_fit();
            }
            return Verdict::GoOn;
        }
        let mut large = budget.large.borrow_mut();
        let number = *self.number.get_or_insert_with(|| large.last().map_or(0, |last| last + 1));
        large.insert(number);
        if large.first() == Some(&number) || budget.has_room() {
            Verdict::GoOn
        } else if budget.used() > budget.limit.get() - budget.reserve() / 2 {
            // The other half of the reserve is for the oldest, which is still growing.
            Verdict::Refuse(over_budget())
        } else {
            let (room, resolver) = unreferenced_promise();
            budget.waiting.borrow_mut().insert(number, resolver);
            let room = room.timeout(LONGEST_WAIT).map(|waited| waited.map_err(|_| over_budget()));
            Verdict::Wait(room.describe_errors_with(|_| None))
        }
    }
}

impl Drop for Intake {
    fn drop(&mut self) {
        self.set(0);
    }
}
