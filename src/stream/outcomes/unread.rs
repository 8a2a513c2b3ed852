//! Bounding the input that has outlived its source, and waits in memory for a late reader.
//!
//! Nothing says whether that reader will come, so the latest so many bytes are kept. Their owners hold
//! the bytes themselves. This only counts them, and tells the oldest owner when it must let go.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use crate::extend::loop_local;

/// The bound on one history: the output of 500 children that have each filled a pipe.
const MAX_KEPT_BYTES: usize = 32 * 1024 * 1024;

/// What an entry is charged for the state that goes with its bytes.
const ENTRY_BYTES: usize = 2048;

/// A place among the unread input that is kept for a late reader. Dropping it frees the place.
pub(crate) struct Unread(Weak<History>, u64);

#[derive(Default)]
struct History {
    /// By number, and so the oldest first.
    entries: RefCell<BTreeMap<u64, Entry>>,
    next_number: Cell<u64>,
    bytes: Cell<usize>,
}

struct Entry {
    bytes: usize,
    give_up: Box<dyn FnOnce()>,
}

#[derive(Default)]
struct Histories(RefCell<BTreeMap<&'static str, Rc<History>>>);

impl Unread {
    /// Counts `bytes` as kept, and calls `give_up` when later entries need the room. Each `kind`
    /// has a history of its own, so that strangers cannot push out a child's output.
    pub fn keep(kind: &'static str, bytes: usize, give_up: impl FnOnce() + 'static) -> Self {
        let all = loop_local::<Histories>();
        let history = Rc::clone(all.0.borrow_mut().entry(kind).or_default());
        let bytes = bytes + ENTRY_BYTES;
        while history.bytes.get() + bytes > MAX_KEPT_BYTES {
            let Some((_, oldest)) = history.entries.borrow_mut().pop_first() else { break };
            history.bytes.update(|total| total - oldest.bytes);
            (oldest.give_up)();
        }
        let number = history.next_number.replace(history.next_number.get() + 1);
        history.entries.borrow_mut().insert(number, Entry { bytes, give_up: Box::new(give_up) });
        history.bytes.update(|total| total + bytes);
        Self(Rc::downgrade(&history), number)
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let Some(history) = self.0.upgrade() else { return };
        let entry = history.entries.borrow_mut().remove(&self.1);
        history.bytes.update(|total| total - entry.map_or(0, |entry| entry.bytes));
    }
}
