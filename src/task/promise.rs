//! A value that comes later, and its two ends.
//!
//! The [`Resolver`] puts the value in; the [`Promise`] takes it out, by callback or by `await`.
//! Either end may go away first. A promise whose resolver has gone is *abandoned*: whatever waits
//! for it is dropped, which frees what that holds. A resolver whose promise has gone may have
//! arranged to cancel its work.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::event_loop::scope::{Origin, caller};
use crate::event_loop::ticks::try_queue_microtask;
use crate::event_loop::watcher::{CloseOnDrop, keep_alive};

thread_local! {
    /// How a promise tells the task that polls it to give up, for which `Poll` has no word.
    static MET_ABANDONED: Cell<bool> = const { Cell::new(false) };
}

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
    resolver.keep_alive = Some(keep_alive("resolver"));
    (promise, resolver)
}

/// For operations whose own timer or socket decides whether the loop lives.
pub(crate) fn unreferenced_promise<T: 'static>() -> (Promise<T>, Resolver<T>) {
    let slot = Rc::new(RefCell::new(Slot::Unobserved));
    (Promise { slot: Rc::clone(&slot), cancel: None }, Resolver { slot, keep_alive: None })
}

enum Slot<T> {
    Unobserved,
    Callback(Box<dyn FnOnce(T)>, Origin),
    Awaited(Waker),
    Resolved(T),
    /// Nothing is in here, and nothing will come.
    Finished,
}

/// The result of a one-shot operation. Pass a callback to [`then`](Self::then), or `await` it.
///
/// If the result can never come, because the [`Resolver`] was dropped, the callback or the
/// awaiting task is dropped too.
pub struct Promise<T> {
    slot: Rc<RefCell<Slot<T>>>,
    cancel: Option<Box<dyn FnOnce()>>,
}

impl<T: 'static> Promise<T> {
    /// A promise that already has its value.
    pub fn resolved(value: T) -> Self {
        Self { slot: Rc::new(RefCell::new(Slot::Resolved(value))), cancel: None }
    }

    /// Runs `callback` with the value, as a microtask: never inside this call, even if the value
    /// is already there.
    #[track_caller]
    pub fn then(self, callback: impl FnOnce(T) + 'static) {
        self.subscribe(callback);
    }

    /// [`then`](Self::then), keeping the means to lose interest.
    #[track_caller]
    pub(crate) fn subscribe(self, callback: impl FnOnce(T) + 'static) -> Subscription<T> {
        let origin = caller();
        match self.slot.replace(Slot::Finished) {
            Slot::Resolved(value) => deliver(value, callback, origin),
            Slot::Finished => {}
            _ => drop(self.slot.replace(Slot::Callback(Box::new(callback), origin))),
        }
        Subscription(self)
    }

    /// Arranges for `cancel` to run if the promise is dropped without its value having been taken.
    pub fn cancel_on_drop(mut self, cancel: impl FnOnce() + 'static) -> Self {
        let earlier = self.cancel.take();
        self.cancel = Some(Box::new(move || {
            if let Some(earlier) = earlier {
                earlier();
            }
            cancel();
        }));
        self
    }
}

impl<T> Future for Promise<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        match self.slot.replace(Slot::Finished) {
            Slot::Resolved(value) => return Poll::Ready(value),
            Slot::Finished => give_up(),
            _ => drop(self.slot.replace(Slot::Awaited(context.waker().clone()))),
        }
        Poll::Pending
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        let observed = matches!(*self.slot.borrow(), Slot::Callback(..) | Slot::Finished);
        if !observed {
            // First, so that a resolver dropped by `cancel` wakes nobody.
            self.slot.replace(Slot::Finished);
            if let Some(cancel) = self.cancel.take() {
                cancel();
            }
        }
    }
}

/// A promise that has its callback. Dropping this changes nothing.
pub(crate) struct Subscription<T>(Promise<T>);

impl<T> Subscription<T> {
    /// Drops the callback, if it is still waiting, and then the promise as an unobserved one.
    pub fn cancel(self) {
        if matches!(*self.0.slot.borrow(), Slot::Callback(..)) {
            self.0.slot.replace(Slot::Unobserved);
        }
    }
}

/// The means to resolve one [`Promise`]. Dropping it unused abandons the promise.
pub struct Resolver<T> {
    slot: Rc<RefCell<Slot<T>>>,
    keep_alive: Option<CloseOnDrop>,
}

impl<T: 'static> Resolver<T> {
    /// False once the promise has been dropped unobserved, so that nobody will see the value.
    pub fn is_wanted(&self) -> bool {
        !matches!(*self.slot.borrow(), Slot::Finished)
    }

    /// Gives the promise its value. Its observer runs after the current callback.
    pub fn resolve(self, value: T) {
        match self.slot.replace(Slot::Finished) {
            Slot::Callback(callback, origin) => deliver(value, callback, origin),
            Slot::Finished => {}
            waiting => {
                self.slot.replace(Slot::Resolved(value));
                waiting.wake();
            }
        }
    }
}

impl<T> Drop for Resolver<T> {
    fn drop(&mut self) {
        if !matches!(*self.slot.borrow(), Slot::Resolved(_)) {
            self.slot.replace(Slot::Finished).wake();
        }
    }
}

impl<T> Slot<T> {
    fn wake(self) {
        if let Self::Awaited(waker) = self {
            waker.wake();
        }
    }
}

fn deliver<T: 'static>(value: T, callback: impl FnOnce(T) + 'static, origin: Origin) {
    try_queue_microtask(origin, move || callback(value));
}

/// Tells the task that is being polled that what it waits for will never come.
pub(crate) fn give_up() {
    MET_ABANDONED.set(true);
}

/// Polls `future`. `None` means that it waits for an abandoned promise, and should be dropped.
pub(super) fn poll_unless_abandoned<F: Future + ?Sized>(
    future: Pin<&mut F>,
    waker: &Waker,
) -> Option<Poll<F::Output>> {
    MET_ABANDONED.set(false);
    let poll = future.poll(&mut Context::from_waker(waker));
    (poll.is_ready() || !MET_ABANDONED.get()).then_some(poll)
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
