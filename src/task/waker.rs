//! Who could wake a task.
//!
//! A future that has to wait leaves a *waker* with whatever it waits for. So by keeping track of its
//! wakers, a task knows what it depends on. There are two kinds:
//!
//! - Std's [`Waker`], which any library may clone and send to any thread. While a clone exists, the
//!   task keeps the loop alive, since the loop cannot see what its holder is going to do.
//! - [`UnreferencedWaker`], which this crate's promises keep in its place. The timer or socket behind
//!   the promise already says whether the loop should wait.
//!
//! Both tell the task when they are dropped. When none is left, the task can never run again.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use super::spawn::Task;
use crate::error::report;
use crate::event_loop::inbox::Inbox;
use crate::event_loop::state::State;
use crate::on_drop::OnDrop;
use crate::table::Key;
use crate::{Abandoned, Origin, Timer, Watcher};

thread_local! {
    /// The task that is being polled, and the address by which its `Waker` is recognised.
    static POLLING: Cell<Option<(Watcher, *const ())>> = const { Cell::new(None) };
}

pub(super) enum Holder {
    Outside,
    ThisCrate,
    Nobody,
}

/// One task's wakers.
#[derive(Default)]
pub(super) struct Wakers {
    /// The `Waker` of the last poll, if it was cloned. Only the clones keep it in existence.
    cloned: RefCell<Weak<TaskWaker>>,
    /// How many [`UnreferencedWaker`]s there are.
    unreferenced: Cell<usize>,
    /// The timers of the sleeps that hold some of those.
    pub timers: RefCell<Vec<Rc<[Timer]>>>,
}

impl Wakers {
    pub fn holder(&self) -> Holder {
        match (self.cloned.borrow().strong_count(), self.unreferenced.get()) {
            (0, 0) => Holder::Nobody,
            (0, _) => Holder::ThisCrate,
            _ => Holder::Outside,
        }
    }

    /// Polls `future` with a `Waker` for `task`.
    pub fn poll<F: Future + ?Sized>(&self, task: &Task, future: Pin<&mut F>) -> Poll<F::Output> {
        let origin = task.scope.origin();
        let (waker, shared) = match self.cloned.take().upgrade() {
            Some(shared) => (Waker::from(Arc::clone(&shared)), shared),
            None => task.executor.spare_waker.take_or_make(origin),
        };
        shared.task.store(task.watcher().0.to_bits(), Ordering::Relaxed);

        let outer = POLLING.replace(Some((task.watcher(), waker.data())));
        let _even_after_a_panic = OnDrop(|| POLLING.set(outer));
        let poll = future.poll(&mut Context::from_waker(&waker));

        // Two of the references are `waker` and `shared`. Any more are clones that someone has kept.
        match Arc::strong_count(&shared) {
            2 => task.executor.spare_waker.0.set(Some((waker, shared))),
            _ => drop(self.cloned.replace(Arc::downgrade(&shared))),
        }
        poll
    }
}

/// A `Waker` that nobody has kept a clone of, and that can therefore serve for the next poll of any
/// task from the same place. That takes a short task from 180 ns to 120.
#[derive(Default)]
pub(super) struct SpareWaker(Cell<Option<(Waker, Arc<TaskWaker>)>>);

impl SpareWaker {
    fn take_or_make(&self, origin: Origin) -> (Waker, Arc<TaskWaker>) {
        let spare = self.0.take().filter(|(_, shared)| std::ptr::eq(shared.origin, origin));
        spare.unwrap_or_else(|| {
            let (inbox, (task, is_posted)) =
                (Arc::clone(&State::current().inbox), Default::default());
            let shared = Arc::new(TaskWaker { task, origin, inbox, is_posted });
            (Waker::from(Arc::clone(&shared)), shared)
        })
    }
}

/// What is behind a task's `Waker`. It may be on any thread, so it holds only the task's key and the
/// way back to its loop.
struct TaskWaker {
    /// A [`Key`], which changes only while no clone exists.
    task: AtomicU64,
    origin: Origin,
    inbox: Arc<Inbox>,
    /// A wake-up is on its way through the inbox, so another would add nothing.
    is_posted: AtomicBool,
}

impl TaskWaker {
    fn is_on_its_loop(&self) -> bool {
        State::try_current().is_some_and(|state| Arc::ptr_eq(&state.inbox, &self.inbox))
    }
}

fn find_task(key: u64) -> Option<Rc<Task>> {
    Watcher(Key::from_bits(key)?, PhantomData).get()
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.is_on_its_loop() {
            find_task(self.task.load(Ordering::Relaxed)).into_iter().for_each(Task::wake);
        } else if !self.is_posted.swap(true, Ordering::AcqRel) {
            // The job holds a clone, so the task counts as having a waker until the job has run.
            let waker = Arc::clone(self);
            // If this fails, the loop has gone, and so has the task.
            let _ = self.inbox.post(self.origin, move || {
                // A swap, so that the poll sees what each of the merged wake-ups had done.
                waker.is_posted.swap(false, Ordering::AcqRel);
                waker.wake();
            });
        }
    }
}

impl Key {
    fn to_bits(self) -> u64 {
        u64::from(self.index) << 32 | u64::from(self.generation.get())
    }

    fn from_bits(bits: u64) -> Option<Self> {
        Some(Self { index: (bits >> 32) as u32, generation: (bits as u32).try_into().ok()? })
    }
}

/// The last clone of the `Waker` has gone.
impl Drop for TaskWaker {
    fn drop(&mut self) {
        let key = *self.task.get_mut();
        let review = move || _ = find_task(key).inspect(|task| task.review());
        if self.is_on_its_loop() { review() } else { _ = self.inbox.post(self.origin, review) }
    }
}

/// A waker that does not keep the loop alive. Keep this in place of `context.waker().clone()` in a
/// future that waits for one of the loop's own handles, so that the handle's `unref` has its effect.
#[derive(Debug)]
pub struct UnreferencedWaker(Target);

#[derive(Debug)]
enum Target {
    Task(Watcher, Option<Rc<[Timer]>>),
    /// Something between the task and this future, such as `FuturesUnordered`, has its own wakers.
    Other(Waker),
}

impl UnreferencedWaker {
    /// A waker for the future that is being polled with `context`.
    pub fn of(context: &Context<'_>) -> Self {
        Self::for_timers(context, None)
    }

    pub(super) fn for_timers(context: &Context<'_>, timers: Option<Rc<[Timer]>>) -> Self {
        let polling = POLLING.get().filter(|(_, address)| *address == context.waker().data());
        match polling.and_then(|(task, _)| task.get::<Task>()) {
            Some(task) => {
                task.wakers.unreferenced.update(|count| count + 1);
                task.wakers.timers.borrow_mut().extend(timers.clone());
                Self(Target::Task(task.watcher(), timers))
            }
            None => Self(Target::Other(context.waker().clone())),
        }
    }

    /// Drops the waker of a promise that has been abandoned. A task then finds out whether anything
    /// else could wake it. But `FuturesUnordered` and its like keep the task's waker inside the task,
    /// where it looks like a channel's, so there the loop can only say what has happened.
    pub(super) fn give_up(self, promise: Origin, cause: Abandoned) {
        let is_tearing_down = || State::try_current().is_none_or(|state| !state.is_running.get());
        if matches!(self.0, Target::Other(_)) && !is_tearing_down() {
            report!(
                "a set of futures waits in vain for the promise made at {promise}, which it could await through `settled`: {cause}"
            );
        }
    }

    /// Asks for the future to be polled again.
    pub fn wake(self) {
        match &self.0 {
            Target::Task(task, _) => task.get().into_iter().for_each(Task::wake),
            Target::Other(waker) => waker.wake_by_ref(),
        }
    }
}

impl Drop for UnreferencedWaker {
    fn drop(&mut self) {
        if let Target::Task(task, timers) = &self.0
            && let Some(task) = task.get::<Task>()
        {
            task.wakers.unreferenced.update(|count| count - 1);
            if let Some(timers) = timers {
                task.wakers.timers.borrow_mut().retain(|others| !Rc::ptr_eq(others, timers));
                timers.iter().for_each(|timer| _ = timer.reref());
            }
            task.review();
        }
    }
}
