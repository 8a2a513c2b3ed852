//! The callback scope: what surrounds every piece of user code that the loop runs.
//!
//! It contains a panic, so that one bad request cannot end a server. It keeps track of which line
//! of the program is being worked for, so that a report can name that line. And afterwards it runs
//! the ticks and microtasks, which is why those come straight after the callback that queued them.

use std::cell::{Cell, RefCell};
use std::io;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use super::observer::{Call, Detail};
use super::state::State;
use super::ticks;
use crate::Origin;
use crate::context::Context;
use crate::error::panic_message;
use crate::on_drop::OnDrop;
use crate::speed::{Callback, Queue};

thread_local! {
    /// The running callback's *origin*, which is the source location that registered it.
    pub(crate) static RUNNING: Cell<Option<Origin>> = const { Cell::new(None) };
}

/// What a panic in a callback does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnPanic {
    /// The panic is logged, the callback's socket, interval or task is closed, and the loop goes
    /// on. When the loop ends, `run` returns an error.
    #[default]
    Contain,
    /// The panic unwinds out of the loop at once, which suits tests. Drop the loop afterwards.
    Unwind,
}

/// The caller's source location. If the caller is this crate, as when it accepts a connection,
/// the answer is the origin of the running callback, so that every report names the user's code.
#[inline]
#[track_caller]
pub(crate) fn caller() -> Origin {
    const LIBRARY: &str = file!().split_at(file!().len() - "event_loop/scope.rs".len()).0;
    let location = Location::caller();
    if location.file().starts_with(LIBRARY) { RUNNING.get().unwrap_or(location) } else { location }
}

/// Stores `closure` with its origin, and with the current `ContextKey` values, if there are any.
#[inline]
#[track_caller]
pub(crate) fn capture(closure: impl FnOnce() + 'static) -> Callback {
    match Context::current() {
        None => Callback::new(caller(), closure),
        context => Callback::new(caller(), move || Context::enter(context, closure)),
    }
}

/// [`capture`] into a queue. Returns the closure's number there.
#[inline]
#[track_caller]
pub(super) fn enqueue(queue: &RefCell<Queue>, closure: impl FnOnce() + 'static) -> u64 {
    match Context::current() {
        None => queue.borrow_mut().push(caller(), closure),
        context => queue.borrow_mut().push(caller(), move || Context::enter(context, closure)),
    }
}

/// Runs `work` as if it were the callback that was registered at `origin`.
#[inline]
pub(crate) fn on_behalf_of<R>(origin: Origin, work: impl FnOnce() -> R) -> R {
    let outer = RUNNING.replace(Some(origin));
    let _even_after_a_panic = OnDrop(|| RUNNING.set(outer));
    work()
}

impl State {
    /// Runs `callback` in a callback scope. Returns false if it panicked.
    #[inline]
    pub fn run(&self, call: Call, origin: Origin, callback: impl FnOnce()) -> bool {
        let finished = self.contain(call, origin, callback);
        ticks::drain(self);
        finished
    }

    /// [`run`](Self::run) without the ticks and microtasks.
    #[inline]
    pub(super) fn contain(&self, call: Call, origin: Origin, callback: impl FnOnce()) -> bool {
        self.observer.on_call(call, origin);
        self.report(Detail::CallBegan(call, origin));
        // A callback that runs inside another must not see the context values of that one.
        let (outer_origin, outer_context) = (RUNNING.replace(Some(origin)), Context::replace(None));
        let outcome = catch_unwind(AssertUnwindSafe(callback));
        RUNNING.set(outer_origin);
        Context::replace(outer_context);
        self.report(Detail::CallEnded(outcome.is_err()));
        outcome.map_err(|panic| self.record_panic(origin, panic)).is_ok()
    }

    #[cold]
    fn record_panic(&self, origin: Origin, panic: Box<dyn std::any::Any + Send>) {
        if self.on_panic == OnPanic::Unwind {
            resume_unwind(panic);
        }
        let report =
            format!("the callback registered at {origin} panicked: {}", panic_message(panic));
        crate::error::report!("{report}");
        self.panics.borrow_mut().get_or_insert((report, 0)).1 += 1;
    }

    /// An error if callbacks have panicked since this was last called.
    pub fn take_panics(&self) -> io::Result<()> {
        let Some((first, count)) = self.panics.take() else { return Ok(()) };
        let lead = if count == 1 { "1 panic".into() } else { format!("{count} panics; the first") };
        Err(io::Error::other(format!("{lead}: {first}")))
    }
}
