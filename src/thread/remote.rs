//! Running closures on a loop from any thread.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io};

use crate::event_loop::inbox::Inbox;
use crate::event_loop::scope::caller;
use crate::event_loop::state::State;
use crate::lock::lock;
use crate::table::Key;
use crate::{EventLoop, Origin, Timer, set_timeout, set_timeout_at_date};

/// A way into this thread's loop for other threads.
///
/// ```
/// # tidewheel::run(|| {
/// let remote = tidewheel::remote();
/// std::thread::spawn(move || remote.execute(|| println!("on the loop's thread")));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn remote() -> Remote {
    Remote::new(Arc::clone(&State::current().inbox), true)
}

impl EventLoop {
    /// The same as [`remote`](crate::remote).
    #[track_caller]
    pub fn remote(&self) -> Remote {
        remote()
    }
}

/// Runs closures on a loop, from any thread. Each clone keeps the loop alive until it is dropped
/// or unref'd.
///
/// One thread's jobs run in the order it sent them, in the poll phase. A job that was accepted
/// runs, unless the loop is stopped first; once the loop has gone, each method is an error.
pub struct Remote {
    pub(super) inbox: Arc<Inbox>,
    referenced: AtomicBool,
    origin: Origin,
}

impl Remote {
    #[track_caller]
    fn new(inbox: Arc<Inbox>, referenced: bool) -> Self {
        let remote = Self { inbox, referenced: AtomicBool::new(false), origin: caller() };
        remote.set_referenced(referenced);
        remote
    }

    /// Runs `job` on the loop, as soon as it can.
    #[track_caller]
    pub fn execute(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let origin = caller();
        #[cfg(feature = "trace")]
        if let Some(sender) = State::try_current() {
            let receiver = Arc::as_ptr(&self.inbox).addr();
            sender.report(crate::event_loop::observer::Detail::Posted(receiver, origin));
        }
        self.inbox.post(origin, job)
    }

    /// Runs `job` on the loop when `delay` has passed.
    #[track_caller]
    pub fn execute_later(
        &self,
        delay: Duration,
        job: impl FnOnce() + Send + 'static,
    ) -> io::Result<RemoteTimer> {
        let sent = Instant::now();
        self.execute_by_timer(job, move |fire| {
            // The wait in the inbox counts, unless the loop's time is not real time.
            let is_virtual = State::current().clock.is_virtual();
            set_timeout(if is_virtual { delay } else { delay.saturating_sub(sent.elapsed()) }, fire)
        })
    }

    /// Runs `job` on the loop when the wall clock reaches `date`.
    #[track_caller]
    pub fn execute_at(
        &self,
        date: SystemTime,
        job: impl FnOnce() + Send + 'static,
    ) -> io::Result<RemoteTimer> {
        self.execute_by_timer(job, move |fire| set_timeout_at_date(date, fire))
    }

    /// Lets the loop end while this remote exists. Returns a clone, which is unref'd too.
    #[track_caller]
    pub fn unref(&self) -> Self {
        self.set_referenced(false);
        self.clone()
    }

    /// Undoes [`unref`](Self::unref).
    #[track_caller]
    pub fn reref(&self) -> Self {
        self.set_referenced(true);
        self.clone()
    }

    /// Whether the loop has ended, so that it takes no more jobs.
    pub fn is_closed(&self) -> bool {
        lock(&self.inbox.shared).closed
    }

    fn set_referenced(&self, referenced: bool) {
        if self.referenced.load(Ordering::Acquire) == referenced {
            return;
        }
        let senders = &mut lock(&self.inbox.shared).senders;
        // Another thread that shares this remote may have made the same change meanwhile.
        if self.referenced.swap(referenced, Ordering::AcqRel) == referenced {
            return;
        }
        let count = senders.entry(self.origin).or_default();
        *count = if referenced { *count + 1 } else { *count - 1 };
        senders.retain(|_, count| *count > 0);
        if senders.is_empty() {
            // The loop may be asleep with nothing else to wait for. Nobody is left to hear of a failure.
            let _ = (self.inbox.wake)();
        }
    }

    #[track_caller]
    fn execute_by_timer(
        &self,
        job: impl FnOnce() + Send + 'static,
        set_timer: impl FnOnce(Box<dyn FnOnce()>) -> Timer + Send + 'static,
    ) -> io::Result<RemoteTimer> {
        let shared = Arc::<Shared>::default();
        let (when_set, when_due) = (Arc::clone(&shared), Arc::clone(&shared));
        let fire = move || {
            if !when_due.taken.swap(true, Ordering::AcqRel) {
                job();
            }
        };
        self.execute(move || _ = when_set.timer.set(set_timer(Box::new(fire)).0))?;
        Ok(RemoteTimer { remote: Self::new(Arc::clone(&self.inbox), false), shared })
    }
}

impl Clone for Remote {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.inbox), self.referenced.load(Ordering::Acquire))
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.set_referenced(false);
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Remote")
            .field("referenced", &self.referenced)
            .finish_non_exhaustive()
    }
}

/// A job that a [`Remote`] has scheduled. Dropping the handle does nothing.
#[derive(Clone, Debug)]
pub struct RemoteTimer {
    remote: Remote,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    /// Set by whichever comes first, firing or cancelling.
    taken: AtomicBool,
    timer: OnceLock<Key>,
}

impl RemoteTimer {
    /// Cancels the job, from any thread. Returns true if this call stopped it from running.
    #[track_caller]
    pub fn cancel(&self) -> bool {
        let in_time = !self.shared.taken.swap(true, Ordering::AcqRel);
        if in_time {
            // The timer must go too, or it would keep the loop alive. If the loop has gone, it has.
            let shared = Arc::clone(&self.shared);
            let _ = self.remote.execute(move || {
                _ = shared.timer.get().inspect(|key| Timer(**key, PhantomData).cancel())
            });
        }
        in_time
    }
}
