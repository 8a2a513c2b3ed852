//! For building on the loop: protocols, drivers and libraries of your own.
//!
//! This crate's `net`, `http` and the rest use nothing of the loop but [`Watcher`], what is in here,
//! and the functions that any program uses. So whatever they do, another crate can do too.

use std::any::Any;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use crate::context::Context;
use crate::event_loop::observer::{Call, Detail, Event};
use crate::event_loop::scope::{RUNNING, caller, capture, on_behalf_of};
use crate::event_loop::state::State;
use crate::event_loop::timers;
use crate::on_drop::OnDrop;
use crate::table::Key;
pub use crate::task::promise::unreferenced_promise;
pub use crate::task::waker::UnreferencedWaker;
use crate::timer::Kind;
use crate::timer::clock::{START, nanos};
use crate::{Origin, Timer, Watch, Watcher};

/// Where a listener was registered, and the [context](crate::ContextKey) values of that moment.
/// Keep one with each listener, and call the listener through it.
#[derive(Clone)]
pub struct Scope {
    origin: Origin,
    context: Option<Context>,
}

impl Scope {
    /// The caller's location and the current values.
    #[inline]
    #[track_caller]
    pub fn capture() -> Self {
        Self { origin: caller(), context: Context::current() }
    }

    /// Where it was captured.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Runs `listener` as the loop runs a callback: a panic is contained, and afterwards the ticks
    /// and microtasks run. Returns false if it panicked, so that you can close what it listens to.
    ///
    /// A trace shows the call as `name`. Other code runs inside it, so hold no `RefCell` borrow.
    #[inline]
    pub fn call(&self, name: &'static str, listener: impl FnOnce()) -> bool {
        self.run(Call::Listener(name), listener)
    }

    /// Drops a listener, which runs user code too. Returns false if that panicked.
    pub fn drop_listener(self, listener: impl Sized) -> bool {
        let Self { origin, context } = self;
        Self { origin, context: None }.run(Call::Drop, move || drop((listener, context)))
    }

    /// Runs `work` so that all that it makes and registers belongs to this scope.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        on_behalf_of(self.origin, || Context::enter(self.context.clone(), work))
    }

    /// Makes `watcher` belong to this scope, as when a connection passes to its next user.
    pub fn adopt(&self, watcher: Watcher) {
        watcher.with_entry(|entry| {
            entry.origin = self.origin;
            std::mem::replace(&mut entry.context, self.context.clone())
        });
    }

    #[inline]
    fn run(&self, call: Call, callback: impl FnOnce()) -> bool {
        State::current().run(call, self.origin, || Context::enter(self.context.clone(), callback))
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scope").field("origin", &self.origin).finish_non_exhaustive()
    }
}

/// [`Scope::call`] with the current context values, for a caller that has work of its own to do
/// afterwards. If that work is slow, the warning names the caller and not `origin`.
pub fn callback_scope(origin: Origin, callback: impl FnOnce()) -> bool {
    let finished = Scope { origin, context: Context::current() }.call("listener", callback);
    RUNNING.get().inspect(|outer| State::current().observer.on_event(Event::Resumed(outer)));
    finished
}

impl Watcher {
    /// Whether it has been closed, even if its close phase is yet to come.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.with_entry(|entry| entry.is_closing()).unwrap_or(true)
    }
}

/// Without the generation, so that a map with a fixed hasher keeps handles in the same order
/// whatever the thread has done before, as a simulation that is run twice needs.
impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u32(self.index);
    }
}

/// Whether this thread has a loop. A handle's methods and drops should do nothing without one.
pub fn has_loop() -> bool {
    State::try_current().is_some()
}

/// This loop's one `T`, which is made on first use and dropped with the loop. Unlike a
/// `thread_local!`, it is not shared with an earlier or later loop of the same thread.
#[track_caller]
pub fn loop_local<T: Any + Default>() -> Rc<T> {
    let state = State::current();
    let existing = state.work.locals.borrow().iter().find_map(|it| Rc::clone(it).downcast().ok());
    existing.unwrap_or_else(|| {
        let value = Rc::new(T::default());
        state.work.locals.borrow_mut().push(Rc::clone(&value) as Rc<dyn Any>);
        value
    })
}

/// A timeout that is a part of some other handle: it is unref'd, and not in the list of handles.
#[track_caller]
pub fn set_time_limit(delay: Duration, callback: impl FnOnce() + 'static) -> Timer {
    timers::add(Kind::TimeLimit, nanos(delay), capture(callback)).unref()
}

/// The time on the loop's clock since the loop was made, or zero without a loop.
#[inline]
pub fn uptime() -> Duration {
    Duration::from_nanos(State::try_current().map_or(0, |state| state.clock.read() - START))
}

/// [`uptime`] as of the last poll or later. It saves a look at the system's clock.
#[inline]
pub fn recent_uptime() -> Duration {
    Duration::from_nanos(State::try_current().map_or(0, |state| state.clock.latest.get() - START))
}

/// The wall clock. Unlike [`SystemTime::now`], it follows a virtual clock.
pub fn date() -> SystemTime {
    State::try_current().map_or_else(SystemTime::now, |state| state.clock.date())
}

/// Whether this code is running on a simulated host. What cannot be simulated should fail then.
#[inline]
pub fn is_simulated() -> bool {
    cfg_select! {
        feature = "sim" => crate::sim::current::is_running(),
        _ => false,
    }
}

/// A number that a peer cannot predict, for jitter, masks and the like, but not for secrets. On a
/// simulated host it follows from the seed.
pub fn random() -> u64 {
    #[cfg(feature = "sim")]
    if let Some(number) = crate::sim::current::random() {
        return number;
    }
    // Each `RandomState` has new secret keys, which stem from the system's generator.
    RandomState::new().hash_one(())
}

/// How many turns have begun. Two callbacks that see the same number have had no poll between
/// them, or one at most.
pub fn turns() -> u64 {
    State::try_current().map_or(0, |state| state.turns.get())
}

impl Watcher {
    /// [`new`](Self::new) for an object that wants to hold its own handle.
    #[track_caller]
    pub fn new_with<T: Watch>(make: impl FnOnce(Self) -> Rc<T>) -> Self {
        struct Placeholder;

        impl Watch for Placeholder {}

        let watcher = Self::new(Rc::new(Placeholder));
        let if_make_panics = OnDrop(|| watcher.close());
        let object = make(watcher);
        std::mem::forget(if_make_panics);
        watcher.with_entry(|entry| entry.object = object);
        State::current().report(Detail::WatcherOpened(watcher.0)); // Only now is its kind known.
        watcher
    }

    /// [`unref`](Self::unref) for a part of something else, which the list of handles leaves out.
    pub fn unlist(&self) -> Self {
        self.with_entry(|entry| entry.listed = false);
        self.unref()
    }
}

/// Keeps the loop alive until it is dropped.
#[derive(Debug)]
pub struct KeepAlive(Watcher);

impl KeepAlive {
    /// `kind` is what the list of handles calls it.
    #[track_caller]
    pub fn new(kind: &'static str) -> Self {
        struct Reason(&'static str);

        impl Watch for Reason {
            fn kind(&self) -> &'static str {
                self.0
            }
        }

        Self(Watcher::new(Rc::new(Reason(kind))))
    }
}

impl Drop for KeepAlive {
    fn drop(&mut self) {
        self.0.remove();
    }
}
