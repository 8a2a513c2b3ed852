//! Promises that will never have a value, and what becomes of those who wait for them.

use std::cell::Cell;
use std::rc::Rc;

use futures::FutureExt;
use tidewheel::{
    Abandoned, OnPanic, Promise, now, promise, remote_promise, set_timeout, sleep, spawn,
    spawn_cancellable, spawn_sendable,
};

use crate::http::client_of;
use crate::support::allocator::growth_from_now;
use crate::support::{KIB, OnDrop, Record, Slot, TestLoop, logged, ms, secs};

fn cancelled_after(delay: u64) -> Promise<u32> {
    let (result, task) = spawn_cancellable(sleep(secs(3600)).map(|()| 1));
    set_timeout(ms(delay), move || task.cancel());
    result
}

#[test]
fn a_select_survives_a_dead_branch() {
    for delay in [0, 10] {
        let (event_loop, start) = (TestLoop::new(), now());
        let winner = Slot::of(spawn(async move {
            futures::select! {
                _ = cancelled_after(delay).fuse() => "task",
                () = sleep(ms(50)).fuse() => "sleep",
            }
        }));
        event_loop.run().unwrap();
        assert_eq!((winner.take(), now() - start, logged("task")), ("sleep", ms(50), 0));
    }
}

#[test]
fn settled_gives_the_value_or_the_cause_however_late_it_is_asked() {
    let event_loop = TestLoop::with(OnPanic::Contain);
    let (from_a_thread, resolver) = remote_promise();
    let _ = std::thread::spawn(move || {
        let _held = resolver;
        panic!("on a thread")
    })
    .join();
    let promises = [
        Promise::resolved(7),
        cancelled_after(1),
        spawn(async { panic!("in a task") }),
        from_a_thread,
        promise().0,
        spawn(std::future::pending()),
    ];
    assert!(event_loop.run().is_err());
    let outcomes = promises.map(|promise| event_loop.wait(promise.settled()));
    use Abandoned::{Cancelled, Dropped, Panicked};
    assert_eq!(
        outcomes,
        [Ok(7), Err(Cancelled), Err(Panicked), Err(Panicked), Err(Dropped), Err(Dropped)]
    );
}

#[test]
fn the_cause_passes_through_every_combinator_at_once() {
    let slow = || sleep(secs(60)).map(|()| 2);
    let combinations: [&dyn Fn() -> Promise<u32>; 5] = [
        &|| cancelled_after(10).map(|value| value + 1),
        &|| cancelled_after(10).and_then(Promise::resolved),
        &|| sleep(ms(5)).and_then(|()| cancelled_after(5)),
        &|| Promise::all([slow(), cancelled_after(10)]).map(|values| values[0]),
        &|| Promise::race([cancelled_after(10), cancelled_after(5)]),
    ];
    for combine in combinations {
        let (event_loop, start) = (TestLoop::new(), now());
        let outcome = Slot::of(combine().settled());
        event_loop.run().unwrap();
        assert_eq!((outcome.take(), now() - start), (Err(Abandoned::Cancelled), ms(10)));
    }
}

#[test]
fn a_timeout_on_a_cancelled_task_gives_the_true_cause_at_once() {
    let (event_loop, start) = (TestLoop::new(), now());
    let error = event_loop.block_on(cancelled_after(10).timeout(secs(2))).unwrap().unwrap_err();
    event_loop.run().unwrap();
    assert_eq!((error.downcast().ok(), now() - start), (Some(Abandoned::Cancelled), ms(10)));
}

#[test]
fn a_handler_that_nothing_can_wake_is_answered_with_500() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |_, res| {
        spawn(async move {
            spawn_sendable(|| promise::<()>().0).await;
            res.end("never");
        });
    });
    assert_eq!(client.get("/").status, 500);
    assert_eq!(logged("nothing is left that could wake it"), 2);
}

/// Runs `test` with a stack that a chain of a few thousand frames would overflow.
fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(256 * KIB).spawn(test).unwrap().join().unwrap();
}

#[test]
fn an_endless_chain_takes_constant_stack_and_memory_however_it_ends() {
    const LINKS: u32 = 20_000;
    fn again(links: Rc<Cell<u32>>, ending: &'static str) -> Promise<()> {
        links.update(|count| count + 1);
        match ending {
            "resolve" if links.get() > LINKS => Promise::resolved(()),
            "abandon" if links.get() > LINKS => promise().0,
            _ => sleep(ms(1)).and_then(move |()| again(links, ending)),
        }
    }
    for ending in ["resolve", "abandon", "cancel", "stop"] {
        on_a_small_stack(move || {
            let (event_loop, links) = (TestLoop::new(), Rc::default());
            let chain = again(Rc::clone(&links), ending);
            event_loop.block_on(sleep(ms(1000))).unwrap();
            let growth = growth_from_now();
            event_loop.block_on(sleep(ms(u64::from(LINKS) - 1001))).unwrap();
            assert!(growth() < 16 * KIB && links.get() >= LINKS - 1, "{} bytes", growth());
            match ending {
                "resolve" => event_loop.block_on(chain).unwrap(),
                "abandon" => assert!(event_loop.block_on(chain.settled()).unwrap().is_err()),
                "cancel" => (drop(chain), event_loop.finish()).0,
                _ => chain.then(|()| unreachable!()),
            }
            drop(event_loop);
            assert_eq!(Rc::strong_count(&links), 1);
        });
    }
}

#[test]
fn a_long_chain_that_is_built_up_front_takes_constant_stack_too() {
    for ending in ["resolve", "abandon", "cancel", "outlive the loop"] {
        on_a_small_stack(move || {
            let (event_loop, record, (mut chain, resolver)) =
                (TestLoop::new(), Record::default(), promise());
            chain = chain.cancel_on_drop(record.note("cancelled"));
            for link in 0..20_000 {
                chain = match link % 3 {
                    0 => chain.map(|count: u32| count + 1),
                    1 => chain.and_then(|count| Promise::resolved(count + 1)),
                    _ => Promise::race([chain]).map(|count| count + 1),
                };
            }
            match ending {
                "resolve" => assert_eq!((resolver.resolve(0), event_loop.wait(chain)).1, 20_000),
                "abandon" => assert!((drop(resolver), event_loop.wait(chain.settled())).1.is_err()),
                "cancel" => {
                    assert!((drop(chain), record.has("cancelled") && !resolver.is_wanted()).1)
                }
                _ => {
                    let held = OnDrop(record.note("dropped"));
                    chain.then(move |_| drop(held));
                    drop((event_loop, resolver));
                    assert_eq!(record.all(), ["dropped"]);
                }
            }
        });
    }
}

#[test]
fn a_long_line_of_forwarded_promises_takes_constant_stack() {
    on_a_small_stack(|| {
        let (event_loop, (mut chain, resolver)) = (TestLoop::new(), promise());
        for _ in 0..20_000 {
            chain = Promise::resolved(()).and_then(move |()| chain);
        }
        set_timeout(ms(1), move || resolver.resolve(7));
        assert_eq!(event_loop.block_on(chain).unwrap(), 7);
    });
}
