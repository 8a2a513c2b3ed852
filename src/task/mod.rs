//! One-shot results, for callbacks and for `async` code alike.
//!
//! A [`Promise`](promise::Promise) carries a result to one observer. A task is a future that the
//! loop polls, as a microtask, whenever it is woken. The loop knows of neither: they are built
//! from its microtask queue, a watcher and the inbox.

mod block_on;
mod combinators;
pub(crate) mod promise;
pub(crate) mod sendable;
pub(crate) mod spawn;

use std::time::Duration;

use crate::set_timeout;
use promise::{Promise, unreferenced_promise};

/// Resolves when `duration` has passed. Dropping the promise unobserved cancels the timer.
#[must_use = "a sleep is cancelled when dropped: await it, or call `then`"]
#[track_caller]
pub fn sleep(duration: Duration) -> Promise<()> {
    let (promise, resolver) = unreferenced_promise();
    let timer = set_timeout(duration, move || resolver.resolve(()));
    promise.cancel_on_drop(move || timer.cancel())
}
