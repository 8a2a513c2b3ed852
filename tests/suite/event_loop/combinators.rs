use tidewheel::{Promise, now, promise, sleep, spawn_cancellable};

use crate::support::{OnDrop, Record, Slot, TestLoop, secs};

fn after(seconds: u64) -> Promise<u64> {
    sleep(secs(seconds)).map(move |()| seconds)
}

/// The value, and how long the loop then took to run out of work.
fn outcome<T: 'static>(make: impl FnOnce() -> Promise<T>) -> (T, u64) {
    let (event_loop, start) = (TestLoop::new(), now());
    let value = Slot::of(make());
    event_loop.run().unwrap();
    (value.take(), (now() - start).as_secs())
}

#[test]
fn all_keeps_the_order_of_its_parts() {
    assert_eq!(
        outcome(|| Promise::all([after(3), after(1), Promise::resolved(0)])),
        (vec![3, 1, 0], 3)
    );
    assert_eq!(outcome(|| Promise::<u64>::all([])), (vec![], 0));
}

#[test]
fn and_then_runs_one_after_the_other() {
    assert_eq!(outcome(|| after(2).and_then(|first| after(first + 1))), (3, 5));
}

#[test]
fn race_and_timeout_cancel_the_losers() {
    assert_eq!(outcome(|| Promise::race([after(100), after(2), promise().0])), (2, 2));
    assert_eq!(outcome(|| after(1).timeout(secs(100)).map(Result::ok)), (Some(1), 1));
    let (late, took) =
        outcome(|| Promise::all([after(1).and_then(|_| after(100)), after(50)]).timeout(secs(2)));
    assert_eq!((late.unwrap_err().kind(), took), (std::io::ErrorKind::TimedOut, 2));
}

#[test]
fn a_cancelled_task_is_dropped_with_what_it_awaits() {
    let (event_loop, record, start) = (TestLoop::new(), Record::default(), now());
    let (dropped, finished) = (OnDrop(record.note("dropped")), record.note("finished"));
    let (result, task) = spawn_cancellable(async move {
        let _held = dropped;
        sleep(secs(100)).await;
        finished();
    });
    let started = record.note("started");
    spawn_cancellable(async move { started() }).1.cancel();
    event_loop.settle();
    task.cancel();
    assert!(event_loop.block_on(result).is_err());
    event_loop.run().unwrap();
    assert_eq!((record.all(), now()), (vec!["dropped".to_owned()], start));
}

#[test]
fn a_map_that_nobody_observes_does_not_run() {
    let (event_loop, record) = (TestLoop::new(), crate::support::Record::default());
    let note = record.note("ran");
    drop(Promise::resolved(()).map(move |()| note()));
    event_loop.settle();
    assert_eq!(record.len(), 0);
}

#[test]
fn and_then_cancels_for_the_promise_that_it_followed_even_if_that_had_its_value() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let cancel = record.note("cancelled");
    let outer = Promise::resolved(()).and_then(|()| Promise::resolved(1).cancel_on_drop(cancel));
    event_loop.settle();
    assert_eq!(record.len(), 0);
    drop(outer);
    assert_eq!(record.len(), 1);
}
