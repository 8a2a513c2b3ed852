//! The inbox: the one part of a loop that other threads may touch.
//!
//! A sender pushes a job under a lock, and wakes the loop only if the inbox was empty, so a burst
//! costs one system call. The loop takes all the jobs at once and runs them in the poll phase.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::scope::{Origin, callback_scope};
use super::state::{with_loop, with_loop_or_panic};
use super::ticks::SPARE_CALLBACKS;
use super::time_slice::TimeSlice;

/// No watcher has this slot.
pub(super) const TOKEN: mio::Token = mio::Token(usize::MAX);

pub(crate) struct Job {
    run: Box<dyn FnOnce() + Send>,
    origin: Origin,
}

pub(crate) struct Inbox {
    /// `None` once the loop has gone.
    jobs: Mutex<Option<VecDeque<Job>>>,
    waker: mio::Waker,
    /// How many senders are keeping the loop alive.
    senders: AtomicUsize,
}

impl Inbox {
    /// Queues `job` for the loop. Fails if the loop has gone.
    pub fn post(&self, origin: Origin, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let job = Job { run: Box::new(job), origin };
        let mut guard = self.lock();
        let Some(jobs) = guard.as_mut() else {
            return Err(io::Error::new(io::ErrorKind::BrokenPipe, "the event loop has ended"));
        };
        jobs.push_back(job);
        let first = jobs.len() == 1;
        drop(guard);
        if first { self.waker.wake() } else { Ok(()) }
    }

    /// Whether the caller is on the thread of this inbox's loop.
    pub fn is_this_threads(self: &Arc<Self>) -> bool {
        with_loop(|state| Arc::ptr_eq(&state.mail.inbox, self)) == Some(true)
    }

    /// Refuses jobs from now on, unless one has just arrived.
    pub(super) fn close_if_empty(&self) -> bool {
        let mut jobs = self.lock();
        jobs.take_if(|jobs| jobs.is_empty());
        jobs.is_none()
    }

    fn lock(&self) -> MutexGuard<'_, Option<VecDeque<Job>>> {
        // No user code runs under this lock, so it cannot be left half changed.
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The loop's side of the inbox.
pub(crate) struct Mail {
    pub inbox: Arc<Inbox>,
    /// Jobs taken from the inbox and not yet run.
    backlog: VecDeque<Job>,
    /// The waker fired, and the inbox has not been emptied since.
    pub woken: bool,
}

impl Mail {
    pub fn new(registry: &mio::Registry) -> io::Result<Self> {
        let inbox = Inbox {
            jobs: Mutex::new(Some(VecDeque::new())),
            waker: mio::Waker::new(registry, TOKEN)?,
            senders: AtomicUsize::new(0),
        };
        Ok(Self { inbox: Arc::new(inbox), backlog: VecDeque::new(), woken: false })
    }

    pub fn has_backlog(&self) -> bool {
        self.woken || !self.backlog.is_empty()
    }

    /// Whether a job is waiting, or a sender has promised one.
    pub fn is_expected(&self) -> bool {
        // In this order: a sender posts first and leaves afterwards.
        self.inbox.senders.load(Ordering::Acquire) > 0
            || self.inbox.lock().as_ref().is_some_and(|jobs| !jobs.is_empty())
    }

    /// Refuses jobs from now on, and returns those that will never run.
    pub fn close(&mut self) -> Vec<Job> {
        self.backlog.drain(..).chain(self.inbox.lock().take().into_iter().flatten()).collect()
    }

    fn collect(&mut self) {
        if self.backlog.is_empty() && std::mem::take(&mut self.woken) {
            self.backlog.shrink_to(SPARE_CALLBACKS);
            if let Some(jobs) = self.inbox.lock().as_mut() {
                std::mem::swap(jobs, &mut self.backlog);
            }
        }
    }
}

pub(super) fn run_jobs() {
    with_loop_or_panic(|state| state.mail.collect());
    let mut slice = TimeSlice::new();
    while let Some(job) = with_loop_or_panic(|state| state.mail.backlog.pop_front()) {
        callback_scope(job.origin, job.run);
        if slice.is_spent() {
            break;
        }
    }
}
