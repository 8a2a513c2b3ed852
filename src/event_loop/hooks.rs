//! Prepare and check hooks: callbacks that run in every turn, on either side of the poll.

use std::cell::RefCell;
use std::rc::Rc;

use super::scope::Call;
use super::state::{with_loop, with_loop_or_panic};
use super::watcher::{Watch, Watcher};

/// Runs `callback` in every turn, just before the loop decides how long to sleep.
#[track_caller]
pub fn on_prepare(callback: impl FnMut(Hook) + 'static) -> Hook {
    add(|hooks| &mut hooks.prepare, callback)
}

/// Runs `callback` in every turn, after the poll and the immediates.
#[track_caller]
pub fn on_check(callback: impl FnMut(Hook) + 'static) -> Hook {
    add(|hooks| &mut hooks.check, callback)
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

#[derive(Default)]
pub(crate) struct Hooks {
    prepare: Vec<Watcher>,
    check: Vec<Watcher>,
}

type List = fn(&mut Hooks) -> &mut Vec<Watcher>;

struct HookCallback<F> {
    callback: RefCell<F>,
    list: List,
}

impl<F: FnMut(Hook) + 'static> Watch for HookCallback<F> {
    fn kind(&self) -> &'static str {
        "hook"
    }

    fn on_run_again(&self, watcher: Watcher) {
        (self.callback.borrow_mut())(Hook(watcher));
    }

    fn on_close(&self, watcher: Watcher) {
        with_loop(|state| (self.list)(&mut state.hooks).retain(|hook| *hook != watcher));
    }
}

#[track_caller]
fn add(list: List, callback: impl FnMut(Hook) + 'static) -> Hook {
    let watcher = Watcher::new(Rc::new(HookCallback { callback: RefCell::new(callback), list }));
    with_loop_or_panic(|state| list(&mut state.hooks).push(watcher));
    Hook(watcher)
}

pub(super) fn run_prepare() {
    run(|hooks| &mut hooks.prepare);
}

pub(super) fn run_check() {
    run(|hooks| &mut hooks.check);
}

fn run(list: List) {
    // Hooks leave the list only in the close phase, so the positions hold.
    for position in 0..with_loop_or_panic(|state| list(&mut state.hooks).len()) {
        let watcher = with_loop_or_panic(|state| list(&mut state.hooks)[position]);
        watcher.call(Call::Hook(watcher.0), |hook| hook.on_run_again(watcher));
    }
}
