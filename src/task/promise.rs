//! A value that comes later, and its two ends.
//!
//! The [`Resolver`] puts the value in, and the [`Promise`] takes it out, by callback or by `await`.
//! Either end may go away first:
//!
//! - If the resolver goes, the promise is *abandoned*. It stays pending for ever, and lets go of
//!   whatever was waiting for it. A promise that is resolved or abandoned is *settled*.
//! - If the promise goes, the work behind it may be cancelled. If that work goes on and fails,
//!   nobody is left to hear of it, so the error is logged.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::mem::replace;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::outcome::{Abandoned, describe_if_error, report_unobserved};
use super::release::{Cancel, Cleanup};
use super::waker::UnreferencedWaker;
use crate::error::report;
use crate::event_loop::scope::{caller, capture, on_behalf_of};
use crate::extend::{KeepAlive, has_loop};
use crate::speed::Callback;
use crate::{Origin, Timer};

/// Creates a promise and the means to resolve it. The resolver keeps the loop alive.
///
/// ```
/// # tidewheel::run(|| {
/// let (promise, resolver) = tidewheel::promise();
/// promise.then(|answer| println!("the answer is {answer}"));
/// tidewheel::set_immediate(move || resolver.resolve(42));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn promise<T: 'static>() -> (Promise<T>, Resolver<T>) {
    let (promise, mut resolver) = unreferenced_promise();
    resolver.keep_alive = Some(KeepAlive::new("resolver"));
    (promise, resolver)
}

/// [`promise`](crate::promise) for an operation whose own timer or socket decides whether the loop
/// lives. Its resolver does not keep the loop alive.
#[track_caller]
pub fn unreferenced_promise<T: 'static>() -> (Promise<T>, Resolver<T>) {
    let shared = Rc::new(Shared {
        stage: RefCell::new(Stage::Pending(Waiter::None)),
        cleanup: RefCell::default(),
        is_wanted: Cell::new(true),
        origin: caller(),
        describe_error: Cell::new(describe_if_error),
    });
    (
        Promise { shared: Rc::clone(&shared), is_observed: false, timers: None },
        Resolver { shared, keep_alive: None, is_spent: false },
    )
}

/// The result of a one-shot operation. Pass a callback to [`then`](Self::then), or `await` it.
///
/// If the result can never come, the promise is *abandoned*: a callback is dropped, and an `await`
/// never ends. Use [`settled`](Self::settled) to hear of that. An `Err` that nobody takes is logged.
pub struct Promise<T> {
    shared: Rc<Shared<T>>,
    /// Whether anything has begun to wait for it.
    is_observed: bool,
    /// The timers of the sleeps that it is made of. They are unref'd while a background task waits.
    pub(super) timers: Option<Rc<[Timer]>>,
}

/// The means to resolve one [`Promise`]. Dropping it unused abandons the promise.
pub struct Resolver<T> {
    shared: Rc<Shared<T>>,
    keep_alive: Option<KeepAlive>,
    /// Set when it has settled the promise, or has left that to another resolver.
    is_spent: bool,
}

/// What the two ends have in common.
struct Shared<T> {
    stage: RefCell<Stage<T>>,
    /// `None` for the many promises that need none.
    cleanup: RefCell<Option<Box<Cleanup>>>,
    /// False once the promise has been dropped.
    is_wanted: Cell<bool>,
    origin: Origin,
    describe_error: Cell<fn(&T) -> Option<String>>,
}

enum Stage<T> {
    Pending(Waiter),
    Settled(Result<T, Abandoned>),
    /// The value has been taken, or the work has been cancelled.
    Over,
    /// The outcome is to go straight to another promise. See [`Resolver::follow`].
    Forwarded(Rc<Shared<T>>),
}

enum Waiter {
    None,
    Callback(Callback),
    Task(UnreferencedWaker),
}

impl<T: 'static> Promise<T> {
    /// A promise that already has its value.
    #[track_caller]
    pub fn resolved(value: T) -> Self {
        let (promise, resolver) = unreferenced_promise();
        resolver.resolve(value);
        promise
    }

    /// Runs `callback` with the value, as a microtask: never inside this call, even if the value
    /// is already there.
    #[track_caller]
    pub fn then(self, callback: impl FnOnce(T) + 'static) {
        let shared = Rc::clone(&self.shared);
        // The callback owns the promise, which therefore stays wanted.
        shared.when_settled(capture(move || match self.shared.take_outcome() {
            Some(Ok(value)) => callback(value),
            Some(Err(cause @ Abandoned::Dropped)) => {
                report!("the callback registered at {} will never run: {cause}", caller());
            }
            // A panic has been reported already, and whoever cancelled the work knows of that.
            _ => {}
        }));
    }

    /// Runs `callback` with the outcome, as a microtask, unless this promise is dropped first.
    #[track_caller]
    pub(super) fn observe(&mut self, callback: impl FnOnce(Result<T, Abandoned>) + 'static) {
        self.is_observed = true;
        let shared = Rc::clone(&self.shared);
        self.shared.when_settled(capture(move || {
            if shared.is_wanted.get()
                && let Some(outcome) = shared.take_outcome()
            {
                callback(outcome);
            }
        }));
    }

    /// Arranges for `cancel` to run if the promise is dropped without its value having been taken.
    pub fn cancel_on_drop(self, cancel: impl FnOnce() + 'static) -> Self {
        self.shared.cleanup.borrow_mut().get_or_insert_default().add(Cancel::OnDrop, cancel);
        self
    }

    /// [`cancel_on_drop`](Self::cancel_on_drop) for work that may be started and then forgotten.
    /// `cancel` runs only if something has begun to wait and then gives up, as a timeout does.
    pub fn cancel_on_give_up(self, cancel: impl FnOnce() + 'static) -> Self {
        self.shared.cleanup.borrow_mut().get_or_insert_default().add(Cancel::OnGiveUp, cancel);
        self
    }

    /// Replaces the function that words the report if nobody takes the value. It returns `None` for
    /// a value that needs no report.
    pub fn describe_errors_with(self, describe: fn(&T) -> Option<String>) -> Self {
        self.shared.describe_error.set(describe);
        self
    }

    pub(super) fn describer(&self) -> fn(&T) -> Option<String> {
        self.shared.describe_error.get()
    }

    /// For a promise that is known to be settled.
    pub(super) fn into_outcome(self) -> Option<Result<T, Abandoned>> {
        self.shared.take_outcome()
    }

    /// Keeps the promises that this one is made of, until it is settled or dropped.
    pub(super) fn made_of(self, parts: impl Any) -> Self {
        self.shared.cleanup.borrow_mut().get_or_insert_default().parts = Some(Box::new(parts));
        self
    }
}

impl<T: 'static, E: fmt::Display + 'static> Promise<Result<T, E>> {
    /// Makes the report of an unobserved `Err` give its message. Without this, it does so only where
    /// `T` is `()` and `E` is an `io::Error`, a boxed error or a string, and otherwise names the type.
    pub fn describe_errors(self) -> Self {
        self.describe_errors_with(|value| value.as_ref().err().map(E::to_string))
    }
}

impl<T> Future for Promise<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        self.is_observed = true;
        if self.shared.is_pending() {
            // The waker of an earlier poll is dropped first, since that undoes what it did to the timers.
            self.shared.stage.replace(Stage::Pending(Waiter::None));
            let waker = UnreferencedWaker::for_timers(context, self.timers.clone());
            self.shared.stage.replace(Stage::Pending(Waiter::Task(waker)));
            return Poll::Pending;
        }
        match self.shared.take_outcome() {
            Some(Ok(value)) => return Poll::Ready(value),
            Some(Err(cause)) => UnreferencedWaker::of(context).give_up(self.shared.origin, cause),
            None => {}
        }
        Poll::Pending
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        self.shared.is_wanted.set(false);
        let cleanup = self.shared.cleanup.take();
        if self.shared.is_pending() {
            // Cancelled work often ends with an error that says so, which is not worth a report.
            let cancels = cleanup.as_ref().is_some_and(|cleanup| cleanup.cancels(self.is_observed));
            self.shared.stage.replace(if cancels {
                Stage::Over
            } else {
                Stage::Pending(Waiter::None)
            });
        }
        if let Some(cleanup) = cleanup {
            cleanup.run(self.is_observed);
        }
    }
}

impl<T: 'static> Resolver<T> {
    /// False once the promise has been dropped, so that nobody will see the value.
    pub fn is_wanted(&self) -> bool {
        self.shared.destination().is_wanted.get()
    }

    /// Gives the promise its value. Its observer runs after the current callback.
    pub fn resolve(self, value: T) {
        self.settle(Ok(value));
    }

    pub(crate) fn settle(mut self, outcome: Result<T, Abandoned>) {
        self.is_spent = true;
        self.shared.destination().settle(outcome);
    }

    /// Settles the promise as `next` is settled.
    ///
    /// The obvious way is a callback on `next`. But then a loop made of `and_then` would grow by one
    /// promise in each round. So `next` is cut out: its resolver is pointed at our promise.
    pub(super) fn follow(mut self, mut next: Promise<T>) {
        let destination = self.shared.destination();
        next.is_observed = true;
        if !destination.is_wanted.get() {
            return;
        }
        destination.describe_error.set(next.shared.describe_error.get());
        let _finished_parts = destination
            .cleanup
            .borrow_mut()
            .get_or_insert_default()
            .inherit(*next.shared.cleanup.take().unwrap_or_default());
        if next.shared.is_pending() {
            next.shared.stage.replace(Stage::Forwarded(destination));
            self.is_spent = true;
        } else if let Some(outcome) = next.shared.take_outcome() {
            self.settle(outcome);
        }
    }

    /// A way to abandon the promise for a known cause, for an owner that does not know its type.
    pub(super) fn abandoner(&self) -> Rc<dyn Abandon> {
        Rc::clone(&self.shared) as Rc<dyn Abandon>
    }
}

impl<T> Drop for Resolver<T> {
    fn drop(&mut self) {
        if !self.is_spent {
            self.shared.destination().settle(Err(Abandoned::on_drop()));
        }
    }
}

pub(super) trait Abandon {
    fn abandon(self: Rc<Self>, cause: Abandoned);
}

impl<T> Abandon for Shared<T> {
    fn abandon(self: Rc<Self>, cause: Abandoned) {
        self.destination().settle(Err(cause));
    }
}

impl<T> Shared<T> {
    fn is_pending(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Pending(_))
    }

    /// Where the outcome is to go: here, unless it has been forwarded.
    fn destination(self: &Rc<Self>) -> Rc<Self> {
        let mut shared = Rc::clone(self);
        while let Stage::Forwarded(next) = &*Rc::clone(&shared).stage.borrow() {
            shared = Rc::clone(next);
        }
        shared
    }

    fn when_settled(&self, callback: Callback) {
        if self.is_pending() {
            self.stage.replace(Stage::Pending(Waiter::Callback(callback)));
        } else {
            queue(callback);
        }
    }

    /// Only the first outcome counts.
    fn settle(&self, outcome: Result<T, Abandoned>) {
        if !self.is_pending() {
            return;
        }
        let cause = outcome.as_ref().err().copied();
        let _dropped_at_the_end =
            self.cleanup.borrow_mut().as_mut().map(|it| it.settle(cause.is_none()));
        match (self.stage.replace(Stage::Settled(outcome)), cause) {
            (Stage::Pending(Waiter::Callback(callback)), _) => queue(callback),
            (Stage::Pending(Waiter::Task(waker)), None) => waker.wake(),
            (Stage::Pending(Waiter::Task(waker)), Some(cause)) => waker.give_up(self.origin, cause),
            _ => {}
        }
    }

    fn take_outcome(&self) -> Option<Result<T, Abandoned>> {
        let Stage::Settled(outcome) = replace(&mut *self.stage.borrow_mut(), Stage::Over) else {
            return None;
        };
        drop(self.cleanup.take());
        Some(outcome)
    }
}

/// Both ends have gone, so a value that is still here will never be seen.
impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        if let Stage::Settled(Ok(value)) = self.stage.get_mut() {
            report_unobserved(self.origin, self.describe_error.get()(value));
        }
        // A line of forwarded promises is freed in a loop, so as not to take a stack frame for each.
        while let Stage::Forwarded(next) = self.stage.get_mut()
            && let Some(next) = Rc::get_mut(next).map(|next| next.stage.get_mut())
            && matches!(next, Stage::Forwarded(_))
        {
            *self.stage.get_mut() = replace(next, Stage::Over);
        }
    }
}

fn queue(callback: Callback) {
    if has_loop() {
        on_behalf_of(callback.origin(), || crate::queue_microtask(move || callback.call()));
    } else {
        super::release::without_recursion(move || drop(callback));
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Promise").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Resolver<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Resolver").finish_non_exhaustive()
    }
}
