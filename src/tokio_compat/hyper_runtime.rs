//! The two things that hyper asks of a runtime: starting a task, and waiting.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::rt::{Executor, Sleep, Timer};
use send_wrapper::SendWrapper;

use crate::Promise;

/// Runs hyper's tasks on the loop of the thread that starts them. They need not be `Send`.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoopExecutor;

impl<F: Future + 'static> Executor<F> for LoopExecutor {
    fn execute(&self, future: F) {
        crate::spawn(async { _ = future.await });
    }
}

/// Gives hyper the loop's timers and clock. A connection that uses it must stay on the loop's
/// thread, or it panics.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoopTimer;

impl Timer for LoopTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        Box::pin(LoopSleep(SendWrapper::new(Some(crate::sleep(duration)))))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        self.sleep(deadline.saturating_duration_since(self.now()))
    }

    fn now(&self) -> Instant {
        crate::now()
    }
}

/// `None` once the time has passed. hyper may poll it again then, which a promise does not allow.
struct LoopSleep(SendWrapper<Option<Promise<()>>>);

impl Sleep for LoopSleep {}

impl Future for LoopSleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Some(sleep) = &mut *self.0 else { return Poll::Ready(()) };
        Pin::new(sleep).poll(context).map(|()| *self.0 = None)
    }
}
