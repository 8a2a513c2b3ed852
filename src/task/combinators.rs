//! Promises made of other promises. Dropping one unobserved drops its parts in the same way.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::promise::{Promise, Subscription, unreferenced_promise};
use super::sleep;

impl<T: 'static> Promise<T> {
    /// Resolves to what `convert` makes of the value.
    #[must_use = "`convert` runs only if the result is observed; for an effect, call `then`"]
    #[track_caller]
    pub fn map<U: 'static>(self, convert: impl FnOnce(T) -> U + 'static) -> Promise<U> {
        let (promise, resolver) = unreferenced_promise();
        let part = self.subscribe(move |value| {
            // The promise may have been dropped while this callback was already queued.
            if resolver.is_wanted() {
                resolver.resolve(convert(value));
            }
        });
        promise.cancel_on_drop(move || part.cancel())
    }

    /// Starts `next` with the value, and resolves to the value of the promise that it returns.
    #[must_use = "`next` runs only if the result is observed; for an effect, call `then`"]
    #[track_caller]
    pub fn and_then<U: 'static>(self, next: impl FnOnce(T) -> Promise<U> + 'static) -> Promise<U> {
        let (promise, resolver) = unreferenced_promise();
        let second_part = Rc::new(Cell::new(None));
        let started = Rc::clone(&second_part);
        let first_part = self.subscribe(move |value| {
            if resolver.is_wanted() {
                started.set(Some(next(value).subscribe(move |value| resolver.resolve(value))));
            }
        });
        promise.cancel_on_drop(move || {
            first_part.cancel();
            second_part.take().into_iter().for_each(Subscription::cancel);
        })
    }

    /// Resolves to all the values, in the order of `promises`.
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn all(promises: impl IntoIterator<Item = Self>) -> Promise<Vec<T>> {
        let promises: Vec<_> = promises.into_iter().collect();
        if promises.is_empty() {
            return Promise::resolved(Vec::new());
        }
        let (promise, resolver) = unreferenced_promise();
        let values: Vec<Option<T>> = promises.iter().map(|_| None).collect();
        let gathering = Rc::new(RefCell::new(Some((resolver, values, promises.len()))));
        let mut parts = Vec::new();
        for (position, part) in promises.into_iter().enumerate() {
            let gathering = Rc::clone(&gathering);
            parts.push(part.subscribe(move |value| {
                let Some((resolver, mut values, missing)) = gathering.take() else { return };
                values[position] = Some(value);
                match missing - 1 {
                    0 => resolver.resolve(values.into_iter().flatten().collect()),
                    missing => drop(gathering.replace(Some((resolver, values, missing)))),
                }
            }));
        }
        promise.cancel_on_drop(move || parts.into_iter().for_each(Subscription::cancel))
    }

    /// Resolves to the first value. The other promises are dropped, which cancels those that can
    /// be cancelled. It is abandoned only if all of them are.
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn race(promises: impl IntoIterator<Item = Self>) -> Self {
        let (promise, resolver) = unreferenced_promise();
        let resolver = Rc::new(Cell::new(Some(resolver)));
        let parts = Rc::new(RefCell::new(Vec::new()));
        let cancel_all = {
            let parts = Rc::clone(&parts);
            move || parts.take().into_iter().for_each(Subscription::cancel)
        };
        for part in promises {
            let (resolver, cancel_losers) = (Rc::clone(&resolver), cancel_all.clone());
            let part = part.subscribe(move |value| {
                if let Some(resolver) = resolver.take() {
                    resolver.resolve(value);
                    cancel_losers();
                }
            });
            parts.borrow_mut().push(part);
        }
        promise.cancel_on_drop(cancel_all)
    }

    /// Resolves to the value, or to a `TimedOut` error if `limit` passes first. Then this promise
    /// is dropped; work that always runs to its end, such as a task, goes on.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let event_loop = tidewheel::EventLoop::new()?;
    /// let slow = tidewheel::sleep(Duration::from_secs(3600));
    /// assert!(event_loop.block_on(slow.timeout(Duration::from_millis(1)))?.is_err());
    /// # std::io::Result::Ok(())
    /// ```
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn timeout(self, limit: Duration) -> Promise<io::Result<T>> {
        let timed_out = move |()| {
            Err(io::Error::new(io::ErrorKind::TimedOut, format!("timed out after {limit:?}")))
        };
        Promise::race([self.map(Ok), sleep(limit).map(timed_out)])
    }
}
