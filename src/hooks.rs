//! Prepare and check hooks: callbacks that run in every turn, on either side of the poll.
//!
//! A hook is a watcher that asks for its next call each time that it is called.

use std::cell::RefCell;
use std::rc::Rc;

use crate::event_loop::watcher::Request;
use crate::{Watch, Watcher};

/// Runs `callback` in every turn, just before the loop decides how long to sleep.
#[track_caller]
pub fn on_prepare(callback: impl FnMut(Hook) + 'static) -> Hook {
    add(Request::Prepare, callback)
}

/// Runs `callback` in every turn, after the poll and the immediates.
#[track_caller]
pub fn on_check(callback: impl FnMut(Hook) + 'static) -> Hook {
    add(Request::Check, callback)
}

/// A callback added by [`on_prepare`] or [`on_check`]. It keeps the loop alive but not awake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hook(Watcher);

impl Hook {
    /// Stops the calls. A panic in the callback does so too.
    pub fn cancel(&self) {
        self.0.close();
    }

    /// Lets the loop end while this hook is still there.
    pub fn unref(&self) -> Self {
        Self(self.0.unref())
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        Self(self.0.reref())
    }
}

struct HookCallback<F> {
    request: Request,
    callback: RefCell<F>,
}

impl<F: FnMut(Hook) + 'static> Watch for HookCallback<F> {
    fn kind(&self) -> &'static str {
        "hook"
    }

    fn on_run_again(&self, watcher: Watcher) {
        watcher.request(self.request);
        (self.callback.borrow_mut())(Hook(watcher));
    }
}

#[track_caller]
fn add(request: Request, callback: impl FnMut(Hook) + 'static) -> Hook {
    let watcher = Watcher::new(Rc::new(HookCallback { request, callback: RefCell::new(callback) }));
    watcher.request(request);
    Hook(watcher)
}
