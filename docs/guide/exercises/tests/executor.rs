use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use exercises::executor::{Executor, promise};

/// Spawns a task that never ends. Returns the wakers that it has been polled with.
fn spawn_waiting(executor: &mut Executor) -> Rc<RefCell<Vec<Waker>>> {
    let wakers = Rc::new(RefCell::new(Vec::new()));
    let kept = Rc::clone(&wakers);
    executor.spawn(poll_fn(move |context| {
        kept.borrow_mut().push(context.waker().clone());
        Poll::Pending
    }));
    wakers
}

#[test]
fn part_1_waiting_tasks_let_the_loop_sleep() {
    let mut executor = Executor::default();
    let tasks: Vec<_> = (0..100).map(|_| spawn_waiting(&mut executor)).collect();
    (0..1000).for_each(|_| executor.run_ready());
    let polls: usize = tasks.iter().map(|wakers| wakers.borrow().len()).sum();
    assert!(
        polls == 100 && !executor.has_work(),
        "Nothing happened for 1,000 turns, and 100 waiting tasks were polled {polls} times. An idle \
         server would use a whole core.\nPoll each task once, and then not until its waker is called."
    );
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn part_2_resolving_wakes_the_latest_waker() {
    let ((promise, resolver), flag) = (promise(), Arc::new(Flag::default()));
    let mut promise = pin!(promise);
    let mut poll = |waker: &Waker| promise.as_mut().poll(&mut Context::from_waker(waker));
    assert!(poll(Waker::noop()).is_pending() && poll(&Arc::clone(&flag).into()).is_pending());
    resolver.resolve(42);
    assert!(
        flag.0.load(Ordering::Relaxed),
        "The value has come, and the task that waits for it was not told.\nEach poll that returns \
         `Pending` should store a clone of `context.waker()` in place of the last, for `resolve` to wake."
    );
    assert_eq!(poll(Waker::noop()), Poll::Ready(42), "The next poll gives the value.");
}

#[test]
fn part_3_a_waker_queues_its_own_task_once() {
    let mut executor = Executor::default();
    let (woken, other) = (spawn_waiting(&mut executor), spawn_waiting(&mut executor));
    executor.run_ready();
    (0..3).for_each(|_| woken.borrow()[0].wake_by_ref());
    executor.run_ready();
    assert_eq!(
        (woken.borrow().len(), other.borrow().len()),
        (2, 1),
        "\nThe first of two tasks was woken three times. Shown is how often each has been polled.\n\
         A waker holds its task's number, and adds it to `ready` unless it is there already."
    );
}

#[test]
fn part_4_a_task_that_wakes_itself_runs_once_a_turn() {
    let (mut executor, polls) = (Executor::default(), Rc::new(Cell::new(0)));
    let counted = Rc::clone(&polls);
    executor.spawn(poll_fn(move |context| {
        counted.set(counted.get() + 1);
        context.waker().wake_by_ref();
        if counted.get() < 1000 { Poll::Pending } else { Poll::Ready(()) }
    }));
    (0..3).for_each(|_| executor.run_ready());
    assert_eq!(
        polls.get(),
        3,
        "\nIn three turns it should be polled three times. More would starve the sockets, and fewer \
         means that a wake-up during the poll was lost."
    );
}

#[test]
fn part_5_a_task_goes_on_after_its_await() {
    let (mut executor, (promise, resolver)) = (Executor::default(), promise());
    let result = Rc::new(Cell::new(0));
    let stored = Rc::clone(&result);
    executor.spawn(async move { stored.set(promise.await) });
    executor.run_ready();
    resolver.resolve(42);
    executor.run_ready();
    assert_eq!(result.get(), 42, "\nThe task is stuck at its `await`. Parts 2 and 3 say why.");
}
