//! A blocking pool whose queue is bounded, in length and in time.

use std::io;
use std::time::{Duration, Instant};

use tidewheel::{BlockingPool, Promise};

/// Enough for a burst. Beyond it, a quick refusal serves a client better than a long wait.
const MAX_QUEUED: usize = 1024;
/// How long a job may wait for a thread, and a request for the database.
pub const PATIENCE: Duration = Duration::from_secs(3);

pub struct Workers(BlockingPool);

impl Workers {
    pub fn new(name: &str, threads: usize) -> Self {
        Self(BlockingPool::new(name, threads))
    }

    /// A job that has waited too long is not started: its client has been told that it failed, and
    /// after an outage the threads should turn to those who still wait.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Promise<io::Result<T>> {
        let busy = || io::Error::new(io::ErrorKind::ResourceBusy, "too many requests are waiting");
        if self.0.queued() >= MAX_QUEUED {
            return Promise::resolved(Err(busy()));
        }
        let deadline = Instant::now() + PATIENCE;
        let in_time = move || if Instant::now() < deadline { job() } else { Err(busy()) };
        self.0.try_spawn(in_time)
    }
}
