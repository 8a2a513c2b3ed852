//! What a promise holds on behalf of its work, and letting go of that without recursion.
//!
//! A promise made by `map` owns the promise that it was made of, and that one may own another.
//! Dropping the last of such a chain in the ordinary way would take a stack frame for each link.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::{ManuallyDrop, replace, take};

use crate::on_drop::OnDrop;

/// When a promise's work is cancelled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cancel {
    /// Whenever the promise is dropped.
    OnDrop,
    /// Only if something had begun to wait for it.
    OnGiveUp,
}

impl Cancel {
    fn applies(self, is_observed: bool) -> bool {
        self == Self::OnDrop || is_observed
    }
}

#[derive(Default)]
pub(super) struct Cleanup {
    cancels: Vec<(Cancel, Box<dyn FnOnce()>)>,
    /// The promises that this one is made of. Dropping them gives up on them.
    pub parts: Option<Box<dyn Any>>,
}

impl Cleanup {
    pub fn add(&mut self, when: Cancel, cancel: impl FnOnce() + 'static) {
        self.cancels.push((when, Box::new(cancel)));
    }

    /// Whether dropping the promise would cancel its work.
    pub fn cancels(&self, is_observed: bool) -> bool {
        self.cancels.iter().any(|(when, _)| when.applies(is_observed))
    }

    /// Takes over for a promise that ours now waits for, and returns the parts that it had before.
    pub fn inherit(&mut self, mut next: Self) -> Option<Box<dyn Any>> {
        self.cancels.extend(next.cancels.drain(..).map(|(_, cancel)| (Cancel::OnDrop, cancel)));
        replace(&mut self.parts, next.parts.take())
    }

    /// Takes out what a settled promise has no use for, to be dropped. A value that is never taken
    /// may still need its `OnDrop` step, as a response does that holds a connection.
    pub fn settle(&mut self, has_value: bool) -> Self {
        let is_useless = |(when, _): &mut (Cancel, _)| !has_value || *when == Cancel::OnGiveUp;
        Self {
            cancels: self.cancels.extract_if(.., is_useless).collect(),
            parts: self.parts.take(),
        }
    }

    /// Cancels the work of a promise that is being dropped.
    pub fn run(mut self, is_observed: bool) {
        for (when, cancel) in take(&mut self.cancels) {
            if when.applies(is_observed) {
                without_recursion(cancel);
            }
        }
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        if let Some(parts) = self.parts.take() {
            without_recursion(move || drop(parts));
        }
    }
}

type Steps = VecDeque<Box<dyn FnOnce()>>;

thread_local! {
    /// `Some` only while a step is running, so it needs no destructor.
    static WAITING: ManuallyDrop<RefCell<Option<Steps>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Runs `step` now, or if this call comes from inside another step, as soon as that has returned.
pub(super) fn without_recursion(step: impl FnOnce() + 'static) {
    WAITING.with(|waiting| {
        if let Some(steps) = &mut *waiting.borrow_mut() {
            return steps.push_back(Box::new(step));
        }
        waiting.replace(Some(Steps::new()));
        let _even_after_a_panic = OnDrop(|| drop(waiting.take()));
        step();
        let next = || waiting.borrow_mut().as_mut()?.pop_front();
        while let Some(step) = next() {
            step();
        }
    });
}
