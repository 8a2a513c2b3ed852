//! A second thread that names a callback while it is still blocking the loop.
//!
//! The loop's thread keeps a stack of what it is doing, with starting times. The watchdog looks at
//! that stack now and then, and reports the innermost entry that is too old.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::inspector::Inspector;
use crate::Origin;
use crate::error::report;
use crate::event_loop::observer::Detail;
use crate::event_loop::scope::RUNNING;
use crate::event_loop::state::State;
use crate::lock::lock;

/// So that a report comes no more than a quarter of the limit late.
const LOOKS_PER_LIMIT: u32 = 4;

pub(super) struct Watchdog {
    stack: Arc<Mutex<Vec<Activity>>>,
    /// Dropping it ends the thread.
    _stop_on_drop: mpsc::Sender<()>,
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
    let state = State::current();
    let stack = Arc::<Mutex<Vec<Activity>>>::default();
    let (_stop_on_drop, stopped) = mpsc::channel();
    let (watched, pause) =
        (Arc::clone(&stack), (limit / LOOKS_PER_LIMIT).max(Duration::from_millis(1)));
    std::thread::Builder::new().name("tidewheel-watchdog".into()).spawn(move || {
        while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let stall = look(&mut lock(&watched), limit);
            stall.inspect(|stall| report!("{stall}"));
        }
    })?;
    let watchdog = Watchdog { stack, _stop_on_drop };
    if let Some(origin) = RUNNING.get() {
        watchdog.push(Some(origin), false); // The caller itself may be the one that never returns.
    }
    Inspector::of(&state).watchdog.replace(Some(watchdog));
    state.observer_wants_details.set(true);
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

impl Watchdog {
    pub fn record(&self, detail: Detail) {
        match detail {
            Detail::CallBegan(_, origin) => self.push(Some(origin), false),
            Detail::TicksBegan => self.push(None, true),
            Detail::CallEnded(_) | Detail::TicksEnded => _ = lock(&self.stack).pop(),
            _ => {}
        }
    }

    fn push(&self, origin: Option<Origin>, is_drain: bool) {
        let mut stack = lock(&self.stack);
        if let Some(drain) = stack.last_mut().filter(|outer| outer.is_drain) {
            drain.origin = origin;
        }
        stack.push(Activity { began: Instant::now(), origin, is_drain, reported: false });
    }
}
