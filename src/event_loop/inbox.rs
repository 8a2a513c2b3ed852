//! The inbox: the one part of a loop that other threads may touch.
//!
//! A sender pushes a closure, called a *job*, under a lock. The loop takes all the jobs at once, and
//! runs them in the poll phase. It asks to be woken only when it is about to sleep, and the first
//! sender to see that does so. While the loop is awake, a job therefore costs no system call.

use std::collections::BTreeMap;
use std::io;
use std::mem::take;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::observer::{Call, Detail};
use super::state::State;
use crate::lock::lock;
use crate::speed::{SendQueue, spin};
use crate::{Origin, TimeSlice};

/// Ends the loop's sleep from any thread, by making ready a descriptor that the poll watches.
pub(crate) type Wake = Box<dyn Fn() -> io::Result<()> + Send + Sync>;

pub(crate) struct Inbox {
    pub shared: Mutex<Shared>,
    /// Lets the loop look without taking the lock. It changes only under the lock.
    has_jobs: AtomicBool,
    pub wake: Wake,
}

#[derive(Default)]
pub(crate) struct Shared {
    jobs: SendQueue,
    wake_wanted: bool,
    pub closed: bool,
    /// The senders that keep the loop alive, counted by where they were made.
    pub senders: BTreeMap<Origin, usize>,
}

impl Inbox {
    pub fn new(wake: Wake) -> Self {
        let shared = Mutex::new(Shared { wake_wanted: true, ..Shared::default() });
        Self { shared, has_jobs: false.into(), wake }
    }

    /// Queues `job` for the loop. Fails if the loop has ended.
    #[inline]
    pub fn post(&self, origin: Origin, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut shared = lock(&self.shared);
        if shared.closed {
            return Err(io::Error::new(io::ErrorKind::BrokenPipe, "the event loop has ended"));
        }
        shared.jobs.push(origin, job);
        self.has_jobs.store(true, Ordering::Relaxed);
        let wake = take(&mut shared.wake_wanted);
        drop(shared);
        spin::expect_reply();
        if wake { (self.wake)() } else { Ok(()) }
    }

    /// Makes the next job wake the poll. If one has slipped in already, this does so for it.
    pub fn wake_on_next_job(&self) -> io::Result<()> {
        let mut shared = lock(&self.shared);
        shared.wake_wanted = shared.jobs.is_empty();
        if shared.wake_wanted { Ok(()) } else { (self.wake)() }
    }

    pub fn has_jobs(&self) -> bool {
        self.has_jobs.load(Ordering::Relaxed)
    }

    /// Both are read under one lock, since a sender may post a job and then leave.
    pub fn expects_jobs(&self) -> bool {
        let shared = lock(&self.shared);
        !shared.senders.is_empty() || !shared.jobs.is_empty()
    }

    /// Refuses jobs from now on, unless one has just arrived. Returns whether it was empty.
    pub fn close_if_empty(&self) -> bool {
        let mut shared = lock(&self.shared);
        shared.closed |= shared.jobs.is_empty();
        shared.jobs.is_empty()
    }

    /// Refuses jobs from now on, and returns those that will never run.
    pub fn close(&self) -> SendQueue {
        let mut shared = lock(&self.shared);
        shared.closed = true;
        take(&mut shared.jobs)
    }
}

pub(crate) fn run_jobs(state: &State) {
    let (inbox, jobs) = (&state.inbox, &state.work.jobs);
    if inbox.has_jobs() && jobs.borrow().is_empty() {
        let mut shared = lock(&inbox.shared);
        let arrived = take(&mut shared.jobs);
        inbox.has_jobs.store(false, Ordering::Relaxed);
        drop(shared);
        jobs.borrow_mut().append(arrived);
        state.report(Detail::Queued(Call::Job));
    }
    // A flood of jobs must not hold up I/O, so those that do not fit the slice wait for the next turn.
    let mut slice = TimeSlice::new();
    let next = || jobs.borrow_mut().pop();
    while let Some(mut job) = next() {
        state.run(Call::Job, job.origin, || job.call());
        if slice.is_spent() {
            break;
        }
    }
}
