//! Work that blocks: it runs on another thread, and its result comes back as a promise.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, io};

use super::handoff::hand_off;
use super::workers::{Job, Workers};
use crate::error::panic_message;
use crate::extend::is_simulated;
use crate::task::outcome::describe_nested;
use crate::{Promise, Watcher};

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
pub struct BlockingPool {
    workers: Arc<Workers>,
    holds_virtual_clock: bool,
}

impl BlockingPool {
    /// The shared pool's bound. Its jobs mostly wait for a disk, so it is far above the cores.
    pub const MAX_THREADS: usize = 64;
    /// How long a thread waits for work before it ends. Starting another takes microseconds.
    pub const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

    /// A pool of at most `max_threads` threads, which are called `name`.
    pub fn new(name: &str, max_threads: usize) -> Self {
        let workers = Arc::new(Workers::new(name, max_threads.max(1), Self::IDLE_TIMEOUT));
        Self { workers, holds_virtual_clock: true }
    }

    /// The process's pool for [`spawn_blocking`] and for files.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<BlockingPool> =
            LazyLock::new(|| BlockingPool::new("tidewheel-pool", BlockingPool::MAX_THREADS));
        &SHARED
    }

    /// The same pool, for jobs that a virtual clock should not wait for: those that wait for a
    /// person, or for one of the loop's own timers.
    pub fn without_holding_the_clock(&self) -> Self {
        Self { holds_virtual_clock: false, ..self.clone() }
    }

    /// Changes the bound for threads started from now on.
    pub fn set_max_threads(&self, count: usize) -> &Self {
        self.workers.state().max_threads = count.max(1);
        self
    }

    /// Changes how long a thread waits for work before it ends.
    pub fn set_idle_timeout(&self, timeout: Duration) -> &Self {
        self.workers.state().idle_timeout = timeout;
        self
    }

    /// How many threads it has now.
    pub fn threads(&self) -> usize {
        self.workers.state().threads
    }

    /// How many jobs are waiting for a thread. To bound the queue, look here before you spawn.
    pub fn queued(&self) -> usize {
        self.workers.state().jobs.len()
    }

    /// [`spawn_blocking`] on this pool. Jobs start in the order they were spawned.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Promise<io::Result<T>> {
        self.start(move || Ok(job()), None).0.describe_errors_with(describe_nested)
    }

    /// [`spawn`](Self::spawn) for a job that can fail, whose error takes the place of the result.
    #[track_caller]
    pub fn try_spawn<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Promise<io::Result<T>> {
        self.start(job, None).0
    }

    /// [`try_spawn`](Self::try_spawn) for a job that need not run if its result is not wanted. Its
    /// handle cancels it, and so does giving up a wait for its promise, as a timeout does.
    #[track_caller]
    pub fn try_spawn_cancellable<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> (Promise<io::Result<T>>, JobHandle) {
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let (promise, waiting) = self.start(job, Some(Arc::clone(&is_cancelled)));
        let handle = JobHandle { waiting, is_cancelled };
        let same_handle = handle.clone();
        (promise.cancel_on_give_up(move || same_handle.cancel()), handle)
    }

    /// Also returns what keeps the loop alive for the job.
    #[track_caller]
    fn start<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
        is_cancelled: Option<Arc<AtomicBool>>,
    ) -> (Promise<io::Result<T>>, Watcher) {
        let (promise, resolver) = hand_off("pool job", self.holds_virtual_clock && !is_simulated());
        let waiting = resolver.watcher();
        let run = move |()| {
            catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
                let message = format!("a blocking job panicked: {}", panic_message(panic));
                log::error!("{message}");
                Err(io::Error::other(message))
            })
        };
        let is_wanted =
            move || !is_cancelled.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed));
        self.push(Box::new(move |has_thread| {
            let result = is_wanted().then(|| has_thread.and_then(run));
            if let Some(result) = result.filter(|_| is_wanted()) {
                resolver.resolve(result);
            }
        }));
        (promise.describe_errors(), waiting)
    }

    fn push(&self, job: Job) {
        #[cfg(feature = "sim")]
        if is_simulated() {
            let keeps_order = self.workers.state().max_threads == 1;
            return crate::sim::current::run_later(job, keeps_order, !self.holds_virtual_clock);
        }
        self.workers.push(job);
    }
}

impl fmt::Debug for BlockingPool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.workers.name;
        formatter.debug_struct("BlockingPool").field("name", name).finish_non_exhaustive()
    }
}

/// A handle to a job from [`BlockingPool::try_spawn_cancellable`]. Dropping it does nothing.
#[derive(Clone, Debug)]
pub struct JobHandle {
    waiting: Watcher,
    is_cancelled: Arc<AtomicBool>,
}

impl JobHandle {
    /// Abandons the job's promise, and skips the job if it has not started. One that has started
    /// runs to its end, but the loop does not wait for it.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.waiting.close();
    }

    /// Lets the loop end without waiting for the job.
    pub fn unref(&self) -> &Self {
        self.waiting.unref();
        self
    }
}
