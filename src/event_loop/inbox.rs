//! The inbox: the one part of a loop that other threads may touch.
//!
//! A sender pushes a job under a lock. The loop takes all the jobs at once, and runs them in the
//! poll phase. It asks to be woken only when it is about to sleep, and the first sender to see that
//! does so: while the loop is awake, a job costs no system call.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::batch::{Batch, Row};
use super::queue::SPARE_ENTRIES;
use super::scope::{Call, Origin, run_callback};
use super::spin;
use super::state::{with_loop, with_loop_or_panic};
use super::time_slice::TimeSlice;
use crate::inspect::probe::{self, Event};
use crate::lock::lock;

/// No watcher has this slot, so its event does nothing but end the sleep.
const TOKEN: mio::Token = mio::Token(usize::MAX);

/// Each batch, its line, and how many of its jobs have run.
type Jobs = VecDeque<(Box<dyn Batch + Send>, Origin, usize)>;

/// Aligned so that its lock does not share a cache line with its `Arc`'s counts.
#[repr(align(64))]
pub(crate) struct Inbox {
    queue: Mutex<Shared>,
    /// Lets the loop look without taking the lock. It changes only under the lock.
    has_jobs: AtomicBool,
    waker: mio::Waker,
}

#[derive(Default)]
struct Shared {
    jobs: Jobs,
    wake_wanted: bool,
    closed: bool,
    /// The senders that keep the loop alive, counted by the line that made them.
    senders: BTreeMap<Origin, usize>,
}

impl Inbox {
    /// Queues `job` for the loop. Fails if the loop has gone.
    #[inline]
    pub fn post(&self, origin: Origin, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.push(origin, job, false)
    }

    /// [`post`](Self::post), and refuses all later jobs.
    pub fn post_last(&self, origin: Origin, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.push(origin, job, true)
    }

    #[cfg(feature = "net")]
    pub fn is_open(&self) -> bool {
        !lock(&self.queue).closed
    }

    pub fn add_sender(&self, origin: Origin) {
        *lock(&self.queue).senders.entry(origin).or_default() += 1;
    }

    pub fn senders(&self) -> Vec<Origin> {
        lock(&self.queue).senders.iter().flat_map(|(origin, count)| vec![*origin; *count]).collect()
    }

    pub fn remove_sender(&self, origin: Origin) {
        let senders = &mut lock(&self.queue).senders;
        senders.entry(origin).and_modify(|count| *count -= 1);
        senders.retain(|_, count| *count > 0);
        if senders.is_empty() {
            // The loop may be asleep with nothing else to wait for. Nobody is left to hear of a failure.
            let _ = self.waker.wake();
        }
    }

    /// Whether the caller is on the thread of this inbox's loop.
    pub fn is_this_threads(self: &Arc<Self>) -> bool {
        with_loop(|state| Arc::ptr_eq(&state.mail.inbox, self)) == Some(true)
    }

    /// Refuses jobs from now on, unless one has just arrived.
    pub fn close_if_empty(&self) -> bool {
        let mut queue = lock(&self.queue);
        queue.closed |= queue.jobs.is_empty();
        queue.jobs.is_empty()
    }

    #[inline]
    fn push(
        &self,
        origin: Origin,
        job: impl FnOnce() + Send + 'static,
        then_close: bool,
    ) -> io::Result<()> {
        let mut queue = lock(&self.queue);
        if queue.closed {
            return Err(io::Error::new(io::ErrorKind::BrokenPipe, "the event loop has ended"));
        }
        let refused = match queue.jobs.back().filter(|(_, line, _)| std::ptr::eq(*line, origin)) {
            Some((batch, ..)) => Row::append(&**batch, job),
            None => Err(job),
        };
        if let Err(job) = refused {
            queue.jobs.push_back((Box::new(Row::of(job)), origin, 0));
        }
        queue.closed = then_close;
        self.has_jobs.store(true, Ordering::Relaxed);
        let wake = std::mem::take(&mut queue.wake_wanted);
        drop(queue);
        spin::expect_reply();
        if wake { self.waker.wake() } else { Ok(()) }
    }
}

/// The inbox of this thread's loop.
#[track_caller]
pub(crate) fn current() -> Arc<Inbox> {
    with_loop_or_panic(|state| Arc::clone(&state.mail.inbox))
}

/// The loop's side of the inbox.
pub(crate) struct Mail {
    pub inbox: Arc<Inbox>,
    /// Jobs taken from the inbox and not yet run.
    backlog: Jobs,
}

impl Mail {
    pub fn new(registry: &mio::Registry) -> io::Result<Self> {
        let inbox = Inbox {
            queue: Mutex::new(Shared { wake_wanted: true, ..Shared::default() }),
            has_jobs: AtomicBool::new(false),
            waker: mio::Waker::new(registry, TOKEN)?,
        };
        Ok(Self { inbox: Arc::new(inbox), backlog: Jobs::new() })
    }

    #[inline]
    pub fn has_jobs(&self) -> bool {
        !self.backlog.is_empty() || self.inbox.has_jobs.load(Ordering::Relaxed)
    }

    /// Makes the next job wake the poll. If one has slipped in already, this does so for it.
    pub fn ask_to_be_woken(&self) -> io::Result<()> {
        let mut queue = lock(&self.inbox.queue);
        queue.jobs.shrink_to(SPARE_ENTRIES);
        queue.wake_wanted = queue.jobs.is_empty();
        if queue.wake_wanted { Ok(()) } else { self.inbox.waker.wake() }
    }

    /// Whether a job is waiting, or a sender has promised one.
    pub fn is_expected(&self) -> bool {
        let queue = lock(&self.inbox.queue);
        !queue.senders.is_empty() || !queue.jobs.is_empty()
    }

    /// Refuses jobs from now on, and returns those that will never run.
    pub fn close(&mut self) -> Vec<impl Sized + use<>> {
        let mut queue = lock(&self.inbox.queue);
        queue.closed = true;
        self.backlog.drain(..).chain(queue.jobs.drain(..)).collect()
    }

    pub fn release_spare_memory(&mut self) {
        self.backlog.shrink_to(SPARE_ENTRIES);
    }

    fn collect(&mut self) {
        if self.backlog.is_empty() && self.has_jobs() {
            let mut queue = lock(&self.inbox.queue);
            std::mem::swap(&mut queue.jobs, &mut self.backlog);
            self.inbox.has_jobs.store(false, Ordering::Relaxed);
            drop(queue);
            if probe::is_observed() {
                for (batch, origin, _) in &self.backlog {
                    (0..batch.len()).for_each(|_| probe::note(|| Event::Queued(Call::Job, origin)));
                }
            }
        }
    }
}

pub(super) fn run_jobs() {
    with_loop_or_panic(|state| state.mail.collect());
    let mut slice = TimeSlice::new();
    while let Some((batch, origin, done)) =
        with_loop_or_panic(|state| state.mail.backlog.pop_front())
    {
        let length = batch.len();
        for index in done..length {
            run_callback(Call::Job, origin, || batch.run(index));
            if slice.is_spent() {
                let rest = (index + 1 < length).then_some((batch, origin, index + 1));
                return with_loop_or_panic(|state| {
                    rest.into_iter().for_each(|rest| state.mail.backlog.push_front(rest))
                });
            }
        }
    }
}
