//! A host's program: an ordinary loop, whose clock and whose poll phase are the simulation's.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;
use std::time::{Duration, Instant, SystemTime};

use super::world::{HostId, Shared};
use crate::error::panic_message;
use crate::event_loop::inbox::{self, Inbox};
use crate::event_loop::observer::{Call, Detail, Event, Observer};
use crate::event_loop::scope::on_behalf_of;
use crate::event_loop::state::State;
use crate::event_loop::watcher::Request;
use crate::event_loop::{Status, turn};
use crate::inspect::inspector::Inspector;
use crate::lock::lock;
use crate::timer::clock::{Clock, Nanos, START, nanos};
use crate::{EventLoop, OnPanic, Origin, Readiness, Watcher};

/// The date at which every simulation begins: the first of January 2030.
const FIRST_DATE: Duration = Duration::from_secs(1_893_456_000);

/// One run of a host's main script, and of its loop.
pub(super) struct Process {
    event_loop: EventLoop,
    started_at: Nanos,
    /// Its inbox has rung, and must be told to do so again.
    pub has_rung: bool,
    /// How many turns in a row have left it with more to do.
    pub busy_turns: u64,
}

/// What a process needs next.
pub(super) enum Next {
    Turn,
    /// With the time until its next timer.
    Sleep(Option<Nanos>),
    Exit,
}

/// The hosts whose inboxes have had a job: from the pool, or through a channel from another host.
#[derive(Default)]
pub(super) struct Bell {
    has_rung: AtomicBool,
    hosts: Mutex<Vec<(HostId, ThreadId)>>,
}

impl Bell {
    fn ring(&self, host: HostId) -> io::Result<()> {
        lock(&self.hosts).push((host, std::thread::current().id()));
        self.has_rung.store(true, Ordering::Release);
        Ok(())
    }

    /// Each host with the thread that rang for it.
    #[inline]
    pub fn take(&self) -> Option<Vec<(HostId, ThreadId)>> {
        self.has_rung.load(Ordering::Acquire).then(|| {
            self.has_rung.store(false, Ordering::Release);
            std::mem::take(&mut *lock(&self.hosts))
        })
    }
}

impl Process {
    /// All hosts count from one `epoch`, so that a test can compare their `Instant`s.
    pub fn new(world: &Shared, host: HostId, epoch: Instant, bell: &Arc<Bell>) -> Self {
        let (now, bell) = (world.borrow().now, Arc::clone(bell));
        let inspector = world.borrow().trace.inspector_for(host);
        let wants_details = inspector.wants_details();
        let state = State::new(
            None,
            Inbox::new(Box::new(move || bell.ring(host))),
            Clock::new(epoch + Duration::from_nanos(now), Some(SystemTime::UNIX_EPOCH)),
            Box::new(Witness { inspector, world: Rc::clone(world) }),
            OnPanic::Contain,
        );
        state.observer_wants_details.set(wants_details);
        let event_loop = EventLoop { state: Rc::new(state) };
        let process = Self { event_loop, started_at: now, has_rung: false, busy_turns: 0 };
        process.set_skew(world.borrow().machines[host].skew);
        process
    }

    pub fn set_skew(&self, skew: i64) {
        let since_1970 = (nanos(FIRST_DATE) + self.started_at).saturating_add_signed(skew);
        let date = SystemTime::UNIX_EPOCH + Duration::from_nanos(since_1970);
        self.event_loop.state.clock.virtual_start.set(Some(date));
    }

    /// Makes it the thread's loop, at the time `now`. The other methods need that.
    #[inline]
    pub fn resume(&self, now: Nanos) {
        let state = &self.event_loop.state;
        state.clock.latest.set(START + (now - self.started_at));
        State::set_current(Some(Rc::clone(state)));
    }

    pub fn enter<R>(&self, origin: Origin, script: impl FnOnce() -> R) -> R {
        on_behalf_of(origin, || self.event_loop.enter(script))
    }

    pub fn run_main(&self, origin: Origin, main: &dyn Fn() -> io::Result<()>) -> io::Result<()> {
        catch_unwind(AssertUnwindSafe(|| self.enter(origin, main))).unwrap_or_else(|panic| {
            Err(io::Error::other(format!("the main script panicked: {}", panic_message(panic))))
        })
    }

    /// Returns whether the poll found nothing to do, which is where a real loop would have slept.
    #[inline]
    pub fn turn(&self, world: &Shared, events: &mut Vec<(Watcher, Readiness)>) -> bool {
        let state = &*self.event_loop.state;
        state.is_running.set(true);
        let was_idle = turn::turn(state, |state| {
            world.borrow_mut().poll(events);
            let is_idle = events.is_empty() && !turn::has_work_ready(state);
            events.iter().for_each(|(it, _)| state.report(Detail::Queued(Call::Ready(it.0))));
            for (watcher, readiness) in events.drain(..) {
                watcher.call(state, Call::Ready(watcher.0), |it| it.on_ready(watcher, readiness));
            }
            inbox::run_jobs(state);
            is_idle
        });
        state.is_running.set(false);
        was_idle
    }

    #[inline]
    pub fn next(&mut self, was_idle: bool) -> Next {
        let state = &*self.event_loop.state;
        if std::mem::take(&mut self.has_rung) {
            let _ = state.inbox.wake_on_next_job(); // Ringing cannot fail.
        }
        if self.event_loop.take_status() != Status::Alive {
            return Next::Exit;
        }
        // A real loop goes on to its prepare phase before it sleeps, and hooks rely on that.
        let has_hooks = !state.work.watchers.borrow().queues[Request::Prepare as usize].is_empty();
        match turn::sleep_time(state).map(nanos) {
            wait if wait == Some(0) || (has_hooks && !was_idle) => Next::Turn,
            wait => Next::Sleep(wait),
        }
    }

    #[inline]
    pub fn take_panics(&self) -> io::Result<()> {
        self.event_loop.state.take_panics()
    }

    /// Drops every callback, unrun.
    pub fn end(self) -> io::Result<()> {
        self.event_loop.tear_down()
    }
}

/// A host's observer. It times nothing, since its time is not real.
pub(crate) struct Witness {
    pub inspector: Inspector,
    world: Shared,
}

impl Observer for Witness {
    fn on_call(&self, call: Call, origin: Origin) {
        self.inspector.count(call);
        let world = &mut *self.world.borrow_mut();
        world.journal.add_call(world.now, world.current, call, origin);
    }

    fn on_event(&self, _: Event) {}

    fn on_detail(&self, detail: &Detail) {
        self.inspector.on_detail(detail);
    }
}
