//! Why is it still running? The list of all that a loop holds open.

use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::event_loop::scope::report_panics;
use crate::event_loop::state::with_loop_or_panic;
use crate::event_loop::{Step, inbox};
use crate::{EventLoop, Origin};

/// A printed list shows this many handles of one kind from one line, and counts the rest.
const SHOWN_PER_LINE: usize = 5;

/// Something that is open on the loop.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Handle {
    /// Such as `"timeout"`, `"server"` or `"socket"`.
    pub kind: &'static str,
    /// Its address or its deadline, in words. It may be empty.
    pub detail: String,
    /// The line that made it. For an accepted socket, that is the line that made its server.
    pub origin: Origin,
    /// Whether the loop waits for it.
    pub keeps_alive: bool,
}

/// A list of [`Handle`]s, which prints as a table.
#[derive(Clone, Debug)]
pub struct Handles(Vec<Handle>);

/// What is open on this thread's loop: first what keeps it alive, and then by line.
#[track_caller]
pub fn handles() -> Handles {
    let handle = |kind, detail, origin, keeps_alive| Handle { kind, detail, origin, keeps_alive };
    let (mut all, watchers) = with_loop_or_panic(|state| {
        let mut all = Vec::new();
        for timer in state.timers.list() {
            let detail = match (timer.period, timer.wait) {
                (Some(period), _) => format!("every {period:?}, next in {:.1?}", timer.wait),
                (None, Duration::ZERO) => "due now".into(),
                (None, wait) => format!("due in {wait:.1?}"),
            };
            all.push(handle(timer.kind, detail, timer.origin, timer.referenced));
        }
        for (origin, referenced) in state.immediates.list() {
            all.push(handle("immediate", String::new(), origin, referenced));
        }
        for origin in state.mail.inbox.senders() {
            all.push(handle("remote", String::new(), origin, true));
        }
        (all, state.watchers.list().collect::<Vec<_>>())
    });
    // Describing is the user's code, so it waits until the state has been released.
    for (object, origin, referenced) in watchers {
        all.push(handle(object.kind(), object.detail(), origin, referenced));
    }
    all.sort_by_key(|handle| (!handle.keeps_alive, handle.origin, handle.kind));
    Handles(all)
}

impl std::ops::Deref for Handles {
    type Target = [Handle];

    fn deref(&self) -> &[Handle] {
        &self.0
    }
}

impl fmt::Display for Handles {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group_of = |handle: &Handle| (handle.keeps_alive, handle.origin, handle.kind);
        let mut rows = Vec::new();
        for group in self.chunk_by(|one, other| group_of(one) == group_of(other)) {
            let (shown, rest) = group.split_at(group.len().min(SHOWN_PER_LINE));
            rows.extend(shown.iter().map(|handle| (handle, handle.detail.clone())));
            rows.extend(rest.first().map(|handle| (handle, format!("and {} more", rest.len()))));
        }
        let kinds = rows.iter().map(|(handle, _)| handle.kind.len()).max().unwrap_or(0);
        let details = rows.iter().map(|(_, detail)| detail.chars().count()).max().unwrap_or(0);

        let alive = self.iter().filter(|handle| handle.keeps_alive).count();
        write!(formatter, "open handles: {}; keeping the loop alive: {alive}", self.len())?;
        for (Handle { kind, origin, keeps_alive, .. }, detail) in rows {
            let mark = if *keeps_alive { "alive" } else { "unref" };
            write!(formatter, "\n  {mark}  {kind:kinds$}  {detail:details$}  {origin}")?;
        }
        Ok(())
    }
}

/// [`run`](crate::run) for tests: a forgotten server is an error that lists it, and not a hang.
///
/// ```
/// use std::time::Duration;
///
/// let outcome = tidewheel::inspect::run_within(Duration::from_millis(10), || {
///     tidewheel::set_interval(Duration::from_secs(1), |_| {});
///     Ok(())
/// });
/// assert!(outcome.unwrap_err().to_string().contains("every 1s"));
/// ```
#[track_caller]
pub fn run_within(limit: Duration, main: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let event_loop = EventLoop::new()?;
    event_loop.enter(main)?;
    let deadline = (Instant::now(), limit);
    // As in `run`, a job that was accepted at the last moment is not dropped.
    while event_loop.run_until(deadline)? == Step::Done && !inbox::current().close_if_empty() {}
    report_panics()
}

impl EventLoop {
    /// [`run`](Self::run) for no longer than `limit`, which is real time even on a virtual clock.
    ///
    /// # Errors
    ///
    /// As for `run`, or `TimedOut` with the list of open [`handles`].
    #[track_caller]
    pub fn run_within(&self, limit: Duration) -> io::Result<()> {
        self.run_until((Instant::now(), limit))?;
        report_panics()
    }

    #[track_caller]
    fn run_until(&self, (began, limit): (Instant, Duration)) -> io::Result<Step> {
        loop {
            // The wait also bounds a virtual clock's jump, which takes no time. With a timer to jump
            // to, the turn does not sleep.
            let jump = with_loop_or_panic(|state| {
                state
                    .timers
                    .time_until_next()
                    .filter(|jump| state.timers.clock.is_virtual() && !jump.is_zero())
            });
            let step = self.step(Some(jump.unwrap_or(limit.saturating_sub(began.elapsed()))))?;
            if step != Step::Alive {
                return Ok(step);
            } else if began.elapsed() >= limit {
                report_panics()?; // A panic is the likelier cause of what was left open.
                let message = format!("the loop has not finished in {limit:?}; {}", handles());
                return Err(io::Error::new(io::ErrorKind::TimedOut, Unfinished(message)));
            }
        }
    }
}

/// A message that keeps its lines under `unwrap`, which prints a plain one with `\n` spelled out.
struct Unfinished(String);

impl std::error::Error for Unfinished {}

impl fmt::Display for Unfinished {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl fmt::Debug for Unfinished {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{self}")
    }
}
