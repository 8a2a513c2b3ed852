//! Promises made of other promises.
//!
//! Each observes its parts and owns them, so dropping it gives up on them too. If a part that it
//! needs is abandoned, it is abandoned for the same cause.

use std::cell::RefCell;
use std::rc::Rc;

use super::outcome::{Abandoned, describe_if_error, describe_nested};
use super::promise::{Promise, Resolver, unreferenced_promise};
use crate::extend::Scope;

impl<T: 'static> Promise<T> {
    /// Resolves to the value, or to the reason why there will never be one.
    ///
    /// ```
    /// # let event_loop = tidewheel::EventLoop::new()?;
    /// let (result, task) = tidewheel::spawn_cancellable(async { 42 });
    /// task.cancel();
    /// assert_eq!(event_loop.block_on(result.settled())?, Err(tidewheel::Abandoned::Cancelled));
    /// # std::io::Result::Ok(())
    /// ```
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn settled(self) -> Promise<Result<T, Abandoned>> {
        self.derive(|outcome, resolver| resolver.resolve(outcome))
            .describe_errors_with(describe_nested)
    }

    /// Resolves to what `convert` makes of the value.
    #[must_use = "`convert` runs only if the result is observed; for an effect, call `then`"]
    #[track_caller]
    pub fn map<U: 'static>(self, convert: impl FnOnce(T) -> U + 'static) -> Promise<U> {
        self.derive(|outcome, resolver| resolver.settle(outcome.map(convert)))
    }

    /// Starts `next` with the value, and resolves to the value of the promise that it returns.
    /// `next` may call `and_then` in its turn, for ever: the chain takes no more memory as it goes.
    #[must_use = "`next` runs only if the result is observed; for an effect, call `then`"]
    #[track_caller]
    pub fn and_then<U: 'static>(self, next: impl FnOnce(T) -> Promise<U> + 'static) -> Promise<U> {
        self.derive(|outcome, resolver| match outcome {
            Ok(value) => resolver.follow(next(value)),
            Err(cause) => resolver.settle(Err(cause)),
        })
    }

    /// Resolves to all the values, in the order of `promises`.
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn all(promises: impl IntoIterator<Item = Self>) -> Promise<Vec<T>> {
        let parts: Vec<_> = promises.into_iter().collect();
        if parts.is_empty() {
            return Promise::resolved(Vec::new());
        }
        // Until the last arrives, each value waits in a promise, which reports it if it is a lost error.
        let (scope, mut values) = (Scope::capture(), Vec::from_iter(parts.iter().map(|_| None)));
        let describers: Vec<_> = parts.iter().map(Self::describer).collect();
        let all = Self::gather(parts, move |position, outcome, is_last| {
            let value = match outcome {
                Ok(value) => scope.enter(|| Self::resolved(value)),
                Err(cause) => return Some(Err(cause)),
            };
            values[position] = Some(value.describe_errors_with(describers[position]));
            is_last.then(|| values.drain(..).flatten().flat_map(Self::into_outcome).collect())
        });
        all.describe_errors_with(|values| values.iter().find_map(describe_if_error))
    }

    /// Resolves to the first value, and gives up on the other promises, which cancels those that
    /// can be cancelled. It is abandoned only if all of them are.
    #[must_use = "await it, or call `then`"]
    #[track_caller]
    pub fn race(promises: impl IntoIterator<Item = Self>) -> Self {
        let parts = promises.into_iter().collect();
        Self::gather(parts, |_, outcome, is_last| (outcome.is_ok() || is_last).then_some(outcome))
    }

    /// A promise that `settle` settles, when it is given the outcome of this one.
    #[track_caller]
    fn derive<U: 'static>(
        mut self,
        settle: impl FnOnce(Result<T, Abandoned>, Resolver<U>) + 'static,
    ) -> Promise<U> {
        let (mut promise, resolver) = unreferenced_promise();
        promise.timers = self.timers.take();
        self.observe(move |outcome| settle(outcome, resolver));
        promise.made_of(self)
    }

    /// Gives `decide` each part's position and outcome, and whether it is the last to settle, until
    /// that returns an outcome for the whole.
    #[track_caller]
    fn gather<U: 'static>(
        mut parts: Vec<Self>,
        decide: impl FnMut(usize, Result<T, Abandoned>, bool) -> Option<Result<U, Abandoned>> + 'static,
    ) -> Promise<U> {
        let (mut promise, resolver) = unreferenced_promise();
        let timers = parts.iter().flat_map(|part| part.timers.as_deref().unwrap_or_default());
        promise.timers = Some(timers.copied().collect());
        let shared = Rc::new(RefCell::new((Some(resolver), parts.len(), decide)));
        for (position, part) in parts.iter_mut().enumerate() {
            let shared = Rc::clone(&shared);
            part.observe(move |outcome| {
                let (resolver, unsettled, decide) = &mut *shared.borrow_mut();
                *unsettled -= 1;
                if let Some(outcome) = decide(position, outcome, *unsettled == 0)
                    && let Some(resolver) = resolver.take()
                {
                    resolver.settle(outcome);
                }
            });
        }
        promise.made_of(parts)
    }
}
