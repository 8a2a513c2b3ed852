//! One turn of the loop: libuv's phases, in libuv's order.
//!
//! Each phase runs only the batch that it started with. Work that a callback adds to its own
//! phase waits a turn, so no phase can starve the others.

use std::io;
use std::mem::take;
use std::time::{Duration, Instant};

use super::state::{State, with_loop_or_panic};
use super::watcher::Readiness;
use super::{hooks, immediate, inbox, spin, ticks, watcher};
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
        state.wake_ups = 0;
        probe::note(|| Event::TurnBegan(state.turns));
    });

    phase(Phase::Timers, timer::run_due);
    phase(Phase::Pending, watcher::run_pending);
    phase(Phase::Prepare, hooks::run_prepare);
    phase(Phase::Poll, || poll(max_wait))?;
    phase(Phase::Check, immediate::run_queued);
    phase(Phase::Check, hooks::run_check);
    phase(Phase::Close, watcher::run_closing);

    probe::note(|| Event::TurnEnded);
    Ok(())
}

/// Runs a phase and then its end-of-phase hooks, which is when sockets send what was written.
fn phase<R>(phase: Phase, run: impl FnOnce() -> R) -> R {
    probe::phase_began(phase);
    let result = run();
    watcher::run_end_of_phase();
    probe::note(|| Event::PhaseEnded);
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
    state.immediates.has_referenced() || state.watchers.has_work_ready() || state.mail.has_jobs()
}

/// How long the poll may sleep. `None` is for as long as it takes.
fn sleep_time(state: &mut State, max_wait: Option<Duration>) -> Option<Duration> {
    if state.stop_requested || has_work_ready(state) || !is_alive(state) {
        return Some(Duration::ZERO);
    }
    [state.timers.time_until_next(), max_wait].into_iter().flatten().min()
}

fn poll(max_wait: Option<Duration>) -> io::Result<()> {
    let before = probe::work_ended();
    let mut ready = with_loop_or_panic(|state| {
        state.timers.clock.set(before);
        let sleep = sleep_time(state, max_wait);
        wait_for_events(state, sleep, max_wait)?;
        let after = Instant::now();
        state.timers.clock.set(after);
        probe::poll_returned(after, sleep != Some(Duration::ZERO));

        let mut ready = take(&mut state.ready);
        for event in &state.events {
            ready.extend(state.watchers.find(event.token()).zip(Some(Readiness::of(event))));
        }
        io::Result::Ok(ready)
    })?;
    for (watcher, readiness) in ready.drain(..) {
        watcher::run_ready(watcher, readiness);
    }
    with_loop_or_panic(|state| state.ready = ready);
    inbox::run_jobs();
    Ok(())
}

fn wait_for_events(
    state: &mut State,
    sleep: Option<Duration>,
    max_wait: Option<Duration>,
) -> io::Result<()> {
    if sleep == Some(Duration::ZERO) {
        return ask_the_kernel(state, sleep);
    }
    probe::note(|| Event::SleepBegan(sleep));
    state.release_spare_memory();

    if state.timers.can_skip_ahead() {
        // A virtual clock only glances at the sockets, and if they are quiet it skips the sleep.
        if !glance(state) {
            state.timers.skip_ahead(max_wait);
        }
        Ok(())
    } else if spin::until(|| glance(state)) {
        Ok(())
    } else {
        state.mail.ask_to_be_woken()?;
        ask_the_kernel(state, sleep)
    }
}

/// Whether there is an event or a job now. A lasting failure is left for the next real poll to report.
fn glance(state: &mut State) -> bool {
    let _ = ask_the_kernel(state, Some(Duration::ZERO));
    !state.events.is_empty() || state.mail.has_jobs()
}

fn ask_the_kernel(state: &mut State, timeout: Option<Duration>) -> io::Result<()> {
    state.events.clear();
    match state.poll.borrow_mut().poll(&mut state.events, timeout) {
        // A signal cut the sleep short. The next turn works out what is left of it.
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
        result => result,
    }
}
