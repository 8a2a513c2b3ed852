//! Watching a file or a tree.
//!
//! The system's events are too raw to pass on: one save is up to a dozen of them, and under load some
//! are lost. So an event is only a *hint* that a path deserves a look. When the hints for a path have
//! stopped, the path is compared with a *snapshot* of what the listeners know, and the difference is
//! the change. A new folder, a renamed one and lost events are all one case: a *scan* compares a
//! folder with the snapshot, and gives a hint for each difference.
//!
//! | File | Job |
//! |---|---|
//! | `inotify.rs`, `portable.rs` | The system's events, as hints |
//! | `hints.rs` | When a path is due for a look |
//! | `listing.rs`, `names.rs` | The first listing, after which the watcher is ready |
//! | `snapshot.rs` | What the listeners know |
//! | `tree.rs` | Looking and scanning, in steps small enough for the loop |
//! | `handle.rs` | Running those steps, and telling the listeners |

mod handle;
mod hints;
mod listing;
mod names;
#[cfg_attr(target_os = "linux", path = "inotify.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod system;

mod snapshot;
mod tree;

use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

pub use handle::FileWatcher;
use hints::Delays;

/// Watches a file, or a folder with all that is in it. It must exist now, but may later be removed,
/// replaced and made again. [`WatchOptions`] can leave parts out.
/// *(feature `watch`)*
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let settings = folder.path().join("settings.toml");
/// # std::fs::write(&settings, "")?;
/// tidewheel::run(|| {
///     let watcher = tidewheel::fs::watch(&settings)?;
///     watcher.on_change(move |change| {
///         println!("{:?}: {}", change.kind, change.path.display());
///         watcher.close();
///     });
///     tidewheel::fs::replace(&settings, "port = 8000");
///     Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
#[track_caller]
pub fn watch(path: impl AsRef<Path>) -> io::Result<FileWatcher> {
    WatchOptions::new().watch(path)
}

/// What has happened to one path.
/// *(feature `watch`)*
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Change {
    /// The watched path as it was given, followed by the way from there.
    pub path: PathBuf,
    /// How it differs from before.
    pub kind: ChangeKind,
    /// Whether it is, or was, a folder. A link to one is not.
    pub is_folder: bool,
}

/// How a path differs from before. A rename is a removal and a creation.
/// *(feature `watch`)*
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ChangeKind {
    /// It is new. A folder comes before what is in it.
    Created,
    /// A file has been written or replaced, or has new permissions or times. For a folder, see
    /// [`FileWatcher::ready`].
    Modified,
    /// It has gone. A folder comes after what was in it.
    Removed,
}

/// Settings for [`watch`].
/// *(feature `watch`)*
#[derive(Clone, Default)]
pub struct WatchOptions {
    ignored: Vec<PathBuf>,
    filters: Vec<Filter>,
    delays: Delays,
}

type Filter = Rc<dyn Fn(&Path) -> bool>;

impl WatchOptions {
    /// The settings that [`watch`] uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out a file or a subtree, which need not exist yet. A relative `path`, such as `target`,
    /// counts from the watched folder.
    pub fn ignore(mut self, path: impl AsRef<Path>) -> Self {
        self.ignored.push(path.as_ref().to_owned());
        self
    }

    /// Leaves out each file or subtree for whose path, relative to the watched folder, `filter`
    /// returns true. It is first asked inside [`watch`](Self::watch), and must not change its answers.
    pub fn ignore_if(mut self, filter: impl Fn(&Path) -> bool + 'static) -> Self {
        self.filters.push(Rc::new(filter));
        self
    }

    /// How long a path must be left alone before it is reported, so that the steps of a save are one
    /// change. The default is 50 ms. A path that is never left alone waits ten times as long.
    pub fn quiet_time(mut self, time: Duration) -> Self {
        self.delays.quiet = time;
        self
    }

    /// The [quiet time](Self::quiet_time) of a file that its writer has not closed yet, which only
    /// Linux tells. The default is 2 s. Shorten it to follow a log.
    pub fn quiet_time_while_open(mut self, time: Duration) -> Self {
        self.delays.quiet_while_open = time;
        self
    }

    /// [`watch`] with these settings.
    #[track_caller]
    pub fn watch(&self, path: impl AsRef<Path>) -> io::Result<FileWatcher> {
        crate::error::refuse_if_simulated("a file watcher")?;
        FileWatcher::start(path.as_ref(), self)
    }

    /// A copy whose ignored paths are spelled as the paths inside `root` will be.
    fn relative_to(&self, root: &Path) -> io::Result<Self> {
        let roots = [std::path::absolute(root)?, root.canonicalize()?];
        let respell = |path: &PathBuf| {
            let inside = roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path);
            let parts = || inside.components().filter(|part| *part != Component::CurDir);
            if parts().count() == 0 || !parts().all(|part| matches!(part, Component::Normal(_))) {
                let reason = format!("the ignored path {path:?} does not lie inside it");
                return Err(super::invalid(&reason));
            }
            Ok(parts().collect())
        };
        let ignored = self.ignored.iter().map(respell).collect::<io::Result<_>>()?;
        Ok(Self { ignored, ..self.clone() })
    }

    fn ignores(&self, folder: &Path, name: &std::ffi::OsStr) -> bool {
        let is_it =
            |path: &PathBuf| path.file_name() == Some(name) && path.parent() == Some(folder);
        self.ignored.iter().any(is_it) || self.filters.iter().any(|it| it(&folder.join(name)))
    }
}

impl fmt::Debug for WatchOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("WatchOptions");
        fields.field("ignored", &self.ignored).field("delays", &self.delays).finish_non_exhaustive()
    }
}

/// `Path::join`, but an empty `inner` adds no slash, which would make a file's path wrong.
fn join(root: &Path, inner: &Path) -> PathBuf {
    if inner.as_os_str().is_empty() { root.to_owned() } else { root.join(inner) }
}

/// Whether `error` only says that a path has gone, of which its folder's events will tell.
fn has_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
