//! Timers, deferred callbacks and threads, with no I/O. Usage: micro BENCH [COUNT]
//!
//! Each pass has a new loop, so growing its tables is part of the cost, as it is for the peers.

#[path = "shared/passes.rs"]
mod passes;

use std::io;
use std::sync::Arc;

use passes::{BATCH, MILLION, MINUTE, Stopwatch, check_tally, delay, scatter, tally};
use tidewheel::{LoopThread, Remote, Timer, remote, set_immediate, set_timeout, spawn_blocking};

fn main() {
    passes::run(|bench, count| {
        let outcome = match bench {
            "timer-cancel" => timed(count, 0, timer_cancel),
            "timer-reset" => timer_reset(count),
            "timer-fire" => timed(count, count, timer_fire),
            "defer" => timed(count, count, |count| defer(0, count)),
            "post" => timed(count, count, post),
            "pingpong" => timed(count, count, pingpong),
            "pool" => timed(count, count, |count| pool(0, 1, count)),
            "pool-64" => timed(count, count, |count| (0..64).for_each(|n| pool(n, 64, count))),
            _ => panic!("there is no benchmark called {bench}"),
        };
        outcome.expect("the loop failed");
    });
}

/// Times a whole loop, from `script` until it has nothing left to do.
fn timed(count: usize, callbacks_due: usize, script: impl FnOnce(usize)) -> io::Result<()> {
    let stopwatch = Stopwatch::start();
    tidewheel::run(|| {
        script(count);
        Ok(())
    })?;
    check_tally(callbacks_due);
    stopwatch.report(count);
    Ok(())
}

fn timer_cancel(count: usize) {
    let timers: Vec<_> =
        (0..count).map(|n| set_timeout(delay(n, 60_000), move || tally(n))).collect();
    timers.iter().for_each(Timer::cancel);
}

fn timer_reset(live: usize) -> io::Result<()> {
    tidewheel::run(|| {
        let timers: Vec<_> = (0..live).map(|n| set_timeout(MINUTE, move || tally(n))).collect();
        let stopwatch = Stopwatch::start();
        (0..MILLION).for_each(|n| timers[scatter(n, live)].refresh());
        stopwatch.report(MILLION);
        timers.iter().for_each(Timer::cancel);
        Ok(())
    })
}

fn timer_fire(count: usize) {
    for n in 0..count {
        set_timeout(delay(n, 100), move || tally(n));
    }
}

/// Each batch takes a turn of the loop, and its last callback queues the next.
fn defer(first: usize, count: usize) {
    let end = count.min(first + BATCH);
    for n in first..end {
        set_immediate(move || tally(n));
    }
    if end < count {
        set_immediate(move || defer(end, count));
    }
}

fn post(count: usize) {
    let home = remote();
    std::thread::spawn(move || (0..count).try_for_each(|n| home.execute(move || tally(n))));
}

fn pingpong(count: usize) {
    /// Travels with the message. Dropping it after the last trip ends both loops.
    struct Route {
        home: Remote,
        away: Remote,
    }

    fn trip(route: Arc<Route>, n: usize, count: usize) {
        let outward = route.clone();
        let bounce = move || {
            let back = outward.clone();
            let arrive = move || {
                tally(n);
                if n + 1 < count {
                    trip(back, n + 1, count);
                }
            };
            outward.home.execute(arrive).expect("the first loop has ended");
        };
        route.away.execute(bounce).expect("the second loop has ended");
    }

    let away = LoopThread::spawn().expect("a second loop").remote();
    trip(Route { home: remote(), away }.into(), 0, count);
}

/// One of `lanes` chains of jobs, each of which starts when the one before it is back.
fn pool(n: usize, lanes: usize, count: usize) {
    if n < count {
        spawn_blocking(move || n).then(move |returned| {
            tally(returned.expect("the job failed"));
            pool(n + lanes, lanes, count);
        });
    }
}
