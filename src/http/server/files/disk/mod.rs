//! File system calls that can be told not to wait, and all that differs about them between systems.
//!
//! With [`Wait::No`], a call succeeds only if the kernel can answer from memory, and otherwise fails
//! with `WouldBlock`. Only Linux can promise that, so elsewhere every call goes to the pool.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod cached;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod waiting;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(super) use cached::{has_exact_change_times, is_local, open_if_free_of_links};
pub(super) use waiting::{change_stamp, descriptor_limit, is_out_of_descriptors};

use crate::spawn_blocking;

/// The kernel reads ahead by at least this much, so pages tend to be cached in runs no shorter.
const PROBE_STEP_BYTES: usize = 64 * 1024;

/// Whether a call may wait for the disk.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    No,
    Yes,
}

impl Wait {
    fn is_needed(self) -> io::Result<()> {
        if self == Self::Yes { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
    }
}

/// Runs `job` here, and again on the pool if it would have had to wait.
pub(super) async fn run<T: Send + 'static>(
    job: impl Fn(Wait) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    // What the kernel has in memory differs from run to run, and a simulation must not.
    let is_simulated = crate::extend::is_simulated();
    match if is_simulated { Err(ErrorKind::WouldBlock.into()) } else { job(Wait::No) } {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            spawn_blocking(move || job(Wait::Yes)).await?
        }
        done => done,
    }
}

/// Whether `error` says that a path leads to no file, as a loop of links does not.
pub(super) fn is_missing(error: &io::Error) -> bool {
    use ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory | InvalidFilename | InvalidInput)
        || waiting::leads_nowhere(error)
}

/// Opens `path` for reading, and follows its links.
pub(super) fn open(path: &Path, wait: Wait) -> io::Result<File> {
    if wait == Wait::Yes { waiting::open(path) } else { cached::open(path) }
}

/// Opens `name` in `root`, both of which have been resolved. It fails if `name` has a link after all.
pub(super) fn open_beneath(root: &Path, name: &Path, wait: Wait) -> io::Result<File> {
    match open_if_free_of_links(&root.join(name), wait)? {
        Some(file) => Ok(file),
        None => wait.is_needed().and_then(|()| waiting::open_name_by_name(root, name)),
    }
}

/// Where `path` leads, with no link left in it.
pub(super) fn resolve(path: &Path, wait: Wait) -> io::Result<PathBuf> {
    if !cached::knows_the_way(path) {
        wait.is_needed()?;
    }
    path.canonicalize()
}

/// Fills `buffer` from `offset` on. It is an error if the file ends first.
pub(super) fn read(file: &File, buffer: &mut [u8], offset: u64, wait: Wait) -> io::Result<()> {
    if wait == Wait::No {
        // A short read may be the file's end or the cache's, and the pool will find out which.
        let is_whole = cached::read(file, buffer, offset)? == buffer.len();
        return if is_whole { Ok(()) } else { wait.is_needed() };
    }
    waiting::read(file, buffer, offset).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => changed(),
        _ => error,
    })
}

/// Makes sure that `range` is in the page cache, since `sendfile` cannot be told not to wait.
/// Without waiting, all that can be done is to try a byte here and there.
pub(super) fn warm(file: &File, range: Range<u64>, wait: Wait) -> io::Result<()> {
    let mut offsets = range.clone().step_by(PROBE_STEP_BYTES);
    if wait == Wait::No {
        return offsets.chain([range.end - 1]).try_for_each(|at| read(file, &mut [0], at, wait));
    }
    let mut buffer = vec![0; PROBE_STEP_BYTES];
    offsets.try_for_each(|at| {
        let length = (range.end - at).min(PROBE_STEP_BYTES as u64) as usize;
        read(file, &mut buffer[..length], at, wait)
    })
}

pub(super) fn changed() -> io::Error {
    io::Error::other("the file was cut or rewritten while it was being sent")
}
