//! Closures on their way to another thread.
//!
//! Memory that one thread allocates and another frees is slow, so jobs are not boxed one by one.
//! Jobs in a row from the same line share a *batch*, in which they lie side by side.

use std::any::Any;
use std::collections::VecDeque;

use super::scope::Origin;

/// A burst is cut into batches of this size, so that it is freed as it is run.
const BATCH_BYTES: usize = 16 * 1024;

pub(super) trait Batch: Any + Send {
    fn len(&self) -> usize;
    fn run_next(&mut self);
}

/// Most batches have one job, and then need no second allocation.
struct Jobs<F> {
    first: Option<F>,
    rest: VecDeque<F>,
}

impl<F: FnOnce() + Send + 'static> Batch for Jobs<F> {
    fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }

    fn run_next(&mut self) {
        if let Some(job) = self.first.take().or_else(|| self.rest.pop_front()) {
            job();
        }
    }
}

#[derive(Default)]
pub(super) struct JobQueue {
    pub batches: VecDeque<(Box<dyn Batch>, Origin)>,
}

impl JobQueue {
    #[inline]
    pub fn push<F: FnOnce() + Send + 'static>(&mut self, origin: Origin, job: F) {
        if let Some((last, line)) = self.batches.back_mut()
            && std::ptr::eq(*line, origin)
            && let Some(jobs) = (&mut **last as &mut dyn Any).downcast_mut::<Jobs<F>>()
            && jobs.rest.len() * size_of::<F>() < BATCH_BYTES
        {
            jobs.rest.push_back(job);
        } else {
            let jobs = Jobs { first: Some(job), rest: VecDeque::new() };
            self.batches.push_back((Box::new(jobs), origin));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }
}
