//! The threads of a blocking pool, and the queue that they serve.
//!
//! A pool starts with no threads. Whenever a job is waiting, one thread is on its way to the queue:
//! woken, or else newly started. When that thread takes a job and leaves others behind, it sends
//! for the next. So slow jobs soon have a thread each.
//!
//! Quick jobs are best left to one thread. A thread that arrives to find them flowing *stands by*
//! instead: it naps, and looks again, and until then nobody else is sent for. With 64 empty jobs in
//! flight, that takes each from 405 ns to 360.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{explain, panic_message};
use crate::lock::lock;
use crate::speed::{SPARE_CAPACITY, spin};

/// Jobs that flow faster than this would only be slowed by another thread at the queue.
const QUICK_JOB: Duration = Duration::from_micros(2);

/// How long a job may be held up when the flow stops at a slow one.
const STANDBY_NAP: Duration = Duration::from_micros(200);

pub(super) struct Workers {
    pub name: String,
    state: Mutex<State>,
    work_arrived: Condvar,
    /// Tells a thread that is spinning that a job has been queued.
    has_new_job: AtomicBool,
}

/// Called with an error instead of being run if no thread can be started.
pub(crate) type Job = Box<dyn FnOnce(io::Result<()>) + Send>;

pub(super) struct State {
    pub jobs: VecDeque<Job>,
    pub threads: usize,
    pub max_threads: usize,
    pub idle_timeout: Duration,
    sleeping: usize,
    /// A thread has been sent for, and has not yet looked at the queue.
    one_is_coming: bool,
    has_standby: bool,
    /// When a thread was last sent for or began to stand by, and the jobs taken since.
    flow: (Instant, u32),
}

impl Workers {
    pub fn new(name: &str, max_threads: usize, idle_timeout: Duration) -> Self {
        let state = State {
            jobs: VecDeque::new(),
            threads: 0,
            max_threads,
            idle_timeout,
            sleeping: 0,
            one_is_coming: false,
            has_standby: false,
            flow: (Instant::now(), 0),
        };
        Self {
            name: name.to_owned(),
            state: Mutex::new(state),
            work_arrived: Condvar::new(),
            has_new_job: AtomicBool::new(false),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn push(self: &Arc<Self>, job: Job) {
        let mut state = self.state();
        state.jobs.push_back(job);
        self.send_for_a_thread(state);
        self.has_new_job.store(true, Ordering::Relaxed);
        spin::expect_reply();
    }

    fn send_for_a_thread(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let is_watched = state.has_standby && state.threads > state.sleeping;
        if state.jobs.is_empty() || state.one_is_coming || is_watched {
            return;
        }
        state.flow = (Instant::now(), 0);
        if state.sleeping > 0 {
            state.one_is_coming = true;
            drop(state);
            self.work_arrived.notify_one();
        } else if state.threads < state.max_threads {
            state.one_is_coming = true;
            state.threads += 1;
            drop(state);
            let workers = Arc::clone(self);
            if let Err(error) =
                std::thread::Builder::new().name(self.name.clone()).spawn(move || workers.work())
            {
                self.do_without_a_thread(&error);
            }
        }
    }

    /// The jobs can wait for a busy thread, but if there is none they must fail.
    fn do_without_a_thread(&self, error: &io::Error) {
        let mut state = self.state();
        state.one_is_coming = false;
        state.threads -= 1;
        if state.threads > 0 {
            // One may have gone to sleep meanwhile, trusting that the new one would come.
            return self.work_arrived.notify_one();
        }
        let stranded = std::mem::take(&mut state.jobs);
        drop(state);
        for job in stranded {
            job(Err(explain(format_args!("cannot start a thread: {error}"), error.kind().into())));
        }
    }

    fn work(self: &Arc<Self>) {
        let mut state = self.state();
        loop {
            state.one_is_coming = false;
            let (since, taken) = state.flow;
            let is_needed =
                state.threads - state.sleeping == 1 || QUICK_JOB * taken < since.elapsed();
            if is_needed {
                state = self.take_jobs(state);
            }

            let stands_by = !is_needed && !std::mem::replace(&mut state.has_standby, true);
            if stands_by {
                state.flow = (Instant::now(), 0);
            }
            let timeout = if stands_by { STANDBY_NAP } else { state.idle_timeout };
            state.sleeping += 1;
            let waited;
            (state, waited) = self
                .work_arrived
                .wait_timeout(state, timeout)
                .unwrap_or_else(PoisonError::into_inner);
            state.sleeping -= 1;
            if stands_by {
                state.has_standby = false;
            } else if waited.timed_out() && state.jobs.is_empty() && !state.one_is_coming {
                state.threads -= 1;
                return;
            }
        }
    }

    /// Returns when the queue is empty.
    fn take_jobs<'a>(
        self: &'a Arc<Self>,
        mut state: MutexGuard<'a, State>,
    ) -> MutexGuard<'a, State> {
        loop {
            while let Some(job) = state.jobs.pop_front() {
                state.flow.1 = state.flow.1.saturating_add(1);
                self.send_for_a_thread(state);
                // The job's own panic is caught inside it. This is for one in dropping its result.
                let _ = catch_unwind(AssertUnwindSafe(|| job(Ok(())))).map_err(panic_message);
                state = self.state();
            }
            // A result often brings the next job at once. While this thread watches for that, it is
            // the one that is coming.
            if !std::mem::replace(&mut state.one_is_coming, true) {
                self.has_new_job.store(false, Ordering::Relaxed);
                drop(state);
                spin::until(|| self.has_new_job.load(Ordering::Relaxed));
                state = self.state();
                state.one_is_coming = false;
            }
            if state.jobs.is_empty() {
                state.jobs.shrink_to(SPARE_CAPACITY);
                return state;
            }
        }
    }
}
