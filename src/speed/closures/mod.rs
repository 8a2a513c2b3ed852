//! The closure store: `Box<dyn FnOnce()>` without an allocation for each closure.
//!
//! All the closures that one source location registers have the same type. So they can lie side by
//! side in a [`Page`], which is an array of exactly that type, and is freed when its last closure has
//! gone. There are two ways to hold them:
//!
//! - A [`Queue`] fills its pages from first cell to last, and empties them in the same order.
//! - A [`Callback`] can be kept anywhere and for any time, so its pages reuse their free cells.
//!
//! | Nanoseconds for one closure | With a box for each | With this |
//! |---|---|---|
//! | An immediate | 14 | 10 |
//! | A job from another thread | 179 | 55 |
//! | A timer that is cancelled, among a million | 116 | 67 |
//! | A timer that fires, among a million | 470 | 170 |

mod callback;
mod queue;

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

pub(crate) use callback::Callback;
pub(crate) use queue::{Queue, SendQueue};

use crate::Origin;

/// One for each bit of a page's `occupied`.
const PAGE_LEN: usize = u64::BITS as usize;

/// A larger closure is boxed, since a whole page of such would cost more than it saves.
const LARGEST_CLOSURE: usize = 256;

/// `P` is the pointer by which the cells are owned, which decides whether the page is `Send`.
struct Page<P = Rc<dyn Cells>> {
    cells: P,
    origin: Origin,
    /// A bit for each cell that has a closure.
    occupied: u64,
}

/// An array of closures whose type has been forgotten.
pub(crate) trait Cells: Any {
    fn call(&self, cell: usize);
    fn discard(&self, cell: usize);
    /// Pulls a cell into the processor's cache.
    fn touch(&self, cell: usize);
}

type CellsOf<F, const LEN: usize = PAGE_LEN> = [Cell<Option<F>>; LEN];

fn empty_cells<F, const LEN: usize>() -> CellsOf<F, LEN> {
    [const { Cell::new(None) }; LEN]
}

/// What a cell can hold. Stable Rust lets no type of ours implement `FnOnce` itself.
trait Closure: 'static {
    fn call(self);
}

impl<F: FnOnce() + 'static> Closure for F {
    #[inline]
    fn call(self) {
        self();
    }
}

impl<F: Closure, const LEN: usize> Cells for CellsOf<F, LEN> {
    fn call(&self, cell: usize) {
        self[cell].take().expect("each closure has one owner").call();
    }

    fn discard(&self, cell: usize) {
        self[cell].set(None);
    }

    fn touch(&self, cell: usize) {
        let closure = self[cell].take();
        std::hint::black_box(closure.is_some());
        fill(&self[cell], closure);
    }
}

/// The cell is known to be empty, and forgetting its old value spares the code for dropping one.
#[inline]
fn fill<F>(cell: &Cell<Option<F>>, closure: Option<F>) {
    std::mem::forget(cell.replace(closure));
}

/// A closure that has left its queue or the store, and is about to be called or dropped. It shares
/// its page, so nothing else needs to be borrowed meanwhile.
pub(crate) struct Taken {
    pub origin: Origin,
    cells: Rc<dyn Cells>,
    cell: usize,
    is_called: bool,
}

impl Taken {
    /// Call this once only. It would take `self`, but moving that costs as much as the rest of a call.
    #[inline]
    pub fn call(&mut self) {
        self.is_called = true;
        self.cells.call(self.cell);
    }
}

impl Drop for Taken {
    #[inline]
    fn drop(&mut self) {
        if !self.is_called {
            self.cells.discard(self.cell);
        }
    }
}

impl Page {
    #[inline]
    fn take(&mut self, cell: usize) -> Taken {
        self.occupied &= !(1 << cell);
        Taken { origin: self.origin, cells: Rc::clone(&self.cells), cell, is_called: false }
    }
}

#[cfg(test)]
mod tests;
