//! The listeners of one event, which any of them may add to.

use std::cell::RefCell;
use std::rc::Rc;

use crate::extend::Scope;

/// `F` is a `dyn FnMut`.
pub(crate) struct CallbackList<F: ?Sized>(RefCell<Vec<(Rc<RefCell<F>>, Scope)>>);

impl<F: ?Sized> Default for CallbackList<F> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<F: ?Sized> CallbackList<F> {
    #[track_caller]
    pub fn add(&self, listener: Rc<RefCell<F>>) {
        self.0.borrow_mut().push((listener, Scope::capture()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Calls those who were there when it began, each in a callback scope. It stops at a panic,
    /// and returns false.
    #[inline]
    pub fn call_each(&self, name: &'static str, mut call: impl FnMut(&mut F)) -> bool {
        let count = self.0.borrow().len();
        count == 0
            || (0..count).all(|position| {
                let (listener, scope) = self.0.borrow()[position].clone();
                scope.call(name, || call(&mut listener.borrow_mut()))
            })
    }
}
