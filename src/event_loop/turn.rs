//! One turn of the loop: libuv's phases, in libuv's order.
//!
//! Each phase runs only the batch that it started with. Work that a callback adds to its own
//! phase waits a turn, so no phase can starve the others.

use std::io;
use std::mem::take;
use std::time::Duration;

use super::state::{State, with_loop_or_panic};
use super::watcher::Readiness;
use super::{hooks, immediate, inbox, ticks, watcher};
use crate::timer;

pub(super) fn turn(max_wait: Option<Duration>) -> io::Result<()> {
    with_loop_or_panic(|state| state.turns += 1);

    phase(timer::run_due); // timers
    phase(watcher::run_pending); // pending: I/O work left over from the last turn
    phase(hooks::run_prepare); // prepare
    phase(|| poll(max_wait))?; // poll: the only place where the thread sleeps
    phase(immediate::run_queued); // check
    phase(hooks::run_check);
    phase(watcher::run_closing); // close
    Ok(())
}

/// Runs a phase and then its end-of-phase hooks, which is when sockets send what was written.
fn phase<R>(run: impl FnOnce() -> R) -> R {
    let result = run();
    watcher::run_end_of_phase();
    result
}

/// Code outside any turn, such as the main script, counts as one callback in a phase of its own.
pub(super) fn finish_script() {
    phase(ticks::drain);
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
    let mut ready = with_loop_or_panic(|state| wait_for_events(state, max_wait))?;
    for (slot, readiness) in ready.drain(..) {
        watcher::run_ready(slot, readiness);
    }
    with_loop_or_panic(|state| state.ready = ready);
    inbox::run_jobs();
    Ok(())
}

fn wait_for_events(
    state: &mut State,
    max_wait: Option<Duration>,
) -> io::Result<Vec<(usize, Readiness)>> {
    let sleep = sleep_time(state, max_wait);
    let would_sleep = sleep != Some(Duration::ZERO);
    if would_sleep {
        state.timers.release_spare_memory();
        state.watchers.release_spare_memory();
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

    let mut ready = take(&mut state.ready);
    for event in &state.events {
        match event.token() {
            inbox::TOKEN => state.mail.woken = true,
            mio::Token(slot) => ready.push((slot, Readiness::of(event))),
        }
    }
    Ok(ready)
}
