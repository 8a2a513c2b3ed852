//! Tasks: futures that the loop polls.
//!
//! A task is an unreferenced watcher, so the loop owns it but does not stay alive for it. Waking
//! queues a poll as a microtask. Microtasks can starve the loop, and `async` code must not, so two
//! kinds of wake-up wait for the next turn: one during the task's own poll, which is how a future
//! yields, and any past the turn's budget.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use super::promise::{Promise, poll_unless_abandoned, unreferenced_promise};
use crate::event_loop::inbox::{self, Inbox};
use crate::event_loop::scope::{Origin, caller};
use crate::event_loop::state::with_loop;
use crate::event_loop::table::Key;
use crate::event_loop::ticks::try_queue_microtask;
use crate::event_loop::watcher::CloseOnDrop;
use crate::{Watch, Watcher};

/// Enough for a turn's worth of requests, and about a millisecond of tasks that wake each other.
const POLLS_PER_TURN: u32 = 4096;

/// Most tasks are short, and making one costs more than running it, so this many are kept.
const SPARE_TASKS: usize = 256;

thread_local! {
    static SPARE: RefCell<Vec<Watcher>> = const { RefCell::new(Vec::new()) };
}

/// Runs `future` on this loop, starting after the current callback. It need not be `Send`.
///
/// The task runs to its end whether or not the promise is kept. A task that is only waiting does
/// not keep the loop alive; the timer or socket that it waits for does. If it panics, its promise
/// is abandoned.
///
/// ```
/// # use std::time::Duration;
/// # tidewheel::run(|| {
/// tidewheel::spawn(async {
///     tidewheel::sleep(Duration::from_millis(1)).await;
///     "rested"
/// })
/// .then(|word| println!("{word}"));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn spawn<T: 'static>(future: impl Future<Output = T> + 'static) -> Promise<T> {
    spawn_cancellable(future).0
}

/// [`spawn`], with a handle by which the task can be cancelled.
#[track_caller]
pub fn spawn_cancellable<T: 'static>(
    future: impl Future<Output = T> + 'static,
) -> (Promise<T>, TaskHandle) {
    let (promise, resolver) = unreferenced_promise();
    let task = spawn_at(caller(), async move { resolver.resolve(future.await) });
    (promise, task)
}

/// A handle to a task. Dropping it does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskHandle {
    watcher: Watcher,
    run: u64,
}

impl TaskHandle {
    /// Polls the task no more, and drops it by the end of the turn. Its promise is abandoned.
    pub fn cancel(&self) {
        if let Some(task) = self.watcher.get::<Task>().filter(|task| task.runs.get() == self.run) {
            task.cancelled.set(true);
            self.watcher.close();
        }
    }
}

/// Starts a task whose result nobody wants. A panic in it is blamed on `origin`.
#[track_caller]
pub(crate) fn spawn_at(origin: Origin, future: impl Future<Output = ()> + 'static) -> TaskHandle {
    let task = Task::spare(origin).unwrap_or_else(|| Task::new(origin));
    let handle = TaskHandle { watcher: task.watcher, run: task.runs.get() };
    task.work.replace(Some(Work { future: Box::pin(future), close: CloseOnDrop(task.watcher) }));
    task.wake();
    handle
}

struct Task {
    watcher: Watcher,
    waker: Waker,
    /// `None` during a poll, and once the future has ended.
    work: RefCell<Option<Work>>,
    stage: Cell<Stage>,
    /// How many futures it has finished, so that an earlier one's handle cannot cancel this one.
    runs: Cell<u64>,
    cancelled: Cell<bool>,
    origin: Origin,
}

struct Work {
    future: Pin<Box<dyn Future<Output = ()>>>,
    /// Ends the watcher if the future is abandoned or panics.
    close: CloseOnDrop,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    Queued,
    Polling,
}

impl Task {
    #[track_caller]
    fn new(origin: Origin) -> Rc<Self> {
        let inbox = inbox::current();
        let watcher = Watcher::new_with(|watcher| {
            Rc::new(Self {
                watcher,
                waker: Waker::from(Arc::new(TaskWaker { task: watcher.0, inbox, origin })),
                work: RefCell::new(None),
                stage: Cell::new(Stage::Waiting),
                runs: Cell::new(0),
                cancelled: Cell::new(false),
                origin,
            })
        });
        watcher.unref().set_origin(origin);
        watcher.get().expect("it has only just been made")
    }

    /// A finished task from the same line. Its old wakers can cause a needless poll, which is allowed.
    fn spare(origin: Origin) -> Option<Rc<Self>> {
        let watcher = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok()??;
        let is_fit = |task: &Rc<Self>| {
            std::ptr::eq(task.origin, origin) && task.stage.get() == Stage::Waiting
        };
        let task = watcher.get::<Self>().filter(is_fit);
        if task.is_some() {
            watcher.set_listed(true)
        } else {
            watcher.close()
        }
        task
    }

    fn retire(&self, close: CloseOnDrop) {
        self.runs.update(|runs| runs + 1);
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < SPARE_TASKS && !self.cancelled.get() {
                spare.push(self.watcher.unlist());
                std::mem::forget(close);
            }
        });
    }

    fn wake(self: Rc<Self>) {
        match self.stage.replace(Stage::Queued) {
            Stage::Queued => {}
            Stage::Waiting if take_from_budget() => {
                try_queue_microtask(self.origin, move || self.poll());
            }
            Stage::Waiting | Stage::Polling => self.watcher.run_again(),
        }
    }

    fn poll(&self) {
        let Some(mut work) = self.work.take().filter(|_| !self.cancelled.get()) else {
            return self.stage.set(Stage::Waiting);
        };
        self.stage.set(Stage::Polling);
        let poll = poll_unless_abandoned(work.future.as_mut(), &self.waker);
        if self.stage.get() == Stage::Polling {
            self.stage.set(Stage::Waiting);
        }
        match poll {
            Some(Poll::Pending) => _ = self.work.replace(Some(work)),
            Some(Poll::Ready(())) => {
                drop(work.future);
                self.retire(work.close);
            }
            None => {}
        }
    }
}

impl Watch for Task {
    fn kind(&self) -> &'static str {
        "task"
    }

    fn on_run_again(&self, _: Watcher) {
        self.poll();
    }
}

fn take_from_budget() -> bool {
    let within_budget = with_loop(|state| {
        state.wake_ups = state.wake_ups.saturating_add(1);
        state.wake_ups <= POLLS_PER_TURN
    });
    within_budget.unwrap_or(false)
}

/// A `Waker` may travel to any thread, so it holds the task's key and the way back to its loop.
struct TaskWaker {
    task: Key,
    inbox: Arc<Inbox>,
    origin: Origin,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let key = self.task;
        let wake = move || {
            if let Some(task) = Watcher(key, PhantomData).get::<Task>() {
                task.wake();
            }
        };
        if self.inbox.is_this_threads() {
            wake();
        } else {
            // If the loop has gone, so has the task.
            let _ = self.inbox.post(self.origin, wake);
        }
    }
}
