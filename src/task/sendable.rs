//! Waiting for the loop from a future that must be `Send`, as axum's handlers must.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use crate::lock::lock;

struct Shared<T> {
    value: Option<T>,
    waker: Option<Waker>,
    task_ended: bool,
}

struct TellOnDrop<T>(Arc<Mutex<Shared<T>>>);

impl<T> Drop for TellOnDrop<T> {
    fn drop(&mut self) {
        let mut shared = lock(&self.0);
        shared.task_ended = true;
        let waker = shared.waker.take();
        drop(shared);
        waker.inspect(Waker::wake_by_ref);
    }
}

/// Like [`spawn`](crate::spawn), but the result comes as a future that is `Send`, though the task
/// is not. That lets a library's handler use `sleep`, `fetch` or a socket.
#[track_caller]
pub fn spawn_sendable<T: Send + 'static, F: Future<Output = T> + 'static, S: FnOnce() -> F>(
    start: S,
) -> impl Future<Output = T> + Send + use<T, F, S> {
    let shared = Arc::new(Mutex::new(Shared { value: None, waker: None, task_ended: false }));
    let (future, reporter) = (start(), TellOnDrop(Arc::clone(&shared)));
    crate::spawn(async move {
        let value = future.await;
        let TellOnDrop(shared) = &reporter;
        lock(shared).value = Some(value);
    });
    poll_fn(move |context| {
        let mut shared = lock(&shared);
        match shared.value.take() {
            Some(value) => return Poll::Ready(value),
            // As with an abandoned promise, it stays pending and keeps no waker.
            None if shared.task_ended => {}
            None => shared.waker = Some(context.waker().clone()),
        }
        Poll::Pending
    })
}
