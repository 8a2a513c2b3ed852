//! The wheel and the callback queues, through the public interface: `cargo bench --bench event_loop`.

use std::time::Duration;

use divan::counter::ItemsCount;
use divan::{Bencher, black_box};
use tidewheel::{EventLoop, Timer, next_tick, queue_microtask, set_immediate, set_timeout, spawn};

/// The cost of each timer should stay flat across these.
const TIMER_COUNTS: [u64; 3] = [10_000, 100_000, 1_000_000];
const BATCH: u64 = 1000;

fn main() {
    divan::main();
}

fn work(value: u64) -> impl FnOnce() {
    move || _ = black_box(value)
}

/// Multiplying by a prime scatters the deadlines, so that they are not made in order.
fn scattered_timers(count: u64, span_ms: u64) -> Vec<Timer> {
    (0..count)
        .map(|n| set_timeout(Duration::from_millis(1 + n * 7919 % span_ms), work(n)))
        .collect()
}

#[divan::bench(args = TIMER_COUNTS, sample_count = 10)]
fn timer_set_and_cancel(bencher: Bencher, count: u64) {
    let _event_loop = EventLoop::new().unwrap();
    bencher
        .counter(ItemsCount::new(count))
        .bench_local(|| scattered_timers(count, 60_000).iter().for_each(Timer::cancel));
}

#[divan::bench(args = TIMER_COUNTS, sample_count = 10)]
fn timer_refresh(bencher: Bencher, count: u64) {
    let _event_loop = EventLoop::new().unwrap();
    let timers = scattered_timers(count, 60_000);
    bencher
        .counter(ItemsCount::new(count))
        .bench_local(|| (0..count).for_each(|n| timers[(n * 7919 % count) as usize].refresh()));
}

/// On the virtual clock, so that no waiting is measured.
#[divan::bench(args = TIMER_COUNTS, sample_count = 10)]
fn timer_set_and_fire(bencher: Bencher, count: u64) {
    let event_loop = EventLoop::builder().virtual_clock().build().unwrap();
    bencher.counter(ItemsCount::new(count)).bench_local(|| {
        scattered_timers(count, 100);
        event_loop.run().unwrap();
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
fn immediates(bencher: Bencher) {
    queue_and_run(bencher, |n| _ = set_immediate(work(n)));
}

#[divan::bench]
fn tasks(bencher: Bencher) {
    queue_and_run(bencher, |n| _ = spawn(async move { work(n)() }));
}
