//! Tasks that wait for code outside the crate: other libraries' channels, and other threads.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::mpsc;
use std::task::{Poll, Waker};
use std::thread;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tidewheel::{EventLoop, inspect, set_timeout, sleep, spawn, spawn_cancellable};

use crate::support::{Record, Slot, TestLoop, logged, ms, secs};

/// A future that never ends, and that sends away a waker each time it is polled.
fn giving_out_wakers() -> (impl Future<Output = ()>, mpsc::Receiver<Waker>) {
    let (sender, wakers) = mpsc::channel();
    (
        poll_fn(move |context| (sender.send(context.waker().clone()).unwrap(), Poll::Pending).1),
        wakers,
    )
}

#[test]
fn run_waits_for_channels_that_another_thread_feeds() {
    let (plain, from_plain) = async_channel::bounded(1);
    let (tokio, mut from_tokio) = tokio::sync::mpsc::channel(1);
    let (last, from_last) = futures::channel::oneshot::channel();
    let (go, started) = mpsc::channel();
    thread::spawn(move || {
        started.recv().unwrap();
        for number in 1..=1000 {
            plain.send_blocking(number).unwrap();
            tokio.blocking_send(number).unwrap();
        }
        drop((plain, tokio));
        last.send(1).unwrap();
    });
    let mut sum = None;
    tidewheel::run(|| {
        sum = Some(Slot::of(spawn(async move {
            let mut sum = 0;
            loop {
                sum += futures::select! {
                    number = from_plain.recv().fuse() => number.unwrap_or(0),
                    number = from_tokio.recv().fuse() => number.unwrap_or(0),
                };
                if from_plain.is_closed()
                    && from_plain.is_empty()
                    && from_tokio.is_closed()
                    && from_tokio.is_empty()
                {
                    return sum + from_last.await.unwrap();
                }
            }
        })));
        set_timeout(ms(1), move || go.send(()).unwrap());
        Ok(())
    })
    .unwrap();
    assert_eq!(sum.unwrap().take(), 2 * 500_500 + 1);
}

#[test]
fn channels_locks_and_sets_of_futures_work_between_tasks_of_one_loop() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let ((sender, receiver), lock) =
        (async_channel::bounded(1), Rc::new(tokio::sync::Mutex::new(())));
    for name in ["first", "second"] {
        let (sender, lock) = (sender.clone(), Rc::clone(&lock));
        spawn(async move {
            let _turn = lock.lock().await;
            let naps = [3, 1, 2].map(|length| sleep(secs(length)).map(move |()| length));
            let mut naps = FuturesUnordered::from_iter(naps);
            while let Some(length) = naps.next().await {
                sender.send(format!("{name} {length}")).await.unwrap();
            }
        });
    }
    drop(sender);
    let seen = record.clone();
    spawn(receiver.for_each(move |line| {
        seen.push(line);
        std::future::ready(())
    }));
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["first 1", "first 2", "first 3", "second 1", "second 2", "second 3"]);
    assert!(inspect::handles().is_empty() && logged("task") == 0);
}

#[test]
fn a_task_that_waits_for_a_channel_is_listed_and_holds_the_loop_unless_unreferenced() {
    let (event_loop, (sender, receiver)) = (TestLoop::new(), async_channel::unbounded());
    let line = line!() + 1;
    let (received, task) = spawn_cancellable(async move { receiver.recv().await });
    let (received, listed) = (Slot::of(received), || inspect::handles()[0].clone());
    assert!(event_loop.step());
    assert_eq!((listed().kind, listed().origin.line(), listed().keeps_alive), ("task", line, true));
    task.unref();
    assert!(!event_loop.step() && !listed().keeps_alive);
    task.reref();
    assert!(event_loop.step());
    task.unref();
    sender.try_send(5).unwrap();
    event_loop.finish();
    assert_eq!(received.take(), Ok(5));
}

#[test]
fn a_task_is_dropped_when_another_thread_lets_go_of_its_last_waker() {
    let (event_loop, (future, wakers)) = (TestLoop::new(), giving_out_wakers());
    event_loop.enter(|| spawn(future));
    let waker = wakers.recv().unwrap();
    assert!(event_loop.step());
    thread::spawn(move || drop(waker));
    event_loop.run().unwrap();
    assert_eq!(logged("nothing is left that could wake it"), 1);
}

#[test]
fn a_wake_up_is_not_lost_when_the_waker_is_dropped_before_it_arrives() {
    let (event_loop, (future, wakers)) = (TestLoop::new(), giving_out_wakers());
    event_loop.enter(|| spawn(future));
    let waker = wakers.recv().unwrap();
    thread::scope(|scope| scope.spawn(|| waker.wake_by_ref()).join().unwrap());
    drop(waker);
    event_loop.settle();
    assert_eq!((wakers.try_recv().is_ok(), logged("task")), (true, 0));
}

#[test]
fn wake_ups_from_another_thread_merge() {
    let (event_loop, (future, wakers)) = (TestLoop::new(), giving_out_wakers());
    event_loop.enter(|| spawn(future));
    let waker = wakers.recv().unwrap();
    for _ in 0..2 {
        let wake = || (0..20_000).for_each(|_| waker.wake_by_ref());
        thread::scope(|scope| scope.spawn(wake).join().unwrap());
        event_loop.settle();
        assert_eq!(wakers.try_iter().count(), 1);
    }
}

#[test]
fn block_on_waits_for_a_thread_and_lets_the_loop_turn_while_its_future_yields() {
    let (event_loop, (sender, receiver)) =
        (EventLoop::new().unwrap(), tokio::sync::oneshot::channel());
    set_timeout(ms(1), move || drop(thread::spawn(move || sender.send(42))));
    assert_eq!(event_loop.block_on(receiver).unwrap(), Ok(42));

    let fired = Slot::of(sleep(ms(1)));
    let yielding = poll_fn(|context| match fired.is_filled() {
        true => Poll::Ready(()),
        false => (context.waker().wake_by_ref(), Poll::Pending).1,
    });
    event_loop.block_on(yielding).unwrap();
    assert!(inspect::handles().is_empty());
}
