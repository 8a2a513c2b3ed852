//! Threads for work that blocks.
//!
//! A pool starts with no threads. Whenever a job is waiting, one thread is on its way to the queue:
//! woken, or else newly started. When that thread takes a job and leaves others behind, it sends
//! for the next. So slow jobs soon have a thread each.
//!
//! Quick jobs are best left to one thread. A thread that arrives to find them flowing *stands by*
//! instead: it naps, and looks again, and until then nobody else is sent for.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::handoff::hand_off;
use crate::error::explain;
use crate::event_loop::scope::message_of;
use crate::event_loop::spin;
use crate::lock::lock;
use crate::{Promise, Watcher};

/// Jobs that flow faster than this would only be slowed by another thread at the queue.
const QUICK_JOB: Duration = Duration::from_micros(2);

/// How long a job may be held up when the flow stops at a slow one.
const STANDBY_NAP: Duration = Duration::from_micros(200);

/// While jobs come in a stream, a thread lets them gather for this long. Taking each as it comes
/// would pull the queue from one core's cache to the other's for every job.
const GATHERING: Duration = Duration::from_micros(2);

/// Runs `job` on [the shared pool](BlockingPool::shared), so that the loop need not wait for it.
///
/// The job always runs to its end, and keeps the loop alive until then. A panic in it is an `Err`.
///
/// ```
/// # tidewheel::run(|| {
/// tidewheel::spawn_blocking(|| (1..=20_u64).product::<u64>()).then(|factorial| println!("{factorial:?}"));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
) -> Promise<io::Result<T>> {
    BlockingPool::shared().spawn(job)
}

/// A bounded set of threads for blocking work. Any loop can use it, and clones are the same pool.
///
/// Work that can get stuck deserves a pool of its own, so that it cannot hold up other work.
#[derive(Clone)]
pub struct BlockingPool(Arc<Shared>);

struct Shared {
    name: String,
    state: Mutex<State>,
    work_arrived: Condvar,
    /// Tells a thread that is spinning that a job has been queued.
    doorbell: AtomicBool,
}

/// Called with an error instead of being run if no thread can be started.
type Job = Box<dyn FnOnce(io::Result<()>) + Send>;

struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    sleeping: usize,
    /// A thread has been sent for, and has not yet looked at the queue.
    one_is_coming: bool,
    has_standby: bool,
    /// When a thread was last sent for or began to stand by, and the jobs taken since.
    flow: (Instant, u32),
    max_threads: usize,
    idle_timeout: Duration,
}

impl BlockingPool {
    /// The shared pool's bound. Its jobs mostly wait for a disk, so it is far above the cores.
    pub const MAX_THREADS: usize = 64;
    /// How long a thread waits for work before it ends. Starting another takes microseconds.
    pub const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

    /// A pool of at most `max_threads` threads, which are called `name`.
    pub fn new(name: &str, max_threads: usize) -> Self {
        let state = State {
            jobs: VecDeque::new(),
            threads: 0,
            sleeping: 0,
            one_is_coming: false,
            has_standby: false,
            flow: (Instant::now(), 0),
            max_threads: max_threads.max(1),
            idle_timeout: Self::IDLE_TIMEOUT,
        };
        Self(Arc::new(Shared {
            name: name.to_owned(),
            state: Mutex::new(state),
            work_arrived: Condvar::new(),
            doorbell: AtomicBool::new(false),
        }))
    }

    /// The process's pool for [`spawn_blocking`] and for files.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<BlockingPool> =
            LazyLock::new(|| BlockingPool::new("tidewheel-pool", BlockingPool::MAX_THREADS));
        &SHARED
    }

    /// Changes the bound for threads started from now on.
    pub fn set_max_threads(&self, count: usize) -> &Self {
        lock(&self.0.state).max_threads = count.max(1);
        self
    }

    /// Changes how long a thread waits for work before it ends.
    pub fn set_idle_timeout(&self, timeout: Duration) -> &Self {
        lock(&self.0.state).idle_timeout = timeout;
        self
    }

    /// How many threads it has now.
    pub fn threads(&self) -> usize {
        lock(&self.0.state).threads
    }

    /// How many jobs are waiting for a thread. To bound the queue, look here before you spawn.
    pub fn queued(&self) -> usize {
        lock(&self.0.state).jobs.len()
    }

    /// [`spawn_blocking`] on this pool. Jobs start in the order they were spawned.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Promise<io::Result<T>> {
        self.spawn_io(move || Ok(job())).0
    }

    /// For a job that can fail. Also returns what keeps the loop alive for it.
    #[track_caller]
    pub(crate) fn spawn_io<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> (Promise<io::Result<T>>, Watcher) {
        let (promise, resolver) = hand_off("pool job");
        let watcher = resolver.watcher();
        let run = move |()| {
            catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
                let message = format!("a blocking job panicked: {}", message_of(&*panic));
                log::error!("{message}");
                Err(io::Error::other(message))
            })
        };
        let job: Job = Box::new(move |has_thread| resolver.resolve(has_thread.and_then(run)));
        let mut state = lock(&self.0.state);
        state.jobs.push_back(job);
        self.send_for_a_thread(state);
        self.0.doorbell.store(true, Ordering::Relaxed);
        spin::expect_reply();
        (promise, watcher)
    }

    fn send_for_a_thread(&self, mut state: MutexGuard<'_, State>) {
        let is_watched = state.has_standby && state.threads > state.sleeping;
        if state.jobs.is_empty() || state.one_is_coming || is_watched {
            return;
        }
        state.flow = (Instant::now(), 0);
        if state.sleeping > 0 {
            state.one_is_coming = true;
            drop(state);
            self.0.work_arrived.notify_one();
        } else if state.threads < state.max_threads {
            state.one_is_coming = true;
            state.threads += 1;
            drop(state);
            let pool = self.clone();
            if let Err(error) =
                std::thread::Builder::new().name(self.0.name.clone()).spawn(move || pool.work())
            {
                self.do_without_a_thread(&error);
            }
        }
    }

    /// The jobs can wait for a busy thread, but if there is none they must fail.
    fn do_without_a_thread(&self, error: &io::Error) {
        let mut state = lock(&self.0.state);
        state.one_is_coming = false;
        state.threads -= 1;
        if state.threads > 0 {
            // One may have gone to sleep meanwhile, trusting the newcomer.
            return self.0.work_arrived.notify_one();
        }
        let stranded = std::mem::take(&mut state.jobs);
        drop(state);
        for job in stranded {
            job(Err(explain(format_args!("cannot start a thread: {error}"), error.kind().into())));
        }
    }

    fn work(&self) {
        let mut state = lock(&self.0.state);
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
                .0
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
    fn take_jobs<'a>(&'a self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        loop {
            let mut done = 0;
            while let Some(job) = state.jobs.pop_front() {
                (done, state.flow.1) = (done + 1, state.flow.1.saturating_add(1));
                self.send_for_a_thread(state);
                // The job's own panic is caught inside it. This is for one in dropping its result.
                let _ = catch_unwind(AssertUnwindSafe(|| job(Ok(()))));
                state = lock(&self.0.state);
            }
            // A result often brings the next job at once. While this thread watches for that, it is
            // the one that is coming.
            if !std::mem::replace(&mut state.one_is_coming, true) {
                self.0.doorbell.store(false, Ordering::Relaxed);
                drop(state);
                let not_before =
                    Instant::now() + if done > 1_u64 { GATHERING } else { Duration::ZERO };
                spin::until(|| {
                    Instant::now() >= not_before && self.0.doorbell.load(Ordering::Relaxed)
                });
                state = lock(&self.0.state);
                state.one_is_coming = false;
            }
            if state.jobs.is_empty() {
                state.jobs.shrink_to(Self::MAX_THREADS);
                return state;
            }
        }
    }
}

impl fmt::Debug for BlockingPool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("BlockingPool").field("name", &self.0.name).finish_non_exhaustive()
    }
}
