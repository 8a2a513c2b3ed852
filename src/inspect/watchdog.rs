//! A second thread that names a callback while it is still blocking the loop.
//!
//! The loop's thread keeps a stack of what it is doing, with starting times. The watchdog looks at
//! that stack now and then, and reports the innermost entry that is too old.

use std::cell::RefCell;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::probe::{self, Event};
use crate::Origin;
use crate::event_loop::state::with_loop_or_panic;
use crate::lock::lock;

/// So that a report comes no more than a quarter of the limit late.
const LOOKS_PER_LIMIT: u32 = 4;

thread_local! {
    static WATCHDOG: RefCell<Option<Watchdog>> = const { RefCell::new(None) };
}

struct Watchdog {
    stack: Arc<Mutex<Vec<Activity>>>,
    /// Dropping it ends the thread.
    _leash: mpsc::Sender<()>,
}

struct Activity {
    began: Instant,
    /// For a drain of the tick queues, the line of the latest tick.
    origin: Option<Origin>,
    is_drain: bool,
    reported: bool,
}

/// Starts a thread that logs an error when a callback on this thread's loop has run for `limit`
/// without returning, or when ticks and microtasks have kept queuing each other for that long.
///
/// It reports each stall once, and ends with the loop. A second call replaces the first. While it
/// is on, each callback costs some tens of nanoseconds more.
///
/// # Errors
///
/// If the thread cannot be started.
#[track_caller]
pub fn watchdog(limit: Duration) -> io::Result<()> {
    with_loop_or_panic(|_| ());
    let stack = Arc::<Mutex<Vec<Activity>>>::default();
    let (leash, released) = mpsc::channel();
    let (watched, pause) =
        (Arc::clone(&stack), (limit / LOOKS_PER_LIMIT).max(Duration::from_millis(1)));
    std::thread::Builder::new().name("tidewheel-watchdog".into()).spawn(move || {
        while released.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let report = look(&mut lock(&watched), limit);
            report.inspect(|report| log::error!("{report}"));
        }
    })?;
    WATCHDOG.set(Some(Watchdog { stack, _leash: leash }));
    probe::observe();
    if let Some(origin) = probe::running() {
        push(Some(origin), false); // The caller itself may be the one that never returns.
    }
    Ok(())
}

fn look(stack: &mut [Activity], limit: Duration) -> Option<String> {
    let position = stack.iter().rposition(|activity| activity.began.elapsed() >= limit)?;
    // What runs inside it may be the real culprit, and only a moment short of the limit.
    let inner = stack.get(position + 1);
    if stack[position].reported || inner.is_some_and(|inner| inner.began.elapsed() >= limit / 2) {
        return None;
    }
    stack[..=position].iter_mut().for_each(|activity| activity.reported = true);
    let Activity { began, origin, is_drain, .. } = stack[position];
    let (origin, age) = (origin?, began.elapsed());
    Some(if is_drain {
        format!(
            "the loop is blocked: ticks or microtasks have been queuing each other for {age:.1?}; \
             the latest was registered at {origin}"
        )
    } else {
        format!("the loop is blocked: the callback registered at {origin} has run for {age:.1?}")
    })
}

pub(super) fn record(event: Event<'_>) {
    match event {
        Event::CallBegan(_, origin) => push(Some(origin), false),
        Event::DrainBegan => push(None, true),
        Event::CallEnded | Event::DrainEnded => with_stack(|stack| _ = stack.pop()),
        Event::LoopEnded => drop(WATCHDOG.try_with(RefCell::take)),
        _ => {}
    }
}

fn push(origin: Option<Origin>, is_drain: bool) {
    with_stack(|stack| {
        if let Some(drain) = stack.last_mut().filter(|outer| outer.is_drain) {
            drain.origin = origin;
        }
        stack.push(Activity { began: Instant::now(), origin, is_drain, reported: false });
    });
}

fn with_stack(change: impl FnOnce(&mut Vec<Activity>)) {
    // Fails only while the thread is ending.
    let _ = WATCHDOG.try_with(|watchdog| {
        watchdog.borrow().as_ref().map(|watchdog| change(&mut lock(&watchdog.stack)))
    });
}
