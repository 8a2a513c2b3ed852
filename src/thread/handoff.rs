//! Resolving a promise from another thread.
//!
//! The real resolver, and with it the callback and its handles, stays on the loop as a watcher.
//! What travels is only that watcher's key, and then the value on its way back.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use crate::event_loop::inbox::{self, Inbox};
use crate::event_loop::scope::{Origin, caller};
use crate::event_loop::table::Key;
use crate::task::promise::unreferenced_promise;
use crate::{Promise, Resolver, Watch, Watcher};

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
    hand_off("remote resolver")
}

/// `kind` is what the list of handles calls the wait.
#[track_caller]
pub(super) fn hand_off<T: Send + 'static>(kind: &'static str) -> (Promise<T>, RemoteResolver<T>) {
    let (promise, resolver) = unreferenced_promise();
    let waiting = Watcher::new(Rc::new(Waiting { resolver: Cell::new(Some(resolver)), kind })).0;
    (promise, RemoteResolver { inbox: inbox::current(), waiting, origin: caller(), value: None })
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
}

impl<T: 'static> Watch for Waiting<T> {
    fn kind(&self) -> &'static str {
        self.kind
    }
}

impl<T: Send + 'static> RemoteResolver<T> {
    /// Gives the promise its value. If the loop has gone, the value is dropped.
    pub fn resolve(mut self, value: T) {
        self.value = Some(value);
    }

    /// What keeps the loop alive for it. This means something only on the loop's thread.
    pub(crate) fn watcher(&self) -> Watcher {
        Watcher(self.waiting, PhantomData)
    }
}

/// Resolving and abandoning are the same journey, with and without a value.
impl<T: Send + 'static> Drop for RemoteResolver<T> {
    fn drop(&mut self) {
        let (key, value) = (self.waiting, self.value.take());
        let _ = self.inbox.post(self.origin, move || {
            let watcher = Watcher(key, PhantomData);
            watcher.close();
            let resolver = watcher.get::<Waiting<T>>().and_then(|waiting| waiting.resolver.take());
            if let (Some(resolver), Some(value)) = (resolver, value) {
                resolver.resolve(value);
            }
        });
    }
}

impl<T: Send + 'static> fmt::Debug for RemoteResolver<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RemoteResolver").finish_non_exhaustive()
    }
}
