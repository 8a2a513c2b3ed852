//! The simulation that this thread is running, and what the rest of the crate asks of it.
//!
//! Sockets and names come through the seam in `net`. These are the few other things that would make
//! two runs differ: threads, the real clock and random numbers.

use std::cell::{Cell, RefCell};
use std::io;

use super::world::{Event, MICROSECOND, MILLISECOND, Program, Shared, World};
use crate::event_loop::state::State;
use crate::on_drop::OnDrop;
use crate::thread::workers::Job;

thread_local! {
    static WORLD: RefCell<Option<Shared>> = const { RefCell::new(None) };
    /// Whether there is one. This is all that a real loop looks at, and it takes one instruction.
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Takes the thread's loop away and makes `world` its simulation, until the result is dropped.
pub(super) fn enter(world: Option<Shared>) -> impl Drop {
    let outer_loop = State::try_current();
    State::set_current(None);
    let outer = (IS_RUNNING.replace(world.is_some()), WORLD.replace(world));
    OnDrop(move || {
        IS_RUNNING.set(outer.0);
        WORLD.set(outer.1.clone());
        State::set_current(outer_loop.clone());
    })
}

#[inline]
pub(crate) fn is_running() -> bool {
    IS_RUNNING.get()
}

pub(super) fn world() -> Option<Shared> {
    is_running().then(|| WORLD.with_borrow(Clone::clone)).flatten()
}

#[inline]
fn with_world<R>(action: impl FnOnce(&mut World) -> R) -> Option<R> {
    is_running().then(|| world().map(|world| action(&mut world.borrow_mut()))).flatten()
}

/// The running host's next random number.
#[inline]
pub(crate) fn random() -> Option<u64> {
    with_world(|world| world.machines[world.current].program_random.next())
}

/// Callbacks take no simulated time, so it is the seed that says when a time slice is spent.
#[inline]
pub(crate) fn is_slice_spent() -> Option<bool> {
    with_world(|world| world.machines[world.current].random.one_in(4))
}

/// Takes a pool job of the running host, to run it on this thread at a moment that the seed picks.
pub(crate) fn run_later(job: Job, keeps_order: bool, may_wait_for_ever: bool) {
    if may_wait_for_ever {
        return job(Err(super::unsupported("a job that waits for the outside world")));
    }
    let Some(shared) = world() else { return };
    let mut world = shared.borrow_mut();
    let (host, now) = (world.current, world.now);
    let machine = &mut world.machines[host];
    if machine.program != Program::Running {
        let is_exiting = machine.program == Program::Exiting;
        drop(world);
        return if is_exiting { run_now(job) } else { drop(job) };
    }
    let drawn = now + machine.random.of_any_size(10 * MICROSECOND, 2 * MILLISECOND);
    let at = machine.jobs.last().filter(|_| keeps_order).map_or(drawn, |last| drawn.max(last.0));
    machine.jobs.insert(machine.jobs.partition_point(|other| other.0 <= at), (at, job));
    world.schedule(at - now, Event::Job(host));
}

/// As on a pool's thread, the job finds no loop.
pub(super) fn run_now(job: Job) {
    let _outside = enter(None);
    job(io::Result::Ok(()));
}
