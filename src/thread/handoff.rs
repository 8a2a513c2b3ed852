//! Resolving a promise from another thread.
//!
//! The real resolver, and with it the callback and its handles, stays on the loop as a watcher.
//! What travels is only that watcher's key, and then the value on its way back.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use crate::event_loop::inbox::Inbox;
use crate::event_loop::scope::caller;
use crate::event_loop::state::State;
use crate::extend::unreferenced_promise;
use crate::table::Key;
use crate::task::outcome::{describe_if_error, report_unobserved};
use crate::{Abandoned, Origin, Promise, Resolver, Watch, Watcher};

/// Like [`promise`](crate::promise), with a resolver that can be sent to another thread.
///
/// ```
/// # tidewheel::run(|| {
/// let not_send = std::rc::Rc::new("the answer is");
/// let (promise, resolver) = tidewheel::remote_promise();
/// std::thread::spawn(move || resolver.resolve(6 * 7));
/// promise.then(move |answer| println!("{not_send} {answer}"));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn remote_promise<T: Send + 'static>() -> (Promise<T>, RemoteResolver<T>) {
    hand_off("remote resolver", false)
}

/// `kind` is what the list of handles calls the wait.
#[track_caller]
pub(super) fn hand_off<T: Send + 'static>(
    kind: &'static str,
    holds_virtual_clock: bool,
) -> (Promise<T>, RemoteResolver<T>) {
    let (state, (promise, resolver)) = (State::current(), unreferenced_promise());
    let _clock_hold = holds_virtual_clock.then(|| state.clock.hold()).flatten();
    let waiting =
        Watcher::new(Rc::new(Waiting { resolver: Some(resolver).into(), kind, _clock_hold }));
    let inbox = Arc::clone(&state.inbox);
    (promise, RemoteResolver { inbox, waiting: waiting.0, origin: caller(), value: None })
}

/// The means to resolve one [`Promise`] from any thread. It keeps the loop alive, and dropping it
/// unused abandons the promise.
pub struct RemoteResolver<T: Send + 'static> {
    inbox: Arc<Inbox>,
    waiting: Key,
    origin: Origin,
    value: Option<T>,
}

struct Waiting<T> {
    resolver: Cell<Option<Resolver<T>>>,
    kind: &'static str,
    _clock_hold: Option<Rc<Instant>>,
}

impl<T: 'static> Waiting<T> {
    fn settle(&self, outcome: Result<T, Abandoned>) {
        if let Some(resolver) = self.resolver.take() {
            resolver.settle(outcome);
        }
    }
}

impl<T: 'static> Watch for Waiting<T> {
    fn kind(&self) -> &'static str {
        self.kind
    }

    fn on_close(&self, _: Watcher) {
        self.settle(Err(Abandoned::Cancelled));
    }
}

impl<T: Send + 'static> RemoteResolver<T> {
    /// Gives the promise its value. If the loop has gone, the value is dropped.
    pub fn resolve(mut self, value: T) {
        self.value = Some(value);
    }

    /// What keeps the loop alive for it. Closing that cancels the wait.
    pub(super) fn watcher(&self) -> Watcher {
        Watcher(self.waiting, PhantomData)
    }
}

/// Resolving and abandoning are the same message to the loop, with and without a value.
impl<T: Send + 'static> Drop for RemoteResolver<T> {
    fn drop(&mut self) {
        let (key, outcome) = (self.waiting, self.value.take().ok_or_else(Abandoned::on_drop));
        let mut message = Message { outcome: Some(outcome), origin: self.origin };
        let _ = self.inbox.post(self.origin, move || {
            let Some(outcome) = message.take() else { return };
            let watcher = Watcher(key, PhantomData);
            if watcher.with_entry(|entry| entry.is_closing()) == Some(false) {
                let waiting = watcher.get::<Waiting<T>>();
                watcher.remove(); // This comes first, since dropping an unwanted value may panic.
                waiting.inspect(|waiting| waiting.settle(outcome));
            }
        });
    }
}

/// If the loop has ended before an error arrives, it is this that reports it.
struct Message<T: 'static> {
    outcome: Option<Result<T, Abandoned>>,
    origin: Origin,
}

impl<T> Message<T> {
    fn take(&mut self) -> Option<Result<T, Abandoned>> {
        self.outcome.take()
    }
}

impl<T> Drop for Message<T> {
    fn drop(&mut self) {
        if let Some(Ok(value)) = &self.outcome {
            report_unobserved(self.origin, describe_if_error(value));
        }
    }
}

impl<T: Send + 'static> fmt::Debug for RemoteResolver<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RemoteResolver").finish_non_exhaustive()
    }
}
