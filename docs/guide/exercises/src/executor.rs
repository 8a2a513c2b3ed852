//! Exercise 10: a waker and an executor. Run `cargo test --test executor`.
//!
//! The loop calls [`Executor::run_ready`] once in each turn. For now no task can say when it is worth
//! polling, so the executor polls them all in every turn, and the loop can never sleep.
//!
//! 1. Make [`Promise`] keep the waker of its latest poll, and make [`Resolver::resolve`] wake it.
//! 2. Give each task a waker that puts the task's number into the `ready` queue, unless it is there
//!    already. Poll a task only when it is new or has been woken.
//!
//! A task that is woken during its own poll waits for the next call of `run_ready`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

struct Shared<T> {
    value: Option<T>,
    // TODO: who is waiting for it?
}

pub struct Promise<T>(Rc<RefCell<Shared<T>>>);
pub struct Resolver<T>(Rc<RefCell<Shared<T>>>);

pub fn promise<T>() -> (Promise<T>, Resolver<T>) {
    let shared = Rc::new(RefCell::new(Shared { value: None }));
    (Promise(Rc::clone(&shared)), Resolver(shared))
}

impl<T> Resolver<T> {
    pub fn resolve(self, value: T) {
        self.0.borrow_mut().value = Some(value);
        // TODO: tell whoever is waiting.
    }
}

impl<T> Future for Promise<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, _context: &mut Context<'_>) -> Poll<T> {
        let mut shared = self.0.borrow_mut();
        if let Some(value) = shared.value.take() {
            return Poll::Ready(value);
        }
        // TODO: whoever returns `Pending` has to arrange for a wake-up.
        Poll::Pending
    }
}

/// The numbers of the tasks to poll. A `Waker` may be sent to any thread, so this needs a lock.
type Ready = Arc<Mutex<Vec<u64>>>;

#[derive(Default)]
pub struct Executor {
    tasks: HashMap<u64, Pin<Box<dyn Future<Output = ()>>>>,
    ready: Ready,
    last_number: u64,
}

impl Executor {
    pub fn spawn(&mut self, future: impl Future<Output = ()> + 'static) {
        self.last_number += 1;
        self.tasks.insert(self.last_number, Box::pin(future));
        self.ready.lock().unwrap().push(self.last_number);
    }

    /// Polls the tasks that were ready when it was called.
    pub fn run_ready(&mut self) {
        let batch = std::mem::take(&mut *self.ready.lock().unwrap());
        for number in batch {
            // A waker can outlive its task.
            let Some(task) = self.tasks.get_mut(&number) else { continue };
            let waker = Waker::noop().clone(); // TODO: waking this one does nothing.
            match task.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(()) => drop(self.tasks.remove(&number)),
                Poll::Pending => self.ready.lock().unwrap().push(number), // TODO: leave it to the waker.
            }
        }
    }

    /// While this is true, the loop polls with a timeout of zero and does not sleep.
    pub fn has_work(&self) -> bool {
        !self.ready.lock().unwrap().is_empty()
    }
}
