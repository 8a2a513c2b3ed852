//! A blocking pool that is bounded at both ends: in the jobs that wait for a thread, and in the
//! results that wait for the loop.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_lock::Semaphore;
use tidewheel::{BlockingPool, Promise};

/// Enough for a burst. Beyond it, a quick refusal serves a client better than a long wait.
const MAX_QUEUED: usize = 1024;
/// How long a job may wait for a thread, and a request for the database.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// How far the threads may run ahead of the loop. A result can be a page of megabytes, and the
/// loop's memory budget counts it only once it has been written to a client.
const MAX_RESULTS_AHEAD: usize = 8;

pub struct Workers {
    pool: BlockingPool,
    /// A job holds a permit from its start until the loop has its result.
    results: Arc<Semaphore>,
}

impl Workers {
    pub fn new(name: &str, threads: usize) -> Self {
        let results = Arc::new(Semaphore::new(threads + MAX_RESULTS_AHEAD));
        Self { pool: BlockingPool::new(name, threads), results }
    }

    /// A job that has waited too long is not started: its client has been told that it failed, and
    /// after an outage the threads should turn to those who still wait.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Promise<io::Result<T>> {
        let busy = || io::Error::new(io::ErrorKind::ResourceBusy, "too many requests are waiting");
        if self.pool.queued() >= MAX_QUEUED {
            return Promise::resolved(Err(busy()));
        }
        let (deadline, results) = (Instant::now() + PATIENCE, Arc::clone(&self.results));
        let in_time = move || {
            let permit = results.acquire_arc_blocking();
            if Instant::now() < deadline { Ok((job()?, permit)) } else { Err(busy()) }
        };
        self.pool.try_spawn(in_time).map(|outcome| outcome.map(|(result, _permit)| result))
    }
}
