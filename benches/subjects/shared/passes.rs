//! What every micro-benchmark shares, here and among the peers, so that all do the same work.
//!
//! A program is run as `NAME BENCH [COUNT]`, and prints a line of JSON for each pass.

#![allow(dead_code, reason = "each program uses a part")]

use std::cell::Cell;
use std::time::{Duration, Instant};

pub const USUAL_PASSES: usize = 3;
pub const MILLION: usize = 1_000_000;
/// How many callbacks `defer` queues before it runs them.
pub const BATCH: usize = 1000;
pub const MINUTE: Duration = Duration::from_secs(60);

/// Calls `pass` with the benchmark's name and count: the number of operations, or for
/// `timer-reset` the number of live timers.
pub fn run(mut pass: impl FnMut(&str, usize)) {
    let bench = std::env::args().nth(1).expect("the name of a benchmark");
    let usual = match &*bench {
        "timer-reset" => 100_000,
        "pingpong" | "pool" => 20_000,
        "pool-64" => 128_000,
        _ => MILLION,
    };
    let count = std::env::args().nth(2).map_or(usual, |count| count.parse().expect("a count"));
    // A pass that takes seconds has no need of a warm-up.
    for _ in 0..number(if count > MILLION { 1 } else { USUAL_PASSES }) {
        pass(&bench, count);
    }
}

/// How many passes to make. `PASSES` in the environment keeps a program going for a profiler.
pub fn number(usual: usize) -> usize {
    std::env::var("PASSES").map_or(usual, |passes| passes.parse().expect("a number of passes"))
}

/// The `n`th of a fixed sequence over `0..span`. Multiplying by a prime puts it out of order.
pub fn scatter(n: usize, span: usize) -> usize {
    n * 7919 % span
}

/// The `n`th of a fixed sequence of delays, from 1 to `span_ms` milliseconds.
pub fn delay(n: usize, span_ms: usize) -> Duration {
    Duration::from_millis(1 + scatter(n, span_ms) as u64)
}

thread_local!(static TALLY: Cell<usize> = const { Cell::new(0) });

/// The work of the `n`th callback.
pub fn tally(n: usize) {
    TALLY.set(TALLY.get() + n + 1);
}

/// Panics unless callbacks `0..count` have run on this thread since the last check.
pub fn check_tally(count: usize) {
    assert_eq!(TALLY.take(), count * (count + 1) / 2, "a callback was lost or repeated");
}

/// The wall time of one pass, and the CPU time of all the process's threads.
pub struct Stopwatch(Instant, Duration);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now(), cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID))
    }

    pub fn report(self, ops: usize) {
        let wall = self.0.elapsed().as_nanos();
        let cpu = (cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID) - self.1).as_nanos();
        println!(r#"{{"ops":{ops},"wall_ns":{wall},"cpu_ns":{cpu}}}"#);
    }
}

#[allow(unsafe_code, reason = "std has no CPU clock")]
pub fn cpu_time(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0, "no such CPU clock");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
