use std::future::{pending, poll_fn};
use std::sync::mpsc;
use std::task::Poll;

use tidewheel::{Promise, next_tick, now, promise, set_immediate, set_timeout, sleep, spawn};

use crate::support::{OnDrop, Record, TestLoop, ms, secs};

#[test]
fn then_runs_as_a_microtask_never_inside_a_call() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    event_loop.enter(|| {
        let ((later, resolver), first, second) = (promise(), record.clone(), record.clone());
        Promise::resolved("ready").then(move |word| first.push(word));
        later.then(move |word| second.push(word));
        resolver.resolve("resolved");
        next_tick(record.note("tick"));
        record.push("script");
    });
    assert_eq!(record.all(), ["script", "tick", "ready", "resolved"]);
}

#[test]
fn tasks_sleep_side_by_side() {
    let (event_loop, start) = (TestLoop::new(), now());
    let nap = |length| {
        spawn(async move {
            sleep(secs(length)).await;
            length
        })
    };
    let (first, second) = (nap(3), nap(4));
    assert_eq!(event_loop.block_on(async { first.await + second.await }).unwrap(), 7);
    assert_eq!(now() - start, secs(4));
}

#[test]
fn a_resolver_holds_the_loop_and_a_waiting_task_does_not() {
    let event_loop = TestLoop::new();
    spawn(pending::<()>());
    let (_promise, resolver) = promise::<()>();
    assert!(event_loop.step());
    drop(resolver);
    event_loop.finish();
}

#[test]
fn an_abandoned_promise_drops_its_callback_and_its_task() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let ((first, first_resolver), (second, second_resolver)) = (promise::<()>(), promise::<()>());
    let (in_callback, in_task) = (OnDrop(record.note("callback")), OnDrop(record.note("task")));
    first.then(move |()| std::mem::forget(in_callback));
    spawn(async move {
        second.await;
        std::mem::forget(in_task);
    });
    event_loop.settle();
    assert_eq!(record.len(), 0);
    drop((first_resolver, second_resolver));
    event_loop.finish();
    assert_eq!(record.all(), ["callback", "task"]);
}

#[test]
fn a_dropped_sleep_is_cancelled_but_an_observed_one_and_a_task_are_not() {
    let (event_loop, record, start) = (TestLoop::new(), Record::default(), now());
    drop(sleep(secs(100)));
    let (slept, spawned) = (record.note("slept"), record.note("spawned"));
    sleep(secs(1)).then(move |()| slept());
    drop(spawn(async move {
        sleep(secs(2)).await;
        spawned();
    }));
    event_loop.run().unwrap();
    assert_eq!((record.len(), now() - start), (2, secs(2)));
}

#[test]
fn a_task_that_wakes_itself_is_polled_once_a_turn() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let polled = record.note("poll");
    event_loop.enter(|| {
        spawn(poll_fn(move |context| {
            polled();
            context.waker().wake_by_ref();
            Poll::<()>::Pending
        }))
    });
    event_loop.step();
    event_loop.step();
    assert_eq!(record.len(), 3);
}

#[test]
fn tasks_that_wake_each_other_cannot_starve_the_loop() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    spawn(async {
        loop {
            spawn(async {}).await;
        }
    });
    set_immediate(record.note("immediate"));
    event_loop.step();
    assert!(record.has("immediate"));
}

#[test]
fn a_waker_works_from_another_thread() {
    for as_task in [true, false] {
        let event_loop = tidewheel::EventLoop::new().unwrap();
        let (_promise, _keeps_alive) = promise::<()>();
        let ((sender, receiver), mut thread) = (mpsc::channel(), None);
        let answer = poll_fn(move |context| {
            let (waker, sender) = (context.waker().clone(), sender.clone());
            thread.get_or_insert_with(|| {
                std::thread::spawn(move || sender.send(42).map(|()| waker.wake()))
            });
            receiver.try_recv().map_or(Poll::Pending, Poll::Ready)
        });
        assert_eq!(
            if as_task { event_loop.block_on(spawn(answer)) } else { event_loop.block_on(answer) }
                .unwrap(),
            42
        );
    }
}

#[test]
fn block_on_says_why_a_future_cannot_finish() {
    let event_loop = TestLoop::new();
    assert!(event_loop.block_on(pending::<()>()).unwrap_err().to_string().contains("nothing left"));
    let (abandoned, _) = promise::<()>();
    assert!(event_loop.block_on(abandoned).unwrap_err().to_string().contains("abandoned"));
    set_timeout(ms(1), tidewheel::stop);
    assert!(event_loop.block_on(sleep(secs(1))).unwrap_err().to_string().contains("stopped"));
}

#[test]
fn the_handle_and_the_waker_of_a_finished_task_do_nothing_to_the_next() {
    let (event_loop, waker) = (TestLoop::new(), crate::support::Slot::new());
    let start = |wait| {
        let keep = waker.filler();
        tidewheel::spawn_cancellable(async move {
            keep(
                std::future::poll_fn(|context| std::task::Poll::Ready(context.waker().clone()))
                    .await,
            );
            tidewheel::sleep(wait).await;
        })
    };
    let (first, old_handle) = start(ms(0));
    event_loop.wait(first);
    let old_waker = waker.take();
    let second = crate::support::Slot::of(start(ms(5)).0);
    old_handle.cancel();
    old_waker.wake();
    event_loop.settle();
    assert!(!second.is_filled());
    event_loop.pass(ms(5));
    assert!(second.is_filled());
    assert!(tidewheel::inspect::handles().is_empty());
}

#[test]
fn a_new_loop_has_a_new_budget() {
    for _ in 0..2 {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        event_loop.enter(|| {
            for ran in std::iter::repeat_with(|| record.note("ran")).take(3000) {
                spawn(async move { ran() });
            }
        });
        assert_eq!(record.len(), 3000);
    }
}

#[test]
fn a_background_task_sleeps_on_time_but_the_loop_does_not_wait_for_it() {
    let (event_loop, record, start) = (TestLoop::new(), Record::default(), now());
    let woke = record.note("woke");
    let (_, task) = tidewheel::spawn_cancellable(async move {
        for _ in 0..5 {
            sleep(secs(10)).timeout(secs(11)).await.unwrap();
            woke();
        }
    });
    event_loop.settle();
    task.unref();
    set_timeout(secs(25), || {});
    event_loop.run().unwrap();
    assert_eq!((record.len(), now() - start), (2, secs(25)));
    task.reref();
    event_loop.run().unwrap();
    assert_eq!((record.len(), now() - start), (5, secs(50)));
}
