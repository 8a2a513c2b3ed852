//! Tasks: futures that the loop polls.
//!
//! A task is a watcher, so the loop owns it. Its life goes round three stages:
//!
//! ```text
//! spawn ─▶ Queued ─▶ Polling ─▶ the future is ready: the task is removed
//!            ▲          │
//!            └─ wake ─ Waiting ─▶ nothing is left that could wake it: the task is dropped
//! ```
//!
//! Waking queues a poll as a microtask. Microtasks can starve the loop, and `async` code must not,
//! so two kinds of wake-up wait for the next turn: one during the task's own poll, which is how a
//! future yields, and any past the turn's budget.

use std::cell::{Cell, OnceCell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use super::outcome::Abandoned;
use super::promise::{Abandon, Promise, unreferenced_promise};
use super::waker::{Holder, SpareWaker, Wakers};
use crate::error::report;
use crate::event_loop::state::State;
use crate::extend::{Scope, loop_local, turns};
use crate::on_drop::OnDrop;
use crate::{Watch, Watcher, queue_microtask, set_immediate};

/// Enough for a turn's worth of requests, and about a millisecond of tasks that wake each other.
const POLLS_PER_TURN: u32 = 4096;

/// Runs `future` on this loop, starting after the current callback. It need not be `Send`.
///
/// The task runs to its end whether or not the promise is kept, and an `Err` that nobody takes is
/// logged. If it panics, its promise is abandoned.
///
/// While it waits for a timer or a socket, those decide whether the loop lives. While it waits for
/// anything outside this crate, such as a channel, the task itself keeps the loop alive. If nothing
/// is left that could wake it, it is dropped, and that is logged.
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
    start(future).0
}

/// [`spawn`] for a task that is safe to stop at any `await`. Its handle cancels it, and so does
/// giving up a wait for its promise, as a timeout does. Merely dropping the promise does not.
#[track_caller]
pub fn spawn_cancellable<T: 'static>(
    future: impl Future<Output = T> + 'static,
) -> (Promise<T>, TaskHandle) {
    let (promise, task) = start(future);
    (promise.cancel_on_give_up(move || task.cancel()), task)
}

#[track_caller]
fn start<T: 'static>(future: impl Future<Output = T> + 'static) -> (Promise<T>, TaskHandle) {
    let (promise, resolver) = unreferenced_promise();
    let result = resolver.abandoner();
    let future = Box::pin(async move { resolver.resolve(future.await) });
    let task = Task::new(Some(Body { future, result }));
    let handle = TaskHandle(task.watcher());
    task.wake();
    (promise, handle)
}

/// A handle to a task. Dropping it does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskHandle(Watcher);

impl TaskHandle {
    /// Polls the task no more, and drops it by the end of the turn. Its promise is abandoned.
    pub fn cancel(&self) {
        self.0.get::<Task>().inspect(|task| task.end(Abandoned::Cancelled));
    }

    /// Makes it a background task: the loop may end while it waits for a [`sleep`](crate::sleep), a
    /// channel or the like, and that is not logged. A socket or a pool job still keeps the loop alive.
    pub fn unref(&self) -> Self {
        self.set_background(true)
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.set_background(false)
    }

    fn set_background(&self, is_background: bool) -> Self {
        if let Some(task) = self.0.get::<Task>() {
            task.is_background.set(is_background);
            task.review();
        }
        *self
    }
}

pub(super) struct Task {
    watcher: OnceCell<Watcher>,
    pub executor: Rc<Executor>,
    pub scope: Scope,
    /// `None` for `block_on`, whose caller keeps the future, and once the future has gone.
    body: RefCell<Option<Body>>,
    pub stage: Cell<Stage>,
    pub wakers: Wakers,
    is_background: Cell<bool>,
}

pub(super) struct Body {
    future: Pin<Box<dyn Future<Output = ()>>>,
    result: Rc<dyn Abandon>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Queued,
    Polling,
    Waiting,
    /// It will not be polled again, and is dropped in the close phase.
    Ended(Abandoned),
}

impl Task {
    #[track_caller]
    pub fn new(body: Option<Body>) -> Rc<Self> {
        let task = Rc::new(Self {
            watcher: OnceCell::new(),
            executor: loop_local(),
            scope: Scope::capture(),
            body: RefCell::new(body),
            stage: Cell::new(Stage::Waiting),
            wakers: Wakers::default(),
            is_background: Cell::new(false),
        });
        let watcher = Watcher::new(Rc::clone(&task)).unref();
        task.watcher.get_or_init(|| watcher);
        task
    }

    pub fn watcher(&self) -> Watcher {
        *self.watcher.get().expect("it is set as the task is made")
    }

    pub fn wake(self: Rc<Self>) {
        match self.stage.get() {
            Stage::Queued | Stage::Ended(_) => {}
            Stage::Waiting if self.executor.take_from_budget() => {
                self.stage.set(Stage::Queued);
                self.scope.clone().enter(|| queue_microtask(move || self.run()));
            }
            Stage::Waiting | Stage::Polling => {
                self.stage.set(Stage::Queued);
                self.watcher().run_again();
            }
        }
    }

    fn run(&self) {
        if self.stage.get() != Stage::Queued {
            return;
        }
        let mut body = self.body.borrow_mut();
        let Some(Body { future, .. }) = &mut *body else {
            // `block_on` polls between turns. This keeps the turn from sleeping first.
            set_immediate(|| {});
            return;
        };
        if self.poll(future.as_mut()).is_ready() {
            self.watcher().remove();
            drop(body.take());
        }
    }

    pub fn poll<F: Future + ?Sized>(&self, future: Pin<&mut F>) -> Poll<F::Output> {
        self.stage.set(Stage::Polling);
        let if_it_panics = OnDrop(|| self.end(Abandoned::Panicked));
        let poll = self.wakers.poll(self, future);
        std::mem::forget(if_it_panics);
        // It may have been woken or cancelled during the poll, and then it is in another stage.
        if poll.is_pending() && self.stage.get() == Stage::Polling {
            self.stage.set(Stage::Waiting);
            self.review();
        }
        poll
    }

    /// Decides what a waiting task means for the loop. This runs whenever a waker is dropped.
    pub fn review(&self) {
        if self.stage.get() == Stage::Waiting {
            for timer in self.wakers.timers.borrow().iter().flat_map(|timers| &**timers) {
                let _ = if self.is_background.get() { timer.unref() } else { timer.reref() };
            }
            match self.wakers.holder() {
                Holder::Outside => _ = self.watcher().set_referenced(!self.is_background.get()),
                Holder::ThisCrate => _ = self.watcher().unref(),
                Holder::Nobody => self.end(Abandoned::Dropped),
            }
        }
    }

    fn end(&self, cause: Abandoned) {
        if !matches!(self.stage.get(), Stage::Ended(_)) {
            self.stage.set(Stage::Ended(cause));
            self.watcher().close();
        }
    }
}

impl Watch for Task {
    fn kind(&self) -> &'static str {
        "task"
    }

    fn detail(&self) -> String {
        match (self.stage.get(), self.wakers.holder()) {
            (Stage::Waiting, Holder::Outside) => "waits for a channel, a thread or the like".into(),
            _ => String::new(),
        }
    }

    fn on_run_again(&self, _: Watcher) {
        self.run();
    }

    fn on_close(&self, _: Watcher) {
        let (Stage::Ended(cause), Some(body)) = (self.stage.get(), self.body.take()) else {
            return;
        };
        if cause == Abandoned::Dropped {
            report!(
                "the task spawned at {} was dropped, because nothing is left that could wake it",
                self.scope.origin()
            );
        }
        body.result.abandon(cause);
    }
}

/// A task that still has its future is being dropped with its loop. After a `stop` that is what the
/// program asked for, but a loop that ran out of work has left the task undone.
impl Drop for Task {
    fn drop(&mut self) {
        let loop_is_done = || State::try_current().is_some_and(|state| state.is_done.get());
        if self.body.get_mut().is_some() && !self.is_background.get() && loop_is_done() {
            report!(
                "the task spawned at {} never finished: the loop ended while it was waiting",
                self.scope.origin()
            );
        }
    }
}

/// What all the tasks of one loop share.
#[derive(Default)]
pub(super) struct Executor {
    /// The turn in which tasks were last woken, and how often.
    wake_ups: Cell<(u64, u32)>,
    pub spare_waker: SpareWaker,
}

impl Executor {
    fn take_from_budget(&self) -> bool {
        let ((counted_turn, used), turn) = (self.wake_ups.get(), turns());
        let used = if counted_turn == turn { used.saturating_add(1) } else { 1 };
        self.wake_ups.set((turn, used));
        used <= POLLS_PER_TURN
    }
}
