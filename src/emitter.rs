//! Events of your own, in the manner of Node's `EventEmitter`. It needs no loop.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::rc::Rc;

use crate::table::next_serial;

/// One kind of event, carrying a `T`, and its listeners. Clones share the listeners.
///
/// Unlike the loop's own events, [`emit`](Self::emit) calls the listeners before it returns, as
/// Node's does. A listener may add and remove listeners, and may emit.
///
/// ```
/// let joined = tidewheel::Emitter::<String>::new();
/// let greeter = joined.on(|name| println!("welcome, {name}"));
/// joined.once(|name| println!("{name} was first"));
/// joined.emit("ada".to_owned());
/// assert!(joined.off(greeter));
/// ```
pub struct Emitter<T>(Rc<Shared<T>>);

/// Names one listener of an [`Emitter`], for [`Emitter::off`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ListenerId(u64);

/// A listener is given its own id, so that a one-shot listener can remove itself.
type Listener<T> = Rc<RefCell<dyn FnMut(&Emitter<T>, ListenerId, &T)>>;

struct Shared<T> {
    /// Ids only grow, so this is also the order in which the listeners were added.
    listeners: RefCell<BTreeMap<ListenerId, Listener<T>>>,
    waiting: RefCell<VecDeque<T>>,
    emitting: Cell<bool>,
}

impl<T> Emitter<T> {
    /// An emitter with no listeners.
    pub fn new() -> Self {
        Self(Rc::new(Shared {
            listeners: RefCell::default(),
            waiting: RefCell::default(),
            emitting: Cell::new(false),
        }))
    }

    /// Calls `listener` for every event from the next one on.
    pub fn on(&self, mut listener: impl FnMut(&T) + 'static) -> ListenerId {
        self.add(Rc::new(RefCell::new(move |_: &Self, _, event: &T| listener(event))))
    }

    /// Calls `listener` for the next event only.
    pub fn once(&self, listener: impl FnOnce(&T) + 'static) -> ListenerId {
        let mut listener = Some(listener);
        self.add(Rc::new(RefCell::new(move |emitter: &Self, id, event: &T| {
            emitter.off(id);
            if let Some(listener) = listener.take() {
                listener(event);
            }
        })))
    }

    /// Removes a listener, even from an event that is being emitted. Returns whether it was there.
    pub fn off(&self, id: ListenerId) -> bool {
        let removed = self.0.listeners.borrow_mut().remove(&id);
        removed.is_some()
    }

    /// Calls the listeners in the order they were added. An event that a listener emits follows
    /// when the current one has reached them all, so everyone sees the same order.
    pub fn emit(&self, event: T) {
        self.0.waiting.borrow_mut().push_back(event);
        if self.0.emitting.replace(true) {
            return;
        }
        let _even_after_a_panic = ClearOnDrop(&self.0.emitting);
        let next_event = || self.0.waiting.borrow_mut().pop_front();
        while let Some(event) = next_event() {
            let (mut from, newcomers) = (ListenerId(0), ListenerId(next_serial()));
            while let Some((id, listener)) = self.first_between(from, newcomers) {
                (listener.borrow_mut())(self, id, &event);
                from = ListenerId(id.0 + 1);
            }
        }
    }

    /// How many listeners there are.
    pub fn listener_count(&self) -> usize {
        self.0.listeners.borrow().len()
    }

    fn add(&self, listener: Listener<T>) -> ListenerId {
        let id = ListenerId(next_serial());
        self.0.listeners.borrow_mut().insert(id, listener);
        id
    }

    fn first_between(
        &self,
        from: ListenerId,
        end: ListenerId,
    ) -> Option<(ListenerId, Listener<T>)> {
        let listeners = self.0.listeners.borrow();
        listeners.range(from..end).next().map(|(id, listener)| (*id, Rc::clone(listener)))
    }
}

struct ClearOnDrop<'a>(&'a Cell<bool>);

impl Drop for ClearOnDrop<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

impl<T> Default for Emitter<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Emitter<T> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Emitter<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Emitter").field("listeners", &self.listener_count()).finish()
    }
}
