//! A closure that waits in a queue.
//!
//! Most closures hold a handle or two. Those are stored in the queue itself, since allocating for
//! one would cost more than running it. A larger one is boxed as usual.

use smallbox::{SmallBox, smallbox};

use super::scope::{Origin, caller};

pub(crate) struct Callback<F: ?Sized = dyn FnMut()> {
    closure: SmallBox<F, [usize; 3]>,
    pub origin: Origin,
}

/// A callback from another thread.
pub(crate) type Job = Callback<dyn FnMut() + Send>;

impl Callback {
    #[inline]
    #[track_caller]
    pub fn new(run: impl FnOnce() + 'static) -> Self {
        Self::at(caller(), run)
    }

    #[inline]
    pub fn at(origin: Origin, run: impl FnOnce() + 'static) -> Self {
        Self { closure: smallbox!(once(run)), origin }
    }
}

impl Job {
    #[inline]
    pub fn sendable(origin: Origin, run: impl FnOnce() + Send + 'static) -> Self {
        Self { closure: smallbox!(once(run)), origin }
    }
}

impl<F: FnMut() + ?Sized> Callback<F> {
    #[inline]
    pub fn run(&mut self) {
        (self.closure)();
    }
}

/// Only a real `Box` can call a `dyn FnOnce`, so the closure hides in an `FnMut` that works once.
#[inline]
pub(crate) fn once(run: impl FnOnce()) -> impl FnMut() {
    let mut run = Some(run);
    move || {
        if let Some(run) = run.take() {
            run();
        }
    }
}
