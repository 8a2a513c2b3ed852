//! Values that follow a piece of work through all of its callbacks and tasks, such as a request's id.
//!
//! A *context* is a short list of such values, which never changes once it is made. The thread has a
//! current one. Whatever registers a callback keeps a pointer to that, and makes it current again
//! while the callback runs. In a program that sets no value, the pointer is always `None`.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::atomic::AtomicU8;

use crate::on_drop::OnDrop;

thread_local! {
    /// It is `None` again by the time that the thread ends, so it needs no destructor.
    static CURRENT: ManuallyDrop<Cell<Option<Context>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Each value, with the address of its key.
#[derive(Clone)]
pub(crate) struct Context(Rc<Vec<(usize, Rc<dyn Any>)>>);

impl Context {
    #[inline]
    pub fn current() -> Option<Self> {
        let current = Self::replace(None);
        std::mem::forget(Self::replace(current.clone())); // That is the `None`.
        current
    }

    #[inline]
    pub fn replace(context: Option<Self>) -> Option<Self> {
        CURRENT.with(|current| current.replace(context))
    }

    /// Makes `context` the current one while `work` runs.
    #[inline]
    pub fn enter<R>(context: Option<Self>, work: impl FnOnce() -> R) -> R {
        let mut outer = Self::replace(context);
        let _restore = OnDrop(|| drop(Self::replace(outer.take())));
        work()
    }
}

/// Names a value that follows work through callbacks and tasks, as Node's `AsyncLocalStorage` does.
///
/// A timer, tick, immediate, listener, promise callback or task sees the values that were current
/// when it was registered. Values stay on their thread: a pool job or a [`Remote`](crate::Remote)'s
/// job has none, but the callback that gets a pool job's result does.
///
/// ```
/// use tidewheel::{ContextKey, set_immediate};
///
/// static REQUEST: ContextKey<u32> = ContextKey::new();
///
/// tidewheel::run(|| {
///     REQUEST.scope(7, || set_immediate(|| assert_eq!(REQUEST.get(), Some(7))));
///     assert_eq!(REQUEST.get(), None);
///     Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
pub struct ContextKey<T> {
    /// A key is known by its address. This byte gives each `static` its own, and being atomic, it
    /// makes the compiler refuse a `const` key, which has no fixed address.
    _identity: AtomicU8,
    _value: PhantomData<fn() -> T>,
}

impl<T: 'static> ContextKey<T> {
    /// A key that differs from all others. Keep it in a `static`.
    #[expect(clippy::new_without_default, reason = "a `static` cannot call `default`")]
    pub const fn new() -> Self {
        Self { _identity: AtomicU8::new(0), _value: PhantomData }
    }

    /// Runs `work` with this key set to `value`. Other keys keep their values.
    pub fn scope<R>(&'static self, value: T, work: impl FnOnce() -> R) -> R {
        Context::enter(Some(self.with_value(value)), work)
    }

    /// [`scope`](Self::scope) for a future, which sees the value whenever it is polled, and as it is dropped.
    pub async fn scope_async<F: IntoFuture>(&'static self, value: T, future: F) -> F::Output {
        let values = Some(self.with_value(value));
        let future = RefCell::new(Some(Box::pin(future.into_future())));
        let _drop_in_scope = OnDrop(|| Context::enter(values.clone(), || drop(future.take())));
        poll_fn(|context| {
            let mut future = future.borrow_mut();
            let future = future.as_mut().expect("it is taken only at the end");
            Context::enter(values.clone(), || future.as_mut().poll(context))
        })
        .await
    }

    /// The current value, if there is one.
    pub fn get(&'static self) -> Option<T>
    where
        T: Clone,
    {
        let context = Context::current()?;
        let (_, value) = context.0.iter().find(|(key, _)| *key == self.address())?;
        value.downcast_ref().cloned()
    }

    /// The old value is left out, so a chain of callbacks that each set one does not grow.
    fn with_value(&'static self, value: T) -> Context {
        let mut values = Context::current().map_or_else(Vec::new, |context| context.0.to_vec());
        values.retain(|(key, _)| *key != self.address());
        values.push((self.address(), Rc::new(value)));
        Context(Rc::new(values))
    }

    fn address(&'static self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl<T> fmt::Debug for ContextKey<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ContextKey").finish_non_exhaustive()
    }
}
