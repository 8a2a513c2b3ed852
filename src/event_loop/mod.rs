//! The loop itself: how it is driven.
//!
//! A thread has at most one loop, found through a thread-local, so no function takes a loop
//! argument. [`run`](crate::run) makes an [`EventLoop`], gives it the main script through `enter`,
//! and then calls [`turn::turn`] for as long as the loop is alive.

pub(crate) mod immediate;
pub(crate) mod inbox;
pub(crate) mod observer;
pub(crate) mod scope;
pub(crate) mod state;
pub(crate) mod ticks;
pub(crate) mod timers;
pub(crate) mod turn;
pub(crate) mod watcher;

use std::io;
use std::marker::PhantomData;
use std::rc::Rc;
use std::thread::panicking;

use crate::on_drop::OnDrop;
use observer::{Call, Detail, Event};
use state::State;
use turn::Phase;

/// Marks a handle as belonging to the thread that made it.
pub(crate) type NotSend = PhantomData<*const ()>;

/// Makes [`run`](crate::run) return at the end of this turn, even though handles are still open.
///
/// Queued writes get one last try, and changes to files through [`fs`](crate::fs)'s functions are
/// finished. Other pool jobs are not waited for. Without a loop this does nothing.
pub fn stop() {
    State::try_current().inspect(|state| state.stop_requested.set(true));
}

/// This thread's loop, for programs and tests that drive it themselves. Others call
/// [`run`](crate::run). Dropping it drops every callback, unrun, and closes every handle.
pub struct EventLoop {
    pub(crate) state: Rc<State>,
}

/// How a turn left the loop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Alive,
    Stopped,
    Done,
}

impl EventLoop {
    /// Runs `script` as a callback: its ticks and microtasks run, and its writes are sent,
    /// before this returns. A panic in `script` is the caller's own, and passes through.
    #[track_caller]
    pub fn enter<R>(&self, script: impl FnOnce() -> R) -> R {
        let (_running, origin) = (self.begin_running(), scope::caller());
        turn::phase(&self.state, Phase::Script, |state| {
            state.observer.on_call(Call::Script, origin);
            state.report(Detail::CallBegan(Call::Script, origin));
            let _even_after_a_panic = OnDrop(|| state.report(Detail::CallEnded(panicking())));
            scope::on_behalf_of(origin, script)
        })
    }

    /// Turns the loop until nothing keeps it alive, or until [`stop`]. It can be run again.
    ///
    /// # Errors
    ///
    /// If polling fails, or if callbacks have panicked since `run` last returned.
    #[track_caller]
    pub fn run(&self) -> io::Result<()> {
        self.turn_while(|| true)?;
        self.state.take_panics()
    }

    /// Turns the loop for as long as it is alive and `go_on` agrees.
    #[track_caller]
    pub(crate) fn turn_while(&self, go_on: impl Fn() -> bool) -> io::Result<Status> {
        let _running = self.begin_turning();
        // One look decides both whether to go on and what to return, since a job may come at any moment.
        loop {
            match self.take_status() {
                Status::Alive if go_on() => turn::turn(&self.state, |it| turn::poll(it, None))?,
                status => return Ok(status),
            };
        }
    }

    pub(crate) fn take_status(&self) -> Status {
        let status = match self.state.stop_requested.take() {
            true => Status::Stopped,
            false if turn::is_alive(&self.state) => Status::Alive,
            false => Status::Done,
        };
        self.state.is_done.set(status == Status::Done);
        status
    }

    /// The caller may have queued ticks or writes outside any callback, and those come first.
    #[track_caller]
    pub(crate) fn begin_turning(&self) -> impl Drop {
        let running = self.begin_running();
        turn::phase(&self.state, Phase::Script, |_| {});
        running
    }

    /// The loop counts as running until the result is dropped.
    #[track_caller]
    fn begin_running(&self) -> impl Drop {
        assert!(
            !self.state.is_running.replace(true),
            "the event loop is already running: instead of driving it from a callback, return, and continue in a later one"
        );
        self.state.is_done.set(false);
        self.state.observer.on_event(Event::Entered);
        OnDrop(|| {
            self.state.observer.on_event(Event::Left);
            self.state.is_running.set(false);
            // The caller may be an outer loop that now waits on our poll, so a job must make it ready.
            let _ = self.state.inbox.wake_on_next_job();
        })
    }
}
