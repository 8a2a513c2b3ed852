//! Waiting for another thread's reply without going to sleep.
//!
//! Sleeping and being woken takes tens of microseconds, and a quick reply takes one. So a thread
//! that has just sent work to another watches for a moment before it sleeps. No other thread does.
//! That takes a round trip to another loop or to the pool from 41 µs to 0.8.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Enough for a thread that is awake to answer, and a fraction of what a sleep costs.
const SHORT: Duration = Duration::from_micros(3);

/// Enough for a thread that was asleep. Two threads that have both dozed off would otherwise go on
/// missing each other. Without this, a round trip to the pool averages 3.6 µs.
const LONG: Duration = Duration::from_micros(60);

/// A long spin is earned by this many waits, so that all it can waste is a microsecond for each.
const WAITS_PER_LONG_SPIN: u32 = 64;

static HAS_ANOTHER_CORE: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

thread_local! {
    static REPLY_EXPECTED: Cell<bool> = const { Cell::new(false) };
    static MISSED_LAST_TIME: Cell<bool> = const { Cell::new(false) };
    static CREDIT: Cell<u32> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn expect_reply() {
    REPLY_EXPECTED.set(true);
}

/// Asks `has_arrived` for a moment, if a reply is expected. False means that it is time to sleep.
pub(crate) fn until(mut has_arrived: impl FnMut() -> bool) -> bool {
    if !REPLY_EXPECTED.take() || !*HAS_ANOTHER_CORE {
        return false;
    }
    let credit = (CREDIT.get() + 1).min(4 * WAITS_PER_LONG_SPIN);
    let long = MISSED_LAST_TIME.get() && credit >= WAITS_PER_LONG_SPIN;
    CREDIT.set(if long { credit - WAITS_PER_LONG_SPIN } else { credit });

    let deadline = Instant::now() + if long { LONG } else { SHORT };
    let mut arrived = has_arrived();
    while !arrived && Instant::now() < deadline {
        std::hint::spin_loop();
        arrived = has_arrived();
    }
    MISSED_LAST_TIME.set(!arrived);
    arrived
}
