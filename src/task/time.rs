//! Timers for `async` code: waiting, and giving up on a wait.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use super::outcome::describe_nested;
use super::promise::{Promise, unreferenced_promise};
use crate::set_timeout;

/// Resolves when `duration` has passed. Dropping the promise unobserved cancels the timer.
#[must_use = "a sleep is cancelled when dropped: await it, or call `then`"]
#[track_caller]
pub fn sleep(duration: Duration) -> Promise<()> {
    let (mut promise, resolver) = unreferenced_promise();
    let timer = set_timeout(duration, move || resolver.resolve(()));
    promise.timers = Some([timer].into());
    promise.cancel_on_drop(move || timer.cancel())
}

/// Gives `future` until `limit` from now. At the limit it is dropped, which cancels whatever it was
/// waiting for that can be cancelled, and the result is a `TimedOut` error.
///
/// ```
/// use std::time::Duration;
/// use tidewheel::{EventLoop, sleep, timeout};
///
/// let event_loop = EventLoop::new()?;
/// let slow = async { sleep(Duration::from_secs(3600)).await };
/// let outcome = event_loop.block_on(timeout(Duration::from_millis(1), slow))?;
/// assert_eq!(outcome.unwrap_err().kind(), std::io::ErrorKind::TimedOut);
/// # std::io::Result::Ok(())
/// ```
#[track_caller]
pub fn timeout<F: IntoFuture>(
    limit: Duration,
    future: F,
) -> impl Future<Output = io::Result<F::Output>> {
    let mut deadline = sleep(limit);
    async move {
        let mut future = pin!(future.into_future());
        // The future is asked first, so that a result which has arrived is never thrown away.
        poll_fn(move |context| match future.as_mut().poll(context) {
            Poll::Ready(value) => Poll::Ready(Ok(value)),
            Poll::Pending => Pin::new(&mut deadline).poll(context).map(|()| Err(timed_out(limit))),
        })
        .await
    }
}

impl<T: 'static> Promise<T> {
    /// [`timeout`] for a promise, which gives a promise. If this one is abandoned, the result is at
    /// once an error that holds the [`Abandoned`](crate::Abandoned).
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn timeout(self, limit: Duration) -> Promise<io::Result<T>> {
        let outcome = self.settled().map(|outcome| Ok(outcome?));
        Promise::race([outcome, sleep(limit).map(move |()| Err(timed_out(limit)))])
            .describe_errors_with(describe_nested)
    }
}

fn timed_out(limit: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("timed out after {limit:?}"))
}
