//! One turn of the loop: libuv's phases, in libuv's order.
//!
//! Each phase runs only the batch that it started with. Work that a callback adds to its own
//! phase waits a turn, so no phase can starve the others.

use std::io;
use std::mem::take;
use std::time::Duration;

use super::state::{State, with_loop_or_panic};
use super::watcher::{Readiness, Watcher};
use super::{hooks, immediate, inbox, ticks, watcher};
use crate::inspect::probe::{self, Event};
use crate::timer;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Phase {
    /// Code outside any turn, such as the main script.
    Script,
    Timers,
    /// I/O work left over from the last turn.
    Pending,
    Prepare,
    /// The only place where the thread sleeps.
    Poll,
    Check,
    Close,
}

pub(super) fn turn(max_wait: Option<Duration>) -> io::Result<()> {
    with_loop_or_panic(|state| {
        state.turns += 1;
        probe::note(Event::TurnBegan(state.turns));
    });

    phase(Phase::Timers, timer::run_due);
    phase(Phase::Pending, watcher::run_pending);
    phase(Phase::Prepare, hooks::run_prepare);
    phase(Phase::Poll, || poll(max_wait))?;
    phase(Phase::Check, immediate::run_queued);
    phase(Phase::Check, hooks::run_check);
    phase(Phase::Close, watcher::run_closing);

    probe::note(Event::TurnEnded);
    Ok(())
}

/// Runs a phase and then its end-of-phase hooks, which is when sockets send what was written.
fn phase<R>(phase: Phase, run: impl FnOnce() -> R) -> R {
    probe::phase_began(phase);
    let result = run();
    watcher::run_end_of_phase();
    probe::note(Event::PhaseEnded);
    result
}

/// Code outside any turn counts as one callback in a phase of its own.
pub(super) fn script<R>(run: impl FnOnce() -> R) -> R {
    phase(Phase::Script, || {
        let result = run();
        ticks::drain();
        result
    })
}

/// Whether anything can still happen that the program is waiting for.
pub(super) fn is_alive(state: &State) -> bool {
    state.watchers.referenced > 0
        || state.timers.referenced > 0
        || state.mail.is_expected()
        || has_work_ready(state)
}

pub(super) fn has_work_ready(state: &State) -> bool {
    state.immediates.referenced > 0 || state.watchers.has_work_ready() || state.mail.has_backlog()
}

/// How long the poll may sleep. `None` is for as long as it takes.
fn sleep_time(state: &mut State, max_wait: Option<Duration>) -> Option<Duration> {
    if state.stop_requested || has_work_ready(state) || !is_alive(state) {
        return Some(Duration::ZERO);
    }
    [state.timers.time_until_next(), max_wait].into_iter().flatten().min()
}

fn poll(max_wait: Option<Duration>) -> io::Result<()> {
    probe::work_ended();
    let mut ready = with_loop_or_panic(|state| wait_for_events(state, max_wait))?;
    for (watcher, readiness) in ready.drain(..) {
        watcher::run_ready(watcher, readiness);
    }
    with_loop_or_panic(|state| state.ready = ready);
    inbox::run_jobs();
    Ok(())
}

fn wait_for_events(
    state: &mut State,
    max_wait: Option<Duration>,
) -> io::Result<Vec<(Watcher, Readiness)>> {
    let sleep = sleep_time(state, max_wait);
    let would_sleep = sleep != Some(Duration::ZERO);
    if would_sleep {
        state.timers.release_spare_memory();
        state.watchers.release_spare_memory();
        probe::note(Event::SleepBegan(sleep));
    }

    // A virtual clock only glances at the sockets, and if they are quiet it skips the sleep.
    let skip_sleep = would_sleep && state.timers.can_skip_ahead();
    let timeout = if skip_sleep { Some(Duration::ZERO) } else { sleep };
    match state.poll.borrow_mut().poll(&mut state.events, timeout) {
        // A signal cut the sleep short. The next turn works out what is left of it.
        Err(error) if error.kind() == io::ErrorKind::Interrupted => state.events.clear(),
        result => result?,
    }
    if skip_sleep && state.events.is_empty() {
        state.timers.skip_ahead(max_wait);
    }
    state.timers.clock.read();
    probe::poll_returned();

    let mut ready = take(&mut state.ready);
    for event in &state.events {
        match event.token() {
            inbox::TOKEN => state.mail.woken = true,
            token => ready.extend(state.watchers.find(token).zip(Some(Readiness::of(event)))),
        }
    }
    Ok(ready)
}
