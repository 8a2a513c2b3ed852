//! The events of systems other than Linux, from the notify crate.
//!
//! There one watch covers a whole tree, and its events come on a thread of notify's. They do not say
//! when a writer has finished, so the quiet time alone has to tell.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use notify::event::ModifyKind;
use notify::{Config, Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::hints::Hint;
use super::{has_gone, join};
use crate::lock::lock;
use crate::{TaskHandle, Watcher, spawn_cancellable};

/// Past this, events are dropped and a scan makes up for them, as with Linux's default.
const MAX_QUEUED_EVENTS: usize = 16_384;

pub(super) struct System {
    notify: RecommendedWatcher,
    inbox: Arc<Mutex<Inbox>>,
    _waking: CancelOnDrop,
    watched: Vec<PathBuf>,
    /// The watched path as far as its links could be followed, and its own name in its real folder.
    /// They differ if it is a link.
    root: PathBuf,
    name: PathBuf,
}

#[derive(Default)]
struct Inbox {
    events: VecDeque<Event>,
    has_lost_events: bool,
    waker: Option<Waker>,
}

impl System {
    pub fn new(watcher: Watcher) -> io::Result<Self> {
        let inbox = Arc::new(Mutex::new(Inbox::default()));
        let (for_thread, for_task) = (Arc::clone(&inbox), Arc::clone(&inbox));
        let receive = move |event: notify::Result<Event>| {
            let mut inbox = lock(&for_thread);
            match event {
                Ok(event) if event.kind.is_access() => return,
                Ok(event) if !event.need_rescan() && inbox.events.len() < MAX_QUEUED_EVENTS => {
                    inbox.events.push_back(event);
                }
                _ => inbox.has_lost_events = true,
            }
            inbox.waker.as_ref().inspect(|waker| waker.wake_by_ref());
        };
        let config = Config::default().with_follow_symlinks(false);
        let notify = RecommendedWatcher::new(receive, config).map_err(into_io_error)?;
        // A watcher cannot leave its thread, but a task's waker can.
        let (_, waking) = spawn_cancellable(std::future::poll_fn(move |context| {
            lock(&for_task).waker = Some(context.waker().clone());
            watcher.run_again();
            Poll::<()>::Pending
        }));
        waking.unref();
        let (watched, root, name) = Default::default();
        Ok(Self { notify, inbox, _waking: CancelOnDrop(waking), watched, root, name })
    }

    /// Returns what is slow to drop.
    pub fn close(self) -> impl Send + 'static {
        self.notify
    }

    /// Watches the absolute `path` and the nearest folder above it, and returns it without links.
    pub fn follow(&mut self, path: &Path) -> io::Result<PathBuf> {
        let real = path.canonicalize();
        self.name = match path.parent().zip(path.file_name()) {
            Some((parent, name)) => resolve_what_exists(parent).join(name),
            None => resolve_what_exists(path),
        };
        self.root = resolve_what_exists(path);
        let above =
            |path: &Path| path.ancestors().skip(1).find(|it| it.is_dir()).map(Path::to_owned);
        let mut wanted: Vec<_> =
            [&self.name, &self.root].into_iter().flat_map(|it| above(it)).collect();
        wanted.dedup();
        wanted.extend(self.root.is_dir().then(|| self.root.clone()));

        // Each may be another folder by the same name. The look that follows covers the gap.
        for folder in self.watched.drain(..) {
            let _ = self.notify.unwatch(&folder); // It may have gone with its folder.
        }
        for folder in wanted {
            let is_root = folder == self.root;
            let mode = if is_root { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
            match self.notify.watch(&folder, mode).map_err(into_io_error) {
                Ok(()) => self.watched.push(folder),
                Err(error) if !is_root && self.root.is_dir() && !has_gone(&error) => {}
                Err(error) => return Err(error),
            }
        }
        real
    }

    /// The root's watch covers it.
    pub fn add_folder(&mut self, _root: &Path, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn remove_folder(&mut self, _path: &Path) {}

    /// Passes on the hints of one event. Returns false if there was none.
    pub fn read_event(&mut self, mut hint: impl FnMut(&Path, Hint)) -> io::Result<bool> {
        let mut inbox = lock(&self.inbox);
        let (has_lost_events, event) =
            (std::mem::take(&mut inbox.has_lost_events), inbox.events.pop_front());
        drop(inbox);
        if has_lost_events {
            hint(Path::new(""), Hint::Suspect);
        }
        let Some(Event { kind, paths, .. }) = event else { return Ok(false) };
        let is_edit = matches!(kind, EventKind::Modify(how) if !matches!(how, ModifyKind::Name(_)));
        // Windows calls a folder modified whenever something in it is, which is no reason to scan it.
        for path in paths.iter().filter(|path| !(is_edit && path.is_dir())) {
            if let Ok(inside) = path.strip_prefix(&self.root) {
                // FSEvents also tells of what happened just before the watch, so a look must confirm it.
                hint(inside, Hint::Closed);
            } else if self.name.starts_with(path) || self.root.starts_with(path) {
                hint(Path::new(""), Hint::Suspect);
            }
        }
        Ok(true)
    }
}

struct CancelOnDrop(TaskHandle);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Follows the links in as much of `path` as exists.
fn resolve_what_exists(path: &Path) -> PathBuf {
    let resolve =
        |above: &Path| Some(join(&above.canonicalize().ok()?, path.strip_prefix(above).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

fn into_io_error(error: notify::Error) -> io::Error {
    match error.kind {
        notify::ErrorKind::Io(error) => error,
        notify::ErrorKind::PathNotFound => io::ErrorKind::NotFound.into(),
        notify::ErrorKind::MaxFilesWatch => io::Error::new(io::ErrorKind::StorageFull, error),
        _ => io::Error::other(error),
    }
}
