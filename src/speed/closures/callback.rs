//! Closures that are kept for any time, and called or dropped in any order.
//!
//! Their pages belong to the thread, and serve all of its loops as an allocator would. A closure is
//! known by one number, which says its page and its cell.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::num::NonZeroU32;
use std::rc::Rc;

use super::{Cells, CellsOf, Closure, LARGEST_CLOSURE, PAGE_LEN, Page, Taken, empty_cells, fill};
use crate::Origin;
use crate::speed::ShrinkingSlab;

/// How many locations can find their page without a search.
const HINTS: usize = 64;

thread_local! {
    /// It has no destructor, so a loop that is dropped as its thread ends can still use it.
    static STORE: ManuallyDrop<RefCell<Store>> = const { ManuallyDrop::new(RefCell::new(Store::new())) };
    static FREE_AT_EXIT: FreeAtExit = const { FreeAtExit };
}

/// A closure, and the source location that registered it. Dropping the callback drops the closure.
pub(crate) struct Callback(NonZeroU32, PhantomData<*const ()>);

impl Callback {
    #[inline]
    pub fn new<F: FnOnce() + 'static>(origin: Origin, closure: F) -> Self {
        STORE.with(|store| match size_of::<F>() > LARGEST_CLOSURE {
            true => store.borrow_mut().insert(origin, Box::new(closure)),
            false => store.borrow_mut().insert(origin, closure),
        })
    }

    /// A callback that [`try_clone`](Self::try_clone) can copy, so that it can run many times.
    pub fn repeating(origin: Origin, closure: impl Fn() + 'static) -> Self {
        STORE.with(|store| store.borrow_mut().insert(origin, Repeating(Rc::new(closure))))
    }

    pub fn try_clone(&self) -> Option<Self> {
        STORE.with(|store| {
            let store = &mut store.borrow_mut();
            let Page { cells, origin, .. } = &store.entries[self.page()].page;
            let cell = &(&**cells as &dyn Any).downcast_ref::<CellsOf<Repeating>>()?[self.cell()];
            let (closure, origin) = (cell.take()?, *origin);
            cell.set(Some(closure.clone()));
            Some(store.insert(origin, closure))
        })
    }

    #[inline]
    pub fn origin(&self) -> Origin {
        STORE.with(|store| store.borrow().entries[self.page()].page.origin)
    }

    #[inline]
    pub fn call(self) {
        ManuallyDrop::new(self).release().call();
    }

    /// Pulls closures into the processor's cache by looking at them. In such tight loops, the waits
    /// for memory overlap.
    pub fn prefetch<'a>(callbacks: impl Iterator<Item = &'a Self>) {
        let places: Vec<_> = callbacks.map(|callback| (callback.page(), callback.cell())).collect();
        STORE.with(|store| {
            let entries = &store.borrow().entries;
            for (page, cell) in places {
                let cells = &entries[page].page.cells;
                std::hint::black_box(Rc::strong_count(cells));
                cells.touch(cell);
            }
        });
    }

    #[inline]
    fn at(page: usize, cell: usize) -> Self {
        // The number is never zero, so an `Option<Callback>` takes no more room.
        let number = u32::try_from((page + 1) * PAGE_LEN + cell).ok().and_then(NonZeroU32::new);
        Self(number.expect("a thread cannot hold four billion callbacks"), PhantomData)
    }

    #[inline]
    fn page(&self) -> usize {
        self.0.get() as usize / PAGE_LEN - 1
    }

    #[inline]
    fn cell(&self) -> usize {
        self.0.get() as usize % PAGE_LEN
    }

    #[inline]
    fn release(&self) -> Taken {
        STORE.with(|store| store.borrow_mut().remove(self.page(), self.cell()))
    }
}

impl Drop for Callback {
    #[inline]
    fn drop(&mut self) {
        drop(self.release());
    }
}

#[derive(Clone)]
struct Repeating(Rc<dyn Fn()>);

impl Closure for Repeating {
    fn call(self) {
        (self.0)();
    }
}

/// The type of a page's cells, and the address of its origin. Pages of one kind can replace each other.
type PageKind = (TypeId, usize);

struct Store {
    entries: ShrinkingSlab<Entry>,
    /// For each kind, the page that is being filled.
    current: BTreeMap<PageKind, usize>,
    /// Pages that were full and are now at least half empty. They are filled again before any is made.
    half_empty: BTreeSet<(PageKind, usize)>,
    /// A guess at each kind's current page, by a hash of the kind.
    hints: [u32; HINTS],
}

struct Entry {
    page: Page,
    len: u8,
    /// A current page is kept even when it is empty.
    is_current: bool,
}

impl Store {
    const fn new() -> Self {
        Self {
            entries: ShrinkingSlab::new(),
            current: BTreeMap::new(),
            half_empty: BTreeSet::new(),
            hints: [0; HINTS],
        }
    }

    #[inline]
    fn insert<F: Closure>(&mut self, origin: Origin, closure: F) -> Callback {
        // Each type has its own `new_cells`, whose address therefore serves as the type's hash.
        let new_cells: fn() -> Rc<dyn Cells> = || Rc::new(empty_cells::<F, PAGE_LEN>());
        let hint = (address_of(origin) / 8 + new_cells as usize / 16) % HINTS;
        loop {
            let number = self.hints[hint] as usize;
            if let Some(Entry { page, len, is_current: true }) = self.entries.get_mut(number)
                && page.occupied != u64::MAX
                && std::ptr::eq(page.origin, origin)
                && let Some(cells) = (&*page.cells as &dyn Any).downcast_ref::<CellsOf<F>>()
            {
                let cell = page.occupied.trailing_ones() as usize;
                fill(&cells[cell], Some(closure));
                page.occupied |= 1 << cell;
                *len += 1;
                return Callback::at(number, cell);
            }
            self.hints[hint] =
                self.page_with_room(TypeId::of::<CellsOf<F>>(), origin, new_cells) as u32;
        }
    }

    /// The cell counts as free from now on, so the closure must leave it before another is stored.
    #[inline]
    fn remove(&mut self, number: usize, cell: usize) -> Taken {
        let Entry { page, len, is_current } = &mut self.entries[number];
        let taken = page.take(cell);
        *len -= 1;
        if !*is_current && usize::from(*len).is_multiple_of(PAGE_LEN / 2) {
            self.reuse_or_free(number);
        }
        taken
    }

    #[cold]
    fn page_with_room(
        &mut self,
        cells: TypeId,
        origin: Origin,
        new_cells: fn() -> Rc<dyn Cells>,
    ) -> usize {
        let kind = (cells, address_of(origin));
        if let Some(&current) = self.current.get(&kind) {
            if self.entries[current].page.occupied != u64::MAX {
                return current;
            }
            self.entries[current].is_current = false;
        }
        let reused = self.half_empty.extract_if((kind, 0)..=(kind, usize::MAX), |_| true).next();
        let number = reused.map(|(_, number)| number).unwrap_or_else(|| {
            let _ = FREE_AT_EXIT.try_with(|_| ());
            let page = Page { cells: new_cells(), origin, occupied: 0 };
            self.entries.insert(Entry { page, len: 0, is_current: true })
        });
        self.entries[number].is_current = true;
        self.current.insert(kind, number);
        number
    }

    #[cold]
    fn reuse_or_free(&mut self, number: usize) {
        let page = &self.entries[number].page;
        let kind = ((&*page.cells as &dyn Any).type_id(), address_of(page.origin));
        if page.occupied == 0 {
            self.half_empty.remove(&(kind, number));
            self.entries.remove(number);
        } else {
            self.half_empty.insert((kind, number));
        }
    }
}

#[inline]
fn address_of(origin: Origin) -> usize {
    std::ptr::from_ref(origin).addr()
}

/// Frees the thread's store as the thread ends, unless a callback still points into it.
struct FreeAtExit;

impl Drop for FreeAtExit {
    fn drop(&mut self) {
        STORE.with(|store| {
            if store.borrow().entries.iter().all(|(_, entry)| entry.len == 0) {
                store.replace(Store::new());
            }
        });
    }
}
