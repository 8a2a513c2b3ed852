//! Closures in a queue, without a box for each.
//!
//! The obvious `Box<dyn FnOnce()>` costs more to allocate than a small callback does to run. But
//! all the closures from one line have the same type. So those that are queued in a row share one
//! allocation, a *batch*, in which they lie side by side.

use std::any::Any;
use std::cell::RefCell;

/// A burst is cut into batches of this size, so that it is freed as it is run.
const BATCH_BYTES: usize = 32 * 1024;

/// A [`Row`] whose type has been forgotten. Each closure keeps its index until the row is cleared.
pub(crate) trait Batch: Any {
    fn len(&self) -> usize;
    /// False once the closure has been run or discarded.
    fn has(&self, index: usize) -> bool;
    fn run(&self, index: usize);
    fn discard(&self, index: usize);
    /// For a batch whose closures have all gone.
    fn clear(&self);
}

pub(super) struct Row<F>(RefCell<Vec<Option<F>>>);

impl<F: FnOnce() + 'static> Row<F> {
    pub fn of(closure: F) -> Self {
        Self(RefCell::new(vec![Some(closure)]))
    }

    /// Gives `closure` back if `batch` is full, or is for another type.
    #[inline]
    pub fn append(batch: &dyn Batch, closure: F) -> Result<(), F> {
        match (batch as &dyn Any).downcast_ref::<Self>().map(|row| row.0.borrow_mut()) {
            Some(mut row) if row.len() < BATCH_BYTES / size_of::<Option<F>>() => {
                row.push(Some(closure));
                Ok(())
            }
            _ => Err(closure),
        }
    }

    /// The row is released before the closure runs, since that may add to it.
    #[inline]
    fn take(&self, index: usize) -> Option<F> {
        self.0.borrow_mut()[index].take()
    }
}

impl<F: FnOnce() + 'static> Batch for Row<F> {
    fn len(&self) -> usize {
        self.0.borrow().len()
    }

    fn has(&self, index: usize) -> bool {
        self.0.borrow()[index].is_some()
    }

    fn run(&self, index: usize) {
        if let Some(closure) = self.take(index) {
            closure();
        }
    }

    fn discard(&self, index: usize) {
        drop(self.take(index));
    }

    fn clear(&self) {
        self.0.borrow_mut().clear();
    }
}
