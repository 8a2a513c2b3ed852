//! The handle to a file watcher, and the object behind it that the loop calls.
//!
//! Changes are worked out only while someone wants one. Until then the events wait in the system's
//! queue, which is bounded, so a listener that comes late or a reader that is slow loses nothing.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::tree::Tree;
use super::{Change, WatchOptions};
use crate::error::report;
use crate::extend::{Scope, has_loop, loop_local, set_time_limit, unreferenced_promise, uptime};
use crate::fs::cannot;
use crate::{Emitter, Promise, Readiness, Resolver, TimeSlice, Timer, Watch, Watcher};

/// The most changes that are kept for `next_change` while listeners go on ahead of it.
const MAX_UNREAD_CHANGES: usize = 65_536;

/// The most watchers on one loop that have failed and are kept for the sake of their errors.
const MAX_FAILED_WATCHERS: usize = 1024;

/// A handle to what [`watch`](super::watch) has started. It keeps the loop alive until it is closed,
/// fails or is unref'd. Dropping the handle does nothing.
/// *(feature `watch`)*
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileWatcher(Watcher);

#[derive(Default)]
struct State {
    path: PathBuf,
    /// `None` once it has failed or closed.
    tree: RefCell<Option<Tree>>,
    timer: Cell<Option<Timer>>,
    changes: Emitter<Change>,
    errors: Emitter<Arc<io::Error>>,
    has_panicked: Rc<Cell<bool>>,
    failure: RefCell<Option<Arc<io::Error>>>,
    is_ready: Cell<bool>,
    waiting_until_ready: RefCell<Vec<Resolver<io::Result<()>>>>,
    readers: RefCell<VecDeque<Reader>>,
    /// `None` until the first `next_change`.
    unread: RefCell<Option<VecDeque<Change>>>,
    has_dropped_unread: Cell<bool>,
}

/// A call of `next_change` that is waiting.
struct Reader {
    resolver: Resolver<io::Result<Option<Change>>>,
    /// A copy of its change, to put back if its promise is dropped with the change still in it.
    given: Rc<Cell<Option<Change>>>,
}

#[derive(Default)]
struct FailedWatchers(RefCell<VecDeque<Watcher>>);

impl FileWatcher {
    #[track_caller]
    pub(super) fn start(path: &Path, options: &WatchOptions) -> io::Result<Self> {
        let state = Rc::new(State { path: path.to_owned(), ..State::default() });
        let watcher = Watcher::new(Rc::clone(&state));
        watcher.unref(); // A filter may panic in the next line.
        let tree = Tree::new(path, options, watcher).inspect_err(|_| watcher.close())?;
        state.is_ready.set(tree.is_ready());
        state.tree.replace(Some(tree));
        watcher.reref().run_again();
        Ok(Self(watcher))
    }

    /// Calls `listener` for each change. Changes wait for the first listener. If it panics, the
    /// watcher fails.
    #[track_caller]
    pub fn on_change(&self, listener: impl FnMut(&Change) + 'static) -> Self {
        if let Some(state) = self.state() {
            state.changes.on(self.in_scope("change", &state, listener));
            self.0.run_again();
        }
        *self
    }

    /// Calls `listener` for each error, which is otherwise logged. After one that concerns a single
    /// path, such as a folder that may not be read, the watcher goes on. After any other, such as the
    /// limit on watches, it has failed and [is closed](Self::is_closed).
    #[track_caller]
    pub fn on_error(&self, mut listener: impl FnMut(&io::Error) + 'static) -> Self {
        let Some(state) = self.state() else { return *self };
        match state.outcome() {
            Err(error) => Promise::resolved(()).then(move |()| listener(&error)),
            Ok(()) => {
                let listener = move |error: &Arc<io::Error>| listener(error);
                state.errors.on(self.in_scope("error", &state, listener));
            }
        }
        *self
    }

    /// Resolves to the next change, to `None` after [`close`](Self::close), or to the error with which
    /// the watcher has failed. No change is lost between two calls, or if the promise is dropped.
    #[track_caller]
    pub fn next_change(&self) -> Promise<io::Result<Option<Change>>> {
        let Some(state) = self.state() else { return Promise::resolved(Ok(None)) };
        let ((promise, resolver), given, this) = (unreferenced_promise(), Rc::default(), *self);
        state.unread.borrow_mut().get_or_insert_default();
        state.readers.borrow_mut().push_back(Reader { resolver, given: Rc::clone(&given) });
        self.0.run_again();
        promise.describe_errors().cancel_on_drop(move || {
            let Some(state) = this.state() else { return };
            state.readers.borrow_mut().retain(|reader| !Rc::ptr_eq(&reader.given, &given));
            if let Some(change) = given.take() {
                state.unread.borrow_mut().get_or_insert_default().push_front(change);
                this.0.run_again();
            }
        })
    }

    /// Resolves when every folder is watched. A file, or a tree of a few hundred, is ready at once.
    ///
    /// Until then, changes in the folders that are yet to be reached are reported roughly: a new file
    /// counts as modified, and a folder counts as modified if names have come or gone in it.
    #[track_caller]
    pub fn ready(&self) -> Promise<io::Result<()>> {
        let (promise, resolver) = unreferenced_promise();
        match self.state() {
            Some(state) => state.waiting_until_ready.borrow_mut().push(resolver),
            None => resolver.resolve(Err(io::Error::other("the watcher is closed"))),
        }
        self.0.run_again();
        promise.describe_errors()
    }

    /// Stops watching. No listener is called from now on.
    pub fn close(&self) {
        self.0.close();
    }

    /// Whether it has been closed, or has failed.
    pub fn is_closed(&self) -> bool {
        self.state().is_none_or(|state| state.outcome().is_err())
    }

    /// Lets the loop end while it is watching.
    pub fn unref(&self) -> Self {
        Self(self.0.unref())
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        Self(self.0.set_referenced(!self.is_closed()))
    }

    fn state(&self) -> Option<Rc<State>> {
        (has_loop() && !self.0.is_closed()).then(|| self.0.get())?
    }

    #[track_caller]
    fn in_scope<T, F: FnMut(&T)>(
        &self,
        name: &'static str,
        state: &State,
        mut listener: F,
    ) -> impl FnMut(&T) + use<T, F> {
        let (scope, watcher, has_panicked) = (Scope::capture(), self.0, state.has_panicked.clone());
        move |event| {
            if !watcher.is_closed() && !scope.call(name, || listener(event)) {
                has_panicked.set(true);
            }
        }
    }
}

impl State {
    /// Gives each kind of work a slice of time, so that a flood of one cannot starve the others.
    /// Returns whether some is left.
    fn work(&self, watcher: Watcher) -> io::Result<bool> {
        let for_a_slice = |step: &dyn Fn() -> io::Result<bool>| {
            let mut slice = TimeSlice::new();
            while !watcher.is_closed() && step()? {
                if slice.is_spent() {
                    return Ok(true);
                }
            }
            io::Result::Ok(false)
        };
        let has_events = self.is_wanted() && for_a_slice(&|| self.step(Tree::read_event))?;
        let has_scans = for_a_slice(&|| self.step(Tree::step_scan))?;
        let has_changes = for_a_slice(&|| self.step_changes())?;
        while let Some(error) = self.with_tree(|tree| tree.errors.pop_front()).flatten() {
            self.announce(Arc::new(error), false);
        }
        // A look may have asked for a scan, and an error's listener may have panicked.
        let has_scans = has_scans || self.step(Tree::step_scan)?;
        self.check_listeners()?;
        Ok(has_events || has_scans || has_changes)
    }

    fn step_changes(&self) -> io::Result<bool> {
        self.serve_readers();
        if !self.is_wanted() {
            return Ok(false);
        }
        let Some(change) = self.with_tree(|tree| tree.changes.pop_front()).flatten() else {
            return self.step(Tree::step_changes);
        };
        if let Some(unread) = &mut *self.unread.borrow_mut() {
            if unread.len() >= MAX_UNREAD_CHANGES {
                unread.pop_front();
                self.has_dropped_unread.set(true);
            }
            unread.push_back(change.clone());
        }
        self.changes.emit(change);
        self.check_listeners().map(|()| true)
    }

    fn is_wanted(&self) -> bool {
        self.changes.listener_count() > 0 || !self.readers.borrow().is_empty()
    }

    fn check_listeners(&self) -> io::Result<()> {
        match self.has_panicked.take() {
            true => Err(cannot("watch", &self.path, io::Error::other("a listener panicked"))),
            false => Ok(()),
        }
    }

    fn serve_readers(&self) {
        while !self.readers.borrow().is_empty() {
            let answer = if self.has_dropped_unread.take() {
                let reason = "`next_change` fell too far behind `on_change`, and has lost changes";
                Err(cannot("watch", &self.path, io::Error::other(reason)))
            } else {
                match self.unread.borrow_mut().as_mut().and_then(VecDeque::pop_front) {
                    None if self.tree.borrow().is_some() => return,
                    None => self.outcome().map(|()| None),
                    change => Ok(change),
                }
            };
            let reader = self.readers.borrow_mut().pop_front().expect("there is one");
            reader.given.set(answer.as_ref().ok().cloned().flatten());
            reader.resolver.resolve(answer);
        }
    }

    fn serve_those_waiting_until_ready(&self) {
        self.is_ready.set(self.with_tree(|tree| tree.is_ready()).unwrap_or(self.is_ready.get()));
        if self.is_ready.get() || self.tree.borrow().is_none() {
            for resolver in self.waiting_until_ready.take() {
                let closed = || io::Error::other("the watcher was closed before it was ready");
                let readiness = if self.is_ready.get() { Ok(()) } else { Err(closed()) };
                resolver.resolve(self.outcome().and(readiness));
            }
        }
    }

    /// Lets go of all but the error, which stays for whoever asks later.
    fn fail(&self, watcher: Watcher, error: io::Error) {
        let error = Arc::new(error);
        self.close_tree();
        self.failure.replace(Some(Arc::clone(&error)));
        watcher.unlist();
        let failed = loop_local::<FailedWatchers>();
        failed.0.borrow_mut().push_front(watcher);
        failed.0.borrow().get(MAX_FAILED_WATCHERS).map(Watcher::close);
        failed.0.borrow_mut().truncate(MAX_FAILED_WATCHERS);

        let is_awaited =
            !self.readers.borrow().is_empty() || !self.waiting_until_ready.borrow().is_empty();
        self.announce(error, is_awaited);
    }

    fn close_tree(&self) {
        if let Some(tree) = self.tree.take() {
            tree.close();
        }
    }

    fn announce(&self, error: Arc<io::Error>, is_awaited: bool) {
        if self.errors.listener_count() == 0 && !is_awaited {
            let origin = Scope::capture().origin();
            report!("the file watcher made at {origin} has no error listener: {error}");
        }
        self.errors.emit(error);
    }

    fn outcome(&self) -> io::Result<()> {
        self.failure
            .borrow()
            .clone()
            .map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error)))
    }

    fn step(&self, step: fn(&mut Tree) -> io::Result<bool>) -> io::Result<bool> {
        self.with_tree(step).unwrap_or(Ok(false))
    }

    fn with_tree<R>(&self, action: impl FnOnce(&mut Tree) -> R) -> Option<R> {
        self.tree.borrow_mut().as_mut().map(action)
    }
}

impl Watch for State {
    fn kind(&self) -> &'static str {
        "file watcher"
    }

    fn detail(&self) -> String {
        self.path.display().to_string()
    }

    fn on_ready(&self, watcher: Watcher, _: Readiness) {
        watcher.run_again();
    }

    fn on_run_again(&self, watcher: Watcher) {
        self.timer.take().inspect(Timer::cancel);
        match self.work(watcher) {
            Err(error) => self.fail(watcher, error),
            Ok(true) => watcher.run_again(),
            Ok(false) => {
                let due = self.with_tree(|tree| tree.next_time()).flatten();
                let delay =
                    due.filter(|_| self.is_wanted()).map(|due| due.saturating_sub(uptime()));
                self.timer
                    .set(delay.map(|delay| set_time_limit(delay, move || watcher.run_again())));
            }
        }
        if !watcher.is_closed() {
            self.serve_those_waiting_until_ready();
            self.serve_readers();
        }
    }

    fn on_close(&self, _: Watcher) {
        self.timer.take().inspect(Timer::cancel);
        self.close_tree();
        self.unread.take();
        self.serve_those_waiting_until_ready();
        self.serve_readers();
    }
}
