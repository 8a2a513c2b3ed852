//! One turn of the loop: libuv's phases, in libuv's order.
//!
//! Each phase runs only the callbacks that were waiting when it began. What a callback adds to its
//! own phase waits for the next turn, so no phase can starve the others.

use std::io;
use std::time::{Duration, Instant};

use super::observer::{Detail, Event};
use super::state::State;
use super::watcher::{Request, run_ready, run_requested};
use super::{immediate, inbox, ticks, timers};
use crate::speed::spin;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Phase {
    /// Code outside any turn, such as the main script.
    Script,
    Timers,
    /// For *watchers*, such as sockets and tasks, that had work left over and asked to run again.
    Pending,
    Prepare,
    /// Waiting for I/O. This is the only place where the thread sleeps.
    Poll,
    Check,
    Close,
}

/// The caller gives the poll phase, which is [`poll`] with a limit on the wait, and gets its result.
pub(crate) fn turn<R>(state: &State, poll: impl FnOnce(&State) -> R) -> R {
    state.turns.update(|turns| turns + 1);
    state.report(Detail::TurnBegan(state.turns.get()));

    phase(state, Phase::Timers, timers::run_due);
    phase(state, Phase::Pending, |state| run_requested(state, Request::RunAgain));
    phase(state, Phase::Prepare, |state| run_requested(state, Request::Prepare));
    let polled = phase(state, Phase::Poll, poll);
    phase(state, Phase::Check, immediate::run_queued);
    phase(state, Phase::Check, |state| run_requested(state, Request::Check)); // `on_check` hooks
    phase(state, Phase::Close, |state| run_requested(state, Request::Close));

    state.report(Detail::TurnEnded);
    polled
}

/// Runs a phase, and then the watchers that asked for its end. That is when sockets send what the
/// phase's callbacks wrote to them, in one system call for each socket.
pub(crate) fn phase<R>(state: &State, phase: Phase, run: impl FnOnce(&State) -> R) -> R {
    state.report(Detail::PhaseBegan(phase));
    let result = run(state);
    ticks::drain(state);
    run_requested(state, Request::EndOfPhase);
    state.report(Detail::PhaseEnded);
    result
}

/// Whether there is work to do, or a handle that is *referenced*: open, and not unref'd.
pub(crate) fn is_alive(state: &State) -> bool {
    state.work.watchers.borrow().keeping_alive > 0
        || state.work.timers.borrow().keeping_alive > 0
        || has_work_ready(state)
        || state.inbox.expects_jobs()
}

pub(crate) fn has_work_ready(state: &State) -> bool {
    immediate::any_referenced(state)
        || state.work.watchers.borrow().has_work_ready()
        || ticks::are_queued(state)
        || !state.work.jobs.borrow().is_empty()
        || state.inbox.has_jobs()
}

/// How long it is until the loop has something to do. `None` means that only an event can tell.
pub(crate) fn sleep_time(state: &State) -> Option<Duration> {
    if state.stop_requested.get() || has_work_ready(state) || !is_alive(state) {
        return Some(Duration::ZERO);
    }
    state.work.timers.borrow_mut().time_until_next(&state.clock)
}

/// Returns whether it was free to sleep, which it does for no longer than `max_wait`.
pub(crate) fn poll(state: &State, max_wait: Option<Duration>) -> io::Result<bool> {
    let began = Instant::now();
    state.observer.on_event(Event::PollBegan(began));
    state.clock.update(began);

    let until_work = sleep_time(state);
    let slept = until_work != Some(Duration::ZERO) && max_wait != Some(Duration::ZERO);
    if slept {
        sleep(state, until_work, max_wait)?;
    } else {
        wait_for_events(state, Some(Duration::ZERO))?;
    }

    let ended = Instant::now();
    state.observer.on_event(Event::PollEnded(ended, slept));
    state.clock.update(ended);

    run_ready(state, &state.events.borrow());
    inbox::run_jobs(state);
    Ok(slept)
}

fn sleep(state: &State, mut wait: Option<Duration>, max_wait: Option<Duration>) -> io::Result<()> {
    state.report(Detail::SleepBegan(wait.into_iter().chain(max_wait).min()));
    if state.clock.is_virtual() && wait.is_some() {
        // A virtual clock jumps over the sleep, as soon as nothing holds it and the sockets are quiet.
        wait = Some(state.clock.held_for());
        if wait == Some(Duration::ZERO) {
            if !is_anything_ready(state) {
                state.work.timers.borrow_mut().jump(&state.clock, max_wait);
            }
            return Ok(());
        }
    }
    // A reply from another thread is often only a microsecond away, which is less than a sleep costs.
    if spin::until(|| is_anything_ready(state)) {
        return Ok(());
    }
    state.inbox.wake_on_next_job()?;
    wait_for_events(state, wait.into_iter().chain(max_wait).min())
}

/// Looks without waiting. If polling fails here, it fails again in the next turn, which reports it.
fn is_anything_ready(state: &State) -> bool {
    wait_for_events(state, Some(Duration::ZERO)).is_ok()
        && (!state.events.borrow().is_empty() || state.inbox.has_jobs())
}

fn wait_for_events(state: &State, timeout: Option<Duration>) -> io::Result<()> {
    let mut events = state.events.borrow_mut();
    events.clear();
    match state.poll()?.poll(&mut events, timeout) {
        // A signal cut the sleep short. The next turn works out what is left of it.
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
        result => result,
    }
}
