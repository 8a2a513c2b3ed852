//! How busy the loop is: its time, its lag and its callbacks.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::time::{Duration, Instant};

use super::inspector::Inspector;
use crate::event_loop::observer::Call;
use crate::event_loop::state::State;
use crate::event_loop::watcher::Request;

/// Lags are counted in buckets of microseconds, eight to each doubling, up to some hours.
const STEP_BITS: u32 = 3;
const LAG_BUCKETS: usize = 256;

/// One for each field of [`Callbacks`], in the same order.
const COUNTERS: usize = 8;

#[derive(Default)]
pub(super) struct Meter {
    counts: [Cell<u64>; COUNTERS],
    times: RefCell<Times>,
}

struct Times {
    /// When the loop last began or stopped working.
    changed: Option<Instant>,
    busy: Duration,
    idle: Duration,
    busy_at_last_poll: Duration,
    lags: [u64; LAG_BUCKETS],
}

impl Default for Times {
    fn default() -> Self {
        let (busy, idle, busy_at_last_poll) = Default::default();
        Self { changed: None, busy, idle, busy_at_last_poll, lags: [0; LAG_BUCKETS] }
    }
}

impl Times {
    /// The time since the last change, and from now on since this one.
    fn split(&mut self, now: Instant) -> Duration {
        self.changed.replace(now).map_or(Duration::ZERO, |changed| now - changed)
    }
}

/// The load on this thread's loop since it was made. Times are real, even on a virtual clock.
///
/// ```
/// # use std::time::Duration;
/// # tidewheel::run(|| {
/// let mut before = tidewheel::inspect::load();
/// tidewheel::set_interval(Duration::from_secs(10), move |_| {
///     let now = tidewheel::inspect::load();
///     println!("{}", now.since(&before));
///     before = now;
/// })
/// .unref();
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn load() -> Load {
    let state = State::current();
    let Meter { counts, times } = &Inspector::of(&state).meter;
    let times = times.borrow();
    let so_far = times.changed.filter(|_| state.is_running.get()).map(|began| began.elapsed());
    Load {
        busy: times.busy + so_far.unwrap_or_default(),
        idle: times.idle,
        turns: state.turns.get(),
        counts: counts.each_ref().map(Cell::get),
        lags: times.lags.to_vec(),
    }
}

/// What [`load`] found. Print it for a summary.
#[derive(Clone, Debug)]
pub struct Load {
    /// The time spent working: in callbacks, and in the loop's own code.
    pub busy: Duration,
    /// The time spent in the poll, waiting for something to do.
    pub idle: Duration,
    /// How many turns have begun.
    pub turns: u64,
    counts: [u64; COUNTERS],
    lags: Vec<u64>,
}

/// How many callbacks ran in each phase. One call to a socket counts once, whatever events it raises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its phase or queue")]
pub struct Callbacks {
    pub timers: u64,
    pub pending: u64,
    pub prepare: u64,
    pub poll: u64,
    pub check: u64,
    pub close: u64,
    pub ticks: u64,
    pub microtasks: u64,
}

impl Load {
    /// The share of its time that the loop was busy, from 0 to 1. Near 1 it has no room left.
    pub fn utilisation(&self) -> f64 {
        self.busy.div_duration_f64((self.busy + self.idle).max(Duration::from_nanos(1)))
    }

    /// The lag that `percentile` percent of the turns stayed within; 100 gives the worst. A turn's
    /// lag is the time from one poll to the next, and so the longest that an event went unnoticed.
    /// It is rounded up, by an eighth at most.
    pub fn lag(&self, percentile: f64) -> Duration {
        let wanted =
            (self.lags.iter().sum::<u64>() as f64 * percentile.min(100.0) / 100.0).max(1.0);
        let mut seen = 0;
        let bucket = self.lags.iter().position(|count| {
            seen += count;
            seen as f64 >= wanted
        });
        bucket.map_or(Duration::ZERO, |bucket| shortest_lag_in(bucket + 1))
    }

    /// How many callbacks ran in each phase.
    pub fn callbacks(&self) -> Callbacks {
        let [timers, pending, prepare, poll, check, close, ticks, microtasks] = self.counts;
        Callbacks { timers, pending, prepare, poll, check, close, ticks, microtasks }
    }

    /// The load between an `earlier` look and this one.
    pub fn since(&self, earlier: &Self) -> Self {
        let lags = self.lags.iter().zip(&earlier.lags);
        Self {
            busy: self.busy.saturating_sub(earlier.busy),
            idle: self.idle.saturating_sub(earlier.idle),
            turns: self.turns.saturating_sub(earlier.turns),
            counts: std::array::from_fn(|at| self.counts[at].saturating_sub(earlier.counts[at])),
            lags: lags.map(|(now, then)| now.saturating_sub(*then)).collect(),
        }
    }
}

impl fmt::Display for Load {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (percent, total) = (100.0 * self.utilisation(), self.busy + self.idle);
        let [median, high, worst] = [50.0, 99.0, 100.0].map(|percentile| self.lag(percentile));
        let Callbacks { timers, pending, prepare, poll, check, close, ticks, microtasks } =
            self.callbacks();
        writeln!(formatter, "utilisation  {percent:.1}% of {total:.1?}, in {} turns", self.turns)?;
        writeln!(formatter, "lag          p50 {median:.1?}, p99 {high:.1?}, max {worst:.1?}")?;
        write!(
            formatter,
            "callbacks    timers {timers}, pending {pending}, prepare {prepare}, poll {poll}, \
             check {check}, close {close}; ticks {ticks}, microtasks {microtasks}"
        )
    }
}

/// A bucket is a tiny float: how far the microseconds were shifted, and the bits that were left.
fn bucket_of(lag: Duration) -> usize {
    let micros = lag.as_micros() as u64;
    let shift = (micros >> STEP_BITS | 1).ilog2();
    ((u64::from(shift << STEP_BITS) + (micros >> shift)) as usize).min(LAG_BUCKETS - 1)
}

fn shortest_lag_in(bucket: usize) -> Duration {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    Duration::from_micros(((bucket - (shift << STEP_BITS)) as u64) << shift)
}

impl Meter {
    #[inline]
    pub fn count(&self, call: Call) {
        let [timers, pending, prepare, poll, check, close, ticks, microtasks] = &self.counts;
        let counter = match call {
            Call::Timer(_) => timers,
            Call::Requested(Request::RunAgain, _) => pending,
            Call::Requested(Request::Prepare, _) => prepare,
            Call::Ready(_) | Call::Job => poll,
            Call::Immediate(_) | Call::Requested(Request::Check, _) => check,
            Call::Requested(Request::Close, _) => close,
            Call::Tick => ticks,
            Call::Microtask => microtasks,
            Call::Script
            | Call::Listener(_)
            | Call::Requested(Request::EndOfPhase, _)
            | Call::Drop => return,
        };
        counter.update(|count| count + 1);
    }

    pub fn work_began(&self, now: Instant) {
        self.times.borrow_mut().changed = Some(now);
    }

    pub fn work_ended(&self, now: Instant) {
        let times = &mut *self.times.borrow_mut();
        times.busy = times.split(now) + times.busy;
    }

    pub fn poll_ended(&self, now: Instant, slept: bool) {
        let times = &mut *self.times.borrow_mut();
        let spent = times.split(now);
        *if slept { &mut times.idle } else { &mut times.busy } += spent;
        times.lags[bucket_of(times.busy - times.busy_at_last_poll)] += 1;
        times.busy_at_last_poll = times.busy;
    }
}
