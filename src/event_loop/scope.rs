//! The callback scope: what surrounds every piece of user code that the loop runs.
//!
//! It does two things. It contains a panic, so that one bad request cannot end a server, and it
//! drains the tick queues, which is why a tick runs straight after the callback that queued it.

use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use super::state::{with_loop, with_loop_or_panic};
use super::ticks;

/// The line that registered a callback, from [`Location::caller`].
pub type Origin = &'static Location<'static>;

/// What a panic in a callback does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnPanic {
    /// The callback's subject is closed, the panic is logged, and the loop goes on. When the loop
    /// ends, `run` returns an error.
    #[default]
    Contain,
    /// The panic unwinds out of the loop at once, which suits tests. Drop the loop afterwards.
    Unwind,
}

/// Runs `callback` as the loop would: a panic is contained and blamed on `origin`, and then the
/// ticks and microtasks run. Returns false if it panicked, so that you can close its subject.
///
/// This is for protocols that make several callbacks out of one read. Other code runs inside the
/// call, so hold no `RefCell` borrow across it.
#[inline]
pub fn callback_scope(origin: Origin, callback: impl FnOnce()) -> bool {
    let finished = contain(origin, callback);
    ticks::drain();
    finished
}

#[inline]
pub(crate) fn contain(origin: Origin, callback: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(callback)).map_err(|panic| record(origin, panic)).is_ok()
}

#[cold]
fn record(origin: Origin, panic: Box<dyn Any + Send>) {
    if with_loop(|state| state.panics.policy) != Some(OnPanic::Contain) {
        resume_unwind(panic);
    }
    let report = format!("the callback registered at {origin} panicked: {}", message_of(&*panic));
    log::error!("{report}");
    with_loop(|state| {
        state.panics.count += 1;
        state.panics.first.get_or_insert(report);
    });
}

pub(crate) fn message_of(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}

/// The contained panics that `run` has yet to report.
pub(crate) struct Panics {
    policy: OnPanic,
    first: Option<String>,
    count: u64,
}

impl Panics {
    pub fn new(policy: OnPanic) -> Self {
        Self { policy, first: None, count: 0 }
    }
}

pub(super) fn report_panics() -> io::Result<()> {
    with_loop_or_panic(|state| {
        let Some(first) = state.panics.first.take() else { return Ok(()) };
        Err(io::Error::other(match std::mem::take(&mut state.panics.count) {
            1 => format!("1 panic: {first}"),
            count => format!("{count} panics; the first: {first}"),
        }))
    })
}

/// A queued one-shot callback.
pub(crate) struct Callback {
    pub run: Box<dyn FnOnce()>,
    pub origin: Origin,
}

impl Callback {
    #[inline]
    #[track_caller]
    pub fn new(run: impl FnOnce() + 'static) -> Self {
        Self { run: Box::new(run), origin: Location::caller() }
    }
}
