//! Files. No system lets a loop poll a disk, so each operation runs on the blocking pool.
//!
//! An operation runs to its end whether or not its promise is kept, and an error names the path.
//! Operations run side by side: to order two, start the second when the first has resolved, or
//! use one [`File`] or one stream.
//!
//! ```
//! use tidewheel::fs;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("notes.txt");
//! let text = tidewheel::EventLoop::new()?.block_on(async {
//!     fs::write(&path, "high ").await?;
//!     fs::append(&path, "tide").await?;
//!     fs::read_to_string(&path).await
//! })??;
//! assert_eq!(text, "high tide");
//! # std::io::Result::Ok(())
//! ```

mod copy;
mod file;
mod replace;
#[cfg(feature = "net")]
mod streams;
#[cfg(feature = "watch")]
mod watch;

use std::fmt::Display;
use std::fs::{DirEntry, Metadata, Permissions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};

pub use copy::{copy, copy_all};
pub use file::{Access, File, open};
pub use replace::replace;
#[cfg(feature = "net")]
pub use streams::{append_stream, read_stream, stream_from, write_stream};
#[cfg(feature = "watch")]
pub use watch::{Change, ChangeKind, FileWatcher, WatchOptions, watch};

use crate::error::explain;
use crate::extend::loop_local;
use crate::{BlockingPool, Promise};

/// Reads a whole file.
#[track_caller]
pub fn read(path: impl AsRef<Path>) -> Promise<io::Result<Vec<u8>>> {
    on_pool("read", path.as_ref(), |path| std::fs::read(path))
}

/// Reads a whole file of UTF-8 text.
#[track_caller]
pub fn read_to_string(path: impl AsRef<Path>) -> Promise<io::Result<String>> {
    on_pool("read", path.as_ref(), |path| std::fs::read_to_string(path))
}

/// Creates a file, or empties and fills it. A reader may see it half written: see [`replace`].
#[track_caller]
pub fn write(path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) -> Promise<io::Result<()>> {
    let contents = contents.into();
    change("write", path.as_ref(), |path| std::fs::write(path, contents))
}

/// Adds to the end of a file, which is created if need be.
#[track_caller]
pub fn append(path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) -> Promise<io::Result<()>> {
    let contents = contents.into();
    change("append to", path.as_ref(), move |path| open_to_append(path)?.write_all(&contents))
}

/// The size, kind and times of a file or folder, following links.
#[track_caller]
pub fn metadata(path: impl AsRef<Path>) -> Promise<io::Result<Metadata>> {
    on_pool("look at", path.as_ref(), |path| std::fs::metadata(path))
}

/// [`metadata`] that describes a link itself.
#[track_caller]
pub fn symlink_metadata(path: impl AsRef<Path>) -> Promise<io::Result<Metadata>> {
    on_pool("look at", path.as_ref(), |path| path.symlink_metadata())
}

/// The entries of a folder, sorted by name.
#[track_caller]
pub fn read_dir(path: impl AsRef<Path>) -> Promise<io::Result<Vec<DirEntry>>> {
    on_pool("list", path.as_ref(), |path| {
        let mut entries = std::fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(DirEntry::file_name);
        Ok(entries)
    })
}

/// Moves a file or folder. A file at `to` is replaced.
#[track_caller]
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Promise<io::Result<()>> {
    let from = from.as_ref().to_owned();
    change(format!("rename {} to", from.display()), to.as_ref(), |to| std::fs::rename(from, to))
}

/// Removes a file, a link or an empty folder.
#[track_caller]
pub fn remove(path: impl AsRef<Path>) -> Promise<io::Result<()>> {
    change("remove", path.as_ref(), |path| match path.symlink_metadata()?.is_dir() {
        true => std::fs::remove_dir(path),
        false => std::fs::remove_file(path),
    })
}

/// Removes a file, a link, or a folder with all that is in it. No link is followed, and a path
/// that is missing already is no error. The path must end in a name, so `/`, `.` and `..` are refused.
#[track_caller]
pub fn remove_all(path: impl AsRef<Path>) -> Promise<io::Result<()>> {
    change("remove", path.as_ref(), |path| {
        let name = path.file_name().ok_or_else(|| invalid("the path does not end in a name"))?;
        let path = path.with_file_name(name); // A slash at the end would follow a link.
        let removed = path.symlink_metadata().and_then(|metadata| match metadata.is_dir() {
            true => std::fs::remove_dir_all(&path),
            false => std::fs::remove_file(&path),
        });
        if_found(removed).map(drop)
    })
}

/// Creates a folder, and those above it that are missing.
#[track_caller]
pub fn create_dir_all(path: impl AsRef<Path>) -> Promise<io::Result<()>> {
    change("create", path.as_ref(), |path| std::fs::create_dir_all(path))
}

/// Makes `link` a symbolic link to `target`. A relative `target` counts from the link's folder.
#[track_caller]
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> Promise<io::Result<()>> {
    let target = target.as_ref().to_owned();
    let verb = format!("link {} as", target.display());
    change(verb, link.as_ref(), move |link| make_symlink(&target, link))
}

/// Gives the file `existing` the further name `link`.
#[track_caller]
pub fn hard_link(existing: impl AsRef<Path>, link: impl AsRef<Path>) -> Promise<io::Result<()>> {
    let existing = existing.as_ref().to_owned();
    let verb = format!("link {} as", existing.display());
    change(verb, link.as_ref(), |link| std::fs::hard_link(existing, link))
}

/// Where a symbolic link points.
#[track_caller]
pub fn read_link(path: impl AsRef<Path>) -> Promise<io::Result<PathBuf>> {
    on_pool("read the link", path.as_ref(), |path| path.read_link())
}

/// The absolute path of a file or folder, with every link followed.
#[track_caller]
pub fn canonicalize(path: impl AsRef<Path>) -> Promise<io::Result<PathBuf>> {
    on_pool("resolve", path.as_ref(), |path| path.canonicalize())
}

/// Changes who may use a file or folder, following links.
#[track_caller]
pub fn set_permissions(
    path: impl AsRef<Path>,
    permissions: Permissions,
) -> Promise<io::Result<()>> {
    change("set the permissions of", path.as_ref(), |path| {
        std::fs::set_permissions(path, permissions)
    })
}

/// The most links that are followed in one path, as in Linux.
const MAX_LINKS: usize = 40;

#[cfg(unix)]
fn make_symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(windows)]
fn make_symlink(target: &Path, link: &Path) -> io::Result<()> {
    match folder_of(link).join(target).is_dir() {
        true => std::os::windows::fs::symlink_dir(target, link),
        false => std::os::windows::fs::symlink_file(target, link),
    }
}

fn open_to_append(path: &Path) -> io::Result<std::fs::File> {
    std::fs::File::options().append(true).create(true).open(path)
}

/// Unlike `Path::parent`, this can be opened even if `path` is a bare name.
fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn invalid(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason)
}

fn cannot(verb: impl Display, path: &Path, error: io::Error) -> io::Error {
    explain(format_args!("cannot {verb} {}", path.display()), error)
}

/// Each change that is under way has a clone of the sender. Dropping this, as the loop ends, waits
/// for them all, so that a program which stops and exits leaves no file half written.
struct Changes(Option<Sender<()>>, Receiver<()>);

impl Default for Changes {
    fn default() -> Self {
        let (sender, receiver) = channel();
        Self(Some(sender), receiver)
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        self.0 = None;
        let _ = self.1.recv(); // Nothing is ever sent: it fails when the last sender has gone.
    }
}

/// The end of the loop waits until the returned value has been dropped.
fn begin_change() -> impl Send + 'static {
    loop_local::<Changes>().0.clone()
}

#[track_caller]
fn change<T: Send + 'static>(
    verb: impl Display + Send + 'static,
    path: &Path,
    operation: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Promise<io::Result<T>> {
    let under_way = begin_change();
    on_pool(verb, path, move |path| {
        let _until_it_is_done = under_way;
        operation(path)
    })
}

#[track_caller]
fn on_pool<T: Send + 'static>(
    verb: impl Display + Send + 'static,
    path: &Path,
    operation: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Promise<io::Result<T>> {
    let path = path.to_owned();
    BlockingPool::shared()
        .try_spawn(move || operation(&path).map_err(|error| cannot(verb, &path, error)))
}
