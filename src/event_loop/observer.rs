//! What the loop says about itself as it runs.
//!
//! The loop has one observer, and does not know what that does with the events. The load figures,
//! the warning about slow callbacks and the trace are all made from them. No event changes what the
//! loop does next.

use std::any::Any;
use std::time::{Duration, Instant};

use super::state::State;
use super::turn::Phase;
use super::watcher::Request;
use crate::Origin;
use crate::table::Key;

pub(crate) trait Observer: Any {
    /// Called just before each callback runs.
    fn on_call(&self, call: Call, origin: Origin);
    fn on_event(&self, event: Event);
    /// There are several details for each callback, so they are reported only on request.
    fn on_detail(&self, detail: &Detail);
}

/// The reasons for which the loop calls user code. A key is that of a timer or a watcher.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Call {
    Script,
    Tick,
    Microtask,
    Timer(Key),
    Immediate(u64),
    Job,
    Ready(Key),
    Requested(Request, Key),
    Drop,
    /// A call from inside one of the others, with the name of what it listens for.
    Listener(&'static str),
}

/// How the thread's time is divided.
pub(crate) enum Event {
    Entered,
    Left,
    PollBegan(Instant),
    /// With whether it slept.
    PollEnded(Instant, bool),
    /// A callback goes on, after one that it called has returned.
    Resumed(Origin),
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "trace"), expect(dead_code, reason = "most of it is for the trace"))]
pub(crate) enum Detail {
    TurnBegan(u64),
    TurnEnded,
    PhaseBegan(Phase),
    PhaseEnded,
    SleepBegan(Option<Duration>),
    /// The poll has returned, and its events are about to be handed out.
    Polled,
    WatcherOpened(Key),
    WatcherRemoved(Key),
    Queued(Call),
    /// For the calls that have no key or number by which their origin could be looked up.
    QueuedFrom(Call, Origin),
    Cancelled(Call),
    /// A job has been sent to the loop whose inbox has this address.
    Posted(usize, Origin),
    CallBegan(Call, Origin),
    /// With whether it panicked.
    CallEnded(bool),
    TicksBegan,
    TicksEnded,
}

impl State {
    #[inline]
    pub fn report(&self, detail: Detail) {
        if self.observer_wants_details.get() {
            self.observer.on_detail(&{ detail }); // The copy keeps all work inside this branch.
        }
    }
}
