//! Files. No system lets a loop poll a disk, so each operation runs on the blocking pool.
//!
//! An operation runs to its end whether or not its promise is kept, and an error names the path.
//! Operations run side by side: to order two, start the second when the first has resolved, or
//! write to one stream.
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

#[cfg(feature = "net")]
mod streams;

use std::fs::{DirEntry, File, Metadata};
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};

#[cfg(feature = "net")]
pub use streams::{append_stream, read_stream, stream_from, write_stream};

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

/// Creates a file, or replaces its contents.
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

/// Creates a folder, and those above it that are missing.
#[track_caller]
pub fn create_dir_all(path: impl AsRef<Path>) -> Promise<io::Result<()>> {
    change("create", path.as_ref(), |path| std::fs::create_dir_all(path))
}

fn open_to_append(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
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

#[track_caller]
fn change(
    verb: impl std::fmt::Display + Send + 'static,
    path: &Path,
    operation: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
) -> Promise<io::Result<()>> {
    let under_way = loop_local::<Changes>().0.clone();
    on_pool(verb, path, move |path| {
        let _until_it_is_done = under_way;
        operation(path)
    })
}

#[track_caller]
fn on_pool<T: Send + 'static>(
    verb: impl std::fmt::Display + Send + 'static,
    path: &Path,
    operation: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Promise<io::Result<T>> {
    let path = path.to_owned();
    let job = move || {
        operation(&path)
            .map_err(|error| explain(format_args!("cannot {verb} {}", path.display()), error))
    };
    BlockingPool::shared().try_spawn(job)
}
