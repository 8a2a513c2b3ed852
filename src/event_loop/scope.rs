//! The callback scope: what surrounds every piece of user code that the loop runs.
//!
//! It does three things. It contains a panic, so that one bad request cannot end a server. It tells
//! the inspector what is running. And it drains the tick queues, which is why a tick runs straight
//! after the callback that queued it.

use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use super::state::{with_loop, with_loop_or_panic};
use super::table::Key;
use super::ticks;
use crate::inspect::probe;

/// The line that registered a callback, from [`Location::caller`].
pub type Origin = &'static Location<'static>;

/// The caller's line. What the library makes for itself, such as an accepted socket, is put down
/// to the callback that it is working for, so that every report names a line of the user's.
#[inline]
#[track_caller]
pub(crate) fn caller() -> Origin {
    const LIBRARY: &str = file!().split_at(file!().len() - "event_loop/scope.rs".len()).0;
    let line = Location::caller();
    if line.file().starts_with(LIBRARY) { probe::running().unwrap_or(line) } else { line }
}

/// Puts all that the library makes during `work` down to `origin`, where that is too deep a call
/// for `#[track_caller]` to reach.
#[cfg(any(feature = "fetch", all(unix, feature = "process")))]
pub(crate) fn on_behalf_of<R>(origin: Origin, work: impl FnOnce() -> R) -> R {
    let outer = probe::replace_running(Some(origin));
    let result = work();
    probe::replace_running(outer);
    result
}

/// Every reason for which the loop runs code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Call {
    Script,
    Tick,
    Microtask,
    Timer(Key),
    Immediate(u64),
    /// From another thread.
    Job,
    Hook(Key),
    // The moments at which a watcher is called.
    Ready(Key),
    RunAgain(Key),
    EndOfPhase(Key),
    Close(Key),
    Drop,
    /// Called by one of the above, with a word for what it listens to.
    Listener(&'static str),
}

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
    let finished = run_callback(Call::Listener("listener"), origin, callback);
    probe::resume();
    finished
}

#[inline(always)]
pub(crate) fn run_callback(call: Call, origin: Origin, callback: impl FnOnce()) -> bool {
    let finished = contain(call, origin, callback);
    ticks::drain();
    finished
}

#[inline(always)]
pub(super) fn contain(call: Call, origin: Origin, callback: impl FnOnce()) -> bool {
    let _frame = probe::Frame::enter(call, origin);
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

pub(crate) fn report_panics() -> io::Result<()> {
    with_loop_or_panic(|state| {
        let Some(first) = state.panics.first.take() else { return Ok(()) };
        Err(io::Error::other(match std::mem::take(&mut state.panics.count) {
            1 => format!("1 panic: {first}"),
            count => format!("{count} panics; the first: {first}"),
        }))
    })
}
