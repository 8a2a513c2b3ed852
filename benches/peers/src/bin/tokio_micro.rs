//! The micro-benchmarks on one tokio thread. Usage: tokio_micro BENCH [COUNT]
//!
//! Timers are in a `DelayQueue`, which is cheaper than a `Sleep` or a task for each.
use peers::passes::{self, MILLION, MINUTE, Stopwatch, check_tally, delay, scatter, tally};
use std::future::poll_fn;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::{JoinSet, spawn_blocking, unconstrained};
use tokio_util::time::DelayQueue;

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

fn timer_cancel(count: usize) {
    let mut queue = DelayQueue::new();
    let keys: Vec<_> = (0..count).map(|n| queue.insert(n, delay(n, 60_000))).collect();
    keys.iter().for_each(|key| _ = queue.remove(key));
}

fn timer_reset(live: usize) {
    let mut queue = DelayQueue::new();
    let keys: Vec<_> = (0..live).map(|n| queue.insert(n, MINUTE)).collect();
    let stopwatch = Stopwatch::start();
    (0..MILLION).for_each(|n| queue.reset(&keys[scatter(n, live)], MINUTE));
    stopwatch.report(MILLION);
}

async fn timer_fire(count: usize) {
    let mut queue = DelayQueue::new();
    (0..count).for_each(|n| _ = queue.insert(n, delay(n, 100)));
    while let Some(due) = poll_fn(|cx| queue.poll_expired(cx)).await {
        tally(due.into_inner());
    }
}

async fn post(count: usize) {
    let (sender, mut inbox) = unbounded_channel::<Box<dyn FnOnce() + Send>>();
    std::thread::spawn(move || {
        (0..count).for_each(|n| sender.send(Box::new(move || tally(n))).unwrap())
    });
    let mut jobs = Vec::new();
    while inbox.recv_many(&mut jobs, 1024).await > 0 {
        jobs.drain(..).for_each(|job| job());
    }
}

async fn pingpong(count: usize) {
    let ((ping, mut pings), (pong, mut pongs)) = (unbounded_channel(), unbounded_channel());
    std::thread::spawn(move || {
        runtime().block_on(async {
            while let Some(n) = pings.recv().await {
                pong.send(n).unwrap();
            }
        })
    });
    for n in 0..count {
        ping.send(n).unwrap();
        tally(pongs.recv().await.unwrap());
    }
}

async fn pool(lanes: usize, count: usize) {
    let lane = |first| async move {
        for n in (first..count).step_by(lanes) {
            tally(spawn_blocking(move || n).await.unwrap());
        }
    };
    JoinSet::from_iter((0..lanes).map(lane)).join_all().await;
}

async fn pass(bench: String, count: usize) {
    let stopwatch = Stopwatch::start();
    match &*bench {
        "timer-cancel" => timer_cancel(count),
        "timer-reset" => return timer_reset(count),
        "timer-fire" => timer_fire(count).await,
        "post" => post(count).await,
        "pingpong" => pingpong(count).await,
        "pool" => pool(1, count).await,
        "pool-64" => pool(64, count).await,
        _ => panic!("there is no benchmark called {bench}"),
    }
    check_tally(if bench == "timer-cancel" { 0 } else { count });
    stopwatch.report(count);
}

fn main() {
    let runtime = runtime();
    passes::run(|bench, count| {
        // With no budget, the task never yields while it has work.
        runtime.block_on(runtime.spawn(unconstrained(pass(bench.to_owned(), count)))).unwrap()
    });
}
