//! Where timers keep their closures, without a box for each.
//!
//! A program has only so many lines that set a timer, and all the closures from one line have the
//! same type. So each line gets a *shelf*, a slab of exactly that type, and a timer holds only a
//! [`Callback`]: a shelf and a slot.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::rc::Rc;

use slab::Slab;

use crate::Origin;

/// Room that an emptied shelf keeps, so that steady use allocates nothing and a burst is given back.
const SPARE_BYTES: usize = 32 * 1024;

/// How many lines are found without a search.
const RECENT_LINES: usize = 64;

/// A stored closure. Packed, because a program may have millions of timers.
#[derive(Clone, Copy)]
#[repr(Rust, packed(2))]
pub(super) struct Callback {
    slot: u32,
    shelf: NonZeroU16,
}

trait Shelf: Any {
    fn run(&self, slot: usize);
    fn discard(&self, slot: usize);
    /// How many of these it holds.
    fn count(&self, callbacks: &[Callback]) -> usize;
}

impl<F: FnOnce() + 'static> Shelf for RefCell<Slab<F>> {
    fn run(&self, slot: usize) {
        take(self, slot)();
    }

    fn discard(&self, slot: usize) {
        drop(take(self, slot));
    }

    fn count(&self, callbacks: &[Callback]) -> usize {
        let closures = self.borrow();
        callbacks.iter().filter(|callback| closures.contains(callback.slot as usize)).count()
    }
}

#[inline(always)]
fn take<F>(shelf: &RefCell<Slab<F>>, slot: usize) -> F {
    let mut closures = shelf.borrow_mut();
    let closure = closures.remove(slot);
    // Shrinking walks the whole slab, so it waits until nearly all have gone, and tries only at each halving.
    if closures.capacity() > (SPARE_BYTES / size_of::<(F, usize)>()).max(256 * closures.len())
        && closures.len().count_ones() <= 1
    {
        shrink(&mut closures);
    }
    closure
}

#[cold]
fn shrink<F>(closures: &mut Slab<F>) {
    if closures.is_empty() { *closures = Slab::new() } else { closures.shrink_to_fit() }
}

pub(super) struct Shelves {
    /// Numbered from one.
    all: Vec<(Rc<dyn Shelf>, Origin)>,
    numbers: BTreeMap<(TypeId, usize), NonZeroU16>,
    /// A guess at each line's shelf, by the line's address.
    recent: [NonZeroU16; RECENT_LINES],
}

impl Default for Shelves {
    fn default() -> Self {
        Self { all: vec![], numbers: BTreeMap::new(), recent: [NonZeroU16::MIN; RECENT_LINES] }
    }
}

impl Shelves {
    #[inline]
    pub fn store<F: FnOnce() + 'static>(&mut self, origin: Origin, closure: F) -> Callback {
        let hint = address(origin) / size_of_val(origin) % RECENT_LINES;
        loop {
            let shelf = self.recent[hint];
            if let Some((closures, line)) = self.all.get(usize::from(shelf.get() - 1))
                && std::ptr::eq(*line, origin)
                && let Some(closures) = (&**closures as &dyn Any).downcast_ref::<RefCell<Slab<F>>>()
            {
                return Callback { slot: closures.borrow_mut().insert(closure) as u32, shelf };
            }
            let make = || -> Rc<dyn Shelf> { Rc::new(RefCell::new(Slab::<F>::new())) };
            self.recent[hint] = self.find_or_add(TypeId::of::<F>(), origin, make);
        }
    }

    #[inline(never)]
    fn find_or_add(
        &mut self,
        kind: TypeId,
        origin: Origin,
        make: fn() -> Rc<dyn Shelf>,
    ) -> NonZeroU16 {
        *self.numbers.entry((kind, address(origin))).or_insert_with(|| {
            self.all.push((make(), origin));
            let number = u16::try_from(self.all.len()).ok().and_then(NonZeroU16::new);
            number.expect("more than 65,535 different lines have set timers")
        })
    }

    #[inline]
    pub fn origin(&self, callback: Callback) -> Origin {
        self.shelf_of(callback).1
    }

    /// Readies a callback for when the loop's state has been released. Do this once for each.
    #[inline]
    pub fn claim(&self, callback: Callback) -> Claimed {
        let (shelf, origin) = self.shelf_of(callback).clone();
        Claimed { shelf, slot: callback.slot as usize, origin }
    }

    /// Pulls callbacks into the processor's cache by looking at them. In so tight a loop, the waits
    /// for memory overlap.
    pub fn prefetch(&self, callbacks: &[Callback]) {
        for run in callbacks.chunk_by(|one, other| { one.shelf } == { other.shelf }) {
            std::hint::black_box(self.shelf_of(run[0]).0.count(run));
        }
    }

    #[inline]
    fn shelf_of(&self, callback: Callback) -> &(Rc<dyn Shelf>, Origin) {
        &self.all[usize::from(callback.shelf.get() - 1)]
    }
}

fn address(origin: Origin) -> usize {
    std::ptr::from_ref(origin).addr()
}

#[must_use = "run it or discard it"]
pub(super) struct Claimed {
    shelf: Rc<dyn Shelf>,
    slot: usize,
    pub origin: Origin,
}

impl Claimed {
    #[inline]
    pub fn run(self) {
        self.shelf.run(self.slot);
    }

    #[inline]
    pub fn discard(self) {
        self.shelf.discard(self.slot);
    }
}
