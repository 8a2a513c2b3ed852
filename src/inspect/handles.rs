//! Why is it still running? The list of all that a loop holds open.

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::event_loop::Status;
use crate::event_loop::state::State;
use crate::lock::lock;
use crate::timer::clock::{Clock, Nanos, since_1970};
use crate::timer::{Entry, Kind};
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
    let (state, mut all) = (State::current(), Vec::new());
    state.clock.read();
    for (deadline, entry) in state.work.timers.borrow().wheel.iter() {
        let (kind, origin, wait) = describe_timer(entry, *deadline, &state.clock);
        let detail = match entry.kind {
            Kind::TimeLimit => continue,
            Kind::Fired => "fired, and can be re-armed".into(),
            Kind::Interval => {
                format!("every {:?}, next in {wait:.1?}", Duration::from_nanos(entry.time))
            }
            _ if wait.is_zero() => "due now".into(),
            _ => format!("due in {wait:.1?}"),
        };
        all.push(handle(kind, detail, origin, entry.keeps_alive()));
    }
    for (number, origin) in state.work.immediates.borrow().iter() {
        let referenced = !state.work.unreferenced_immediates.borrow().contains(&number);
        all.push(handle("immediate", String::new(), origin, referenced));
    }
    for (&origin, &count) in &lock(&state.inbox.shared).senders {
        all.extend((0..count).map(|_| handle("remote", String::new(), origin, true)));
    }
    // Describing a watcher is the user's code, so the table must not be borrowed meanwhile.
    let watchers: Vec<_> = (state.work.watchers.borrow().table.values())
        .filter(|entry| entry.listed && !entry.is_closing())
        .map(|entry| (entry.object.clone(), entry.origin, entry.referenced))
        .collect();
    for (object, origin, referenced) in watchers {
        all.push(handle(object.kind(), object.detail(), origin, referenced));
    }
    all.sort_by_key(|handle| (!handle.keeps_alive, handle.origin, handle.kind));
    Handles(all)
}

/// A word for its kind, where it was set, and how long it has left to wait.
pub(super) fn describe_timer(
    entry: &Entry,
    deadline: Nanos,
    clock: &Clock,
) -> (&'static str, Origin, Duration) {
    let left = deadline.saturating_sub(clock.latest.get());
    let (kind, wait) = match entry.kind {
        Kind::AtDate => ("timeout", entry.time.saturating_sub(since_1970(clock.date()))),
        Kind::Timeout | Kind::Rearmable | Kind::Fired | Kind::AtInstant => ("timeout", left),
        // While its callback runs, an interval has no deadline.
        Kind::Interval => ("interval", left.min(entry.time)),
        Kind::TimeLimit => ("time limit", left),
    };
    (kind, entry.callback.origin(), Duration::from_nanos(wait))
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
    while event_loop.run_until(deadline)? == Status::Done
        && !event_loop.state.inbox.close_if_empty()
    {}
    event_loop.state.take_panics()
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
        self.state.take_panics()
    }

    #[track_caller]
    fn run_until(&self, (began, limit): (Instant, Duration)) -> io::Result<Status> {
        // The loop's own timers may be virtual, so a thread ends its sleep at the limit.
        let (inbox, (_stop_on_drop, stopped)) = (self.state.inbox.clone(), mpsc::channel::<()>());
        std::thread::Builder::new().name("tidewheel-limit".into()).spawn(move || {
            let waited = stopped.recv_timeout(limit.saturating_sub(began.elapsed()));
            if waited == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = inbox.post(std::panic::Location::caller(), || {});
            }
        })?;
        let first_turn = self.state.turns.get();
        match self.turn_while(|| began.elapsed() < limit || self.state.turns.get() == first_turn)? {
            Status::Alive => {
                self.state.take_panics()?; // A panic is the likelier cause of what was left open.
                let message = format!("the loop has not finished in {limit:?}; {}", handles());
                Err(io::Error::new(io::ErrorKind::TimedOut, Unfinished(message)))
            }
            finished => Ok(finished),
        }
    }
}

/// A message that keeps its lines under `unwrap`, which prints a plain one with `\n` spelled out.
pub(crate) struct Unfinished(pub String);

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
