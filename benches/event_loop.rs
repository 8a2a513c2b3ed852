//! Loads on the loop that have no peer in `compare.py`: `cargo bench --bench event_loop`.

use std::time::Duration;

use divan::counter::ItemsCount;
use divan::{Bencher, black_box};
use tidewheel::{EventLoop, next_tick, queue_microtask, set_timeout, spawn};

/// The cost of each timer should stay flat across these.
const TIMER_COUNTS: [u64; 3] = [10_000, 100_000, 1_000_000];
const BATCH: u64 = 1000;

fn main() {
    divan::main();
}

fn work(value: u64) -> impl FnOnce() {
    move || _ = black_box(value)
}

/// As a server's time limits do: each lives for many turns, and is cancelled and replaced.
#[divan::bench(args = TIMER_COUNTS, sample_count = 10)]
fn timer_churn(bencher: Bencher, count: u64) {
    let event_loop = EventLoop::new().unwrap();
    let set = |n| set_timeout(Duration::from_secs(60), work(n));
    let mut timers: Vec<_> = (0..count).map(set).collect();
    bencher.counter(ItemsCount::new(2 * count)).bench_local(|| {
        for n in 0..2 * count {
            // Multiplying by a prime takes them out of order.
            std::mem::replace(&mut timers[(n * 7919 % count) as usize], set(n)).cancel();
            if n % 100 == 0 {
                event_loop.turn(Some(Duration::ZERO)).unwrap();
            }
        }
    });
}

fn queue_and_run(bencher: Bencher, queue: impl Fn(u64)) {
    let event_loop = EventLoop::new().unwrap();
    bencher.counter(ItemsCount::new(BATCH)).bench_local(|| {
        event_loop.enter(|| (0..BATCH).for_each(&queue));
        event_loop.run().unwrap();
    });
}

#[divan::bench]
fn ticks(bencher: Bencher) {
    queue_and_run(bencher, |n| next_tick(work(n)));
}

#[divan::bench]
fn microtasks(bencher: Bencher) {
    queue_and_run(bencher, |n| queue_microtask(work(n)));
}

#[divan::bench]
fn tasks(bencher: Bencher) {
    queue_and_run(bencher, |n| _ = spawn(async move { work(n)() }));
}

/// One task that awaits a thousand promises, each resolved by a microtask.
#[divan::bench]
fn awaits(bencher: Bencher) {
    let event_loop = EventLoop::new().unwrap();
    bencher.counter(ItemsCount::new(BATCH)).bench_local(|| {
        spawn(async {
            for n in 0..BATCH {
                let (promise, resolver) = tidewheel::promise();
                queue_microtask(move || resolver.resolve(n));
                black_box(promise.await);
            }
        });
        event_loop.run().unwrap();
    });
}
