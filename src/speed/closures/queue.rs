//! Closures that run in the order they came.

use std::any::Any;
use std::rc::Rc;

use super::{Cells, CellsOf, LARGEST_CLOSURE, PAGE_LEN, Page, Taken, empty_cells, fill};
use crate::Origin;
use crate::speed::SPARE_CAPACITY;
use crate::table::next_serial;

/// A closure has a page of one cell until this many in a row have come from its location. So
/// locations that take turns do not get a whole page each time.
const STREAK_FOR_A_PAGE: usize = 8;

/// Each closure has a number, which is higher than those before it and is never used again on this thread.
pub(crate) struct Queue<P = Rc<dyn Cells>> {
    /// Each with the number of its first cell.
    pages: Vec<(u64, Page<P>)>,
    /// The pages before this one are empty.
    front: usize,
    /// The number for the next closure, if that goes into the last page.
    next: u64,
    streak: usize,
    len: usize,
}

/// A queue for [`Queue::append`] to take over on another thread.
pub(crate) type SendQueue = Queue<Box<dyn Cells + Send>>;

impl<P> Default for Queue<P> {
    fn default() -> Self {
        Self { pages: Vec::new(), front: 0, next: 0, streak: 0, len: 0 }
    }
}

impl Queue {
    #[inline]
    pub fn push<F: FnOnce() + 'static>(&mut self, origin: Origin, closure: F) -> u64 {
        match size_of::<F>() > LARGEST_CLOSURE {
            true => self.push_local(origin, Box::new(closure)),
            false => self.push_local(origin, closure),
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Taken> {
        self.pop_before(u64::MAX).map(|(_, closure)| closure)
    }

    /// The oldest closure and its number, if that is below `end`.
    #[inline]
    pub fn pop_before(&mut self, end: u64) -> Option<(u64, Taken)> {
        let (first, page) = loop {
            match self.pages.get_mut(self.front)? {
                (_, Page { occupied: 0, .. }) => self.skip_empty_pages().then_some(())?,
                front => break front,
            }
        };
        let cell = page.occupied.trailing_zeros() as usize;
        let number = Some(*first + cell as u64).filter(|number| *number < end)?;
        self.len -= 1;
        Some((number, page.take(cell)))
    }

    /// A number above all that are in the queue, and not above any that is yet to come.
    pub fn end(&self) -> u64 {
        self.next
    }

    pub fn remove(&mut self, number: u64) -> Option<Taken> {
        let (position, cell) = self.find(number)?;
        self.len -= 1;
        Some(self.pages[position].1.take(cell))
    }

    pub fn contains(&self, number: u64) -> bool {
        self.find(number).is_some()
    }

    /// The number and the origin of each closure.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Origin)> {
        self.pages.iter().flat_map(|(first, page)| {
            let cells = (0..PAGE_LEN as u64).filter(|cell| page.occupied & (1 << cell) != 0);
            cells.map(move |cell| (first + cell, page.origin))
        })
    }

    /// Moves all of `other` to the end of this queue, which must never be pushed to.
    pub fn append(&mut self, other: SendQueue) {
        self.len += other.len;
        self.pages.extend(other.pages.into_iter().map(
            |(first, Page { cells, origin, occupied })| {
                (first, Page { cells: Rc::from(cells as Box<dyn Cells>), origin, occupied })
            },
        ));
    }

    #[inline]
    fn push_local<F: FnOnce() + 'static>(&mut self, origin: Origin, closure: F) -> u64 {
        self.push_to(
            origin,
            closure,
            |cells| &**cells,
            |is_whole| match is_whole {
                true => Rc::new(empty_cells::<F, PAGE_LEN>()),
                false => Rc::new(empty_cells::<F, 1>()),
            },
        )
    }

    fn find(&self, number: u64) -> Option<(usize, usize)> {
        let position = self.pages.partition_point(|(first, _)| *first <= number).checked_sub(1)?;
        let (first, page) = &self.pages[position];
        let is_there =
            number - first < PAGE_LEN as u64 && page.occupied & (1 << (number - first)) != 0;
        is_there.then_some((position, (number - first) as usize))
    }

    /// Returns whether there is a closure left.
    #[cold]
    fn skip_empty_pages(&mut self) -> bool {
        // The last page stays even when it is empty, because it can be filled further.
        while self.pages[self.front].1.occupied == 0 && self.front + 1 < self.pages.len() {
            self.front += 1;
        }
        if 2 * self.front >= self.pages.len() {
            self.pages.drain(..std::mem::take(&mut self.front));
            self.pages.shrink_to(SPARE_CAPACITY.max(2 * self.pages.len()));
        }
        self.len > 0
    }
}

impl SendQueue {
    #[inline]
    pub fn push<F: FnOnce() + Send + 'static>(&mut self, origin: Origin, closure: F) {
        match size_of::<F>() > LARGEST_CLOSURE {
            true => self.push_send(origin, Box::new(closure)),
            false => self.push_send(origin, closure),
        }
    }

    #[inline]
    fn push_send<F: FnOnce() + Send + 'static>(&mut self, origin: Origin, closure: F) {
        self.push_to(
            origin,
            closure,
            |cells| &**cells,
            |is_whole| match is_whole {
                true => Box::new(empty_cells::<F, PAGE_LEN>()),
                false => Box::new(empty_cells::<F, 1>()),
            },
        );
    }
}

impl<P> Queue<P> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    fn push_to<F: 'static>(
        &mut self,
        origin: Origin,
        closure: F,
        as_any: fn(&P) -> &dyn Any,
        new_cells: fn(is_whole: bool) -> P,
    ) -> u64 {
        self.len += 1;
        if let Some((first, page)) = self.pages.last_mut()
            && let cell = (self.next - *first) as usize
            && cell < PAGE_LEN
            && std::ptr::eq(page.origin, origin)
            && let Some(cells) = as_any(&page.cells).downcast_ref::<CellsOf<F>>()
        {
            fill(&cells[cell], Some(closure));
            page.occupied |= 1 << cell;
            self.next += 1;
            return self.next - 1;
        }
        self.push_to_new_page(origin, closure, as_any, new_cells)
    }

    #[cold]
    fn push_to_new_page<F: 'static>(
        &mut self,
        origin: Origin,
        closure: F,
        as_any: fn(&P) -> &dyn Any,
        new_cells: fn(is_whole: bool) -> P,
    ) -> u64 {
        let first_cell = |cells| {
            let whole = as_any(cells).downcast_ref::<CellsOf<F>>().map(|cells| &cells[0]);
            whole.or_else(|| as_any(cells).downcast_ref::<CellsOf<F, 1>>().map(|cells| &cells[0]))
        };
        let is_alike = (self.pages.last()).is_some_and(|(_, last)| {
            std::ptr::eq(last.origin, origin) && first_cell(&last.cells).is_some()
        });
        self.streak = if is_alike { self.streak + 1 } else { 0 };

        let cells = new_cells(self.streak >= STREAK_FOR_A_PAGE);
        fill(first_cell(&cells).expect("they were made for this type"), Some(closure));
        let first = next_serial() * PAGE_LEN as u64;
        self.pages.push((first, Page { cells, origin, occupied: 1 }));
        self.next = first + 1;
        first
    }
}
