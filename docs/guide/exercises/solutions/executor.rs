//! A solution to exercise 10: a waker and an executor.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

struct Shared<T> {
    value: Option<T>,
    waker: Option<Waker>,
}

pub struct Promise<T>(Rc<RefCell<Shared<T>>>);
pub struct Resolver<T>(Rc<RefCell<Shared<T>>>);

pub fn promise<T>() -> (Promise<T>, Resolver<T>) {
    let shared = Rc::new(RefCell::new(Shared { value: None, waker: None }));
    (Promise(Rc::clone(&shared)), Resolver(shared))
}

impl<T> Resolver<T> {
    pub fn resolve(self, value: T) {
        self.0.borrow_mut().value = Some(value);
        let waker = self.0.borrow_mut().waker.take();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

impl<T> Future for Promise<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let mut shared = self.0.borrow_mut();
        if let Some(value) = shared.value.take() {
            return Poll::Ready(value);
        }
        shared.waker = Some(context.waker().clone());
        Poll::Pending
    }
}

/// The numbers of the tasks to poll. A `Waker` may be sent to any thread, so this needs a lock.
type Ready = Arc<Mutex<Vec<u64>>>;

struct TaskWaker {
    number: u64,
    ready: Ready,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let mut ready = self.ready.lock().unwrap();
        if !ready.contains(&self.number) {
            ready.push(self.number);
        }
    }
}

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
            let waker = Waker::from(Arc::new(TaskWaker { number, ready: Arc::clone(&self.ready) }));
            if task.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
                self.tasks.remove(&number);
            }
        }
    }

    /// While this is true, the loop polls with a timeout of zero and does not sleep.
    pub fn has_work(&self) -> bool {
        !self.ready.lock().unwrap().is_empty()
    }
}
