//! The paths that deserve a look, and when. It does no I/O, and takes the time as an argument.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

/// A path that is never left alone is due after this many of its quiet times.
const MAX_QUIET_TIMES: u32 = 10;

/// How long it is until a folder that could not be opened is tried again.
const RETRY_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only inotify tells of writers"))]
pub(super) enum Hint {
    /// The name has come, gone or passed to another file.
    Replaced,
    /// A file has been written, and its writer may have more.
    Writing,
    /// A writer has closed the file, perhaps without having written.
    Closed,
    /// A file has changed in some other way.
    Touched,
    /// It may differ from the snapshot.
    Suspect,
    /// The same, and it cannot wait. A new folder's events are lost until it is watched.
    Urgent,
    /// The look at it has failed, for a reason that may pass.
    Retry,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Delays {
    pub quiet: Duration,
    pub quiet_while_open: Duration,
}

impl Default for Delays {
    fn default() -> Self {
        Self { quiet: Duration::from_millis(50), quiet_while_open: Duration::from_secs(2) }
    }
}

/// Trees are used here and in the snapshot because a large hash table stalls the loop as it grows.
pub(super) struct Hints {
    delays: Delays,
    by_path: BTreeMap<Rc<Path>, Pending>,
    by_time: BTreeSet<(Duration, Rc<Path>)>,
}

#[derive(Clone, Copy, Default)]
struct Pending {
    since: Duration,
    due: Duration,
    open_since: Option<Duration>,
    is_certain: bool,
}

/// A path that is due for a look.
#[derive(Debug, PartialEq)]
pub(super) struct Due {
    pub path: PathBuf,
    /// A file here has changed even if it looks the same, as it can within one tick of the clock.
    pub is_certain: bool,
}

impl Hints {
    pub fn new(delays: Delays) -> Self {
        Self { delays, by_path: BTreeMap::new(), by_time: BTreeSet::new() }
    }

    pub fn add(&mut self, path: &Path, hint: Hint, now: Duration) {
        let (path, earlier) = (Rc::<Path>::from(path), self.by_path.get(path).copied());
        if let Some(earlier) = earlier {
            if matches!(hint, Hint::Suspect | Hint::Retry) {
                return;
            }
            self.by_time.remove(&(earlier.due, Rc::clone(&path)));
        }
        let mut pending = earlier.unwrap_or(Pending { since: now, ..Pending::default() });
        let open_for = pending.open_since.map(|since| now.saturating_sub(since));
        pending.open_since = match hint {
            Hint::Writing => pending.open_since.or(Some(now)),
            Hint::Touched => pending.open_since,
            _ => None,
        };
        pending.is_certain |= matches!(hint, Hint::Replaced | Hint::Writing | Hint::Touched);
        let quiet = match hint {
            Hint::Urgent => Duration::ZERO,
            Hint::Retry => RETRY_TIME,
            _ if pending.open_since.is_some() => self.delays.quiet_while_open,
            _ => self.delays.quiet,
        };
        // Without this, a long write would leave no quiet time for the steps that follow its close.
        if hint == Hint::Closed && open_for > Some(quiet) {
            pending.since = now;
        }
        let latest = pending.since.saturating_add(quiet.saturating_mul(MAX_QUIET_TIMES));
        pending.due = now.saturating_add(quiet).min(latest);
        self.by_time.insert((pending.due, Rc::clone(&path)));
        self.by_path.insert(path, pending);
    }

    pub fn next_time(&self) -> Option<Duration> {
        self.by_time.first().map(|(due, _)| *due)
    }

    pub fn take_due(&mut self, now: Duration) -> Option<Due> {
        self.next_time().filter(|due| *due <= now)?;
        let (_, path) = self.by_time.pop_first()?;
        let is_certain = self.by_path.remove(&path)?.is_certain;
        Some(Due { path: path.to_path_buf(), is_certain })
    }
}

#[cfg(test)]
mod tests {
    use super::Hint::*;
    use super::*;

    /// The times, in milliseconds, at which one path with these hints is due.
    fn due_times(script: impl IntoIterator<Item = (u64, Hint)>) -> Vec<u64> {
        let (mut hints, mut script) =
            (Hints::new(Delays::default()), script.into_iter().peekable());
        let is_due = |time: &u64| {
            let now = Duration::from_millis(*time);
            while let Some((_, hint)) = script.next_if(|(at, _)| at == time) {
                hints.add(Path::new("file"), hint, now);
            }
            hints.take_due(now).is_some()
        };
        (0..30_000).filter(is_due).collect()
    }

    #[test]
    fn the_steps_of_a_save_are_due_once_however_long_the_write_takes() {
        assert_eq!(due_times([(0, Replaced), (40, Writing), (41, Closed), (60, Touched)]), [110]);
        let slow = [(0, Writing), (10, Touched), (1500, Writing), (3000, Closed), (3010, Touched)];
        assert_eq!(due_times(slow), [3060]);
    }

    #[test]
    fn a_path_that_is_never_left_alone_is_still_due() {
        let appends = (0..120).flat_map(|n| [(n * 10, Writing), (n * 10 + 1, Closed)]);
        assert_eq!(due_times(appends), [501, 1011, 1241]);
        assert_eq!(due_times((0..25).map(|n| (n * 1000 + 1, Writing))), [20_001, 26_001]);
    }

    #[test]
    fn a_scan_neither_hurries_nor_delays_a_path() {
        assert_eq!(due_times([(0, Writing), (10, Suspect)]), [2000]);
        assert_eq!(due_times([(0, Replaced), (40, Suspect)]), [50]);
    }
}
