//! Linux's events, from inotify.
//!
//! A watch belongs to a folder and not to its path, and covers only the names directly in it. So each
//! folder of the tree has one. So has each folder on the way to the root, for the one name that leads
//! on: that is how a watcher notices that its file, a folder above it or a link has been replaced.
//!
//! Events wait in the kernel until they are asked for. If too many do, it says that it has lost some.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use mio::unix::SourceFd;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::hints::Hint;
use super::join;
use crate::Watcher;
use crate::error::explain;
use crate::fs::MAX_LINKS;

const NAMES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
const EVERYTHING: WatchFlags = NAMES
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::MOVE_SELF);

/// The kernel's number for a watch. Watching a folder again gives the same one.
type WatchId = i32;

pub(super) struct System {
    descriptor: OwnedFd,
    watcher: Watcher,
    events: VecDeque<(WatchId, ReadFlags, OsString)>,
    /// A folder has two paths if it is mounted twice, and for a moment after a rename.
    paths: BTreeMap<WatchId, Vec<PathBuf>>,
    ids: BTreeMap<OsString, WatchId>,
    /// The folders on the way to the root, each with the name in it that leads on.
    route: Vec<(WatchId, OsString)>,
    root: PathBuf,
}

impl System {
    pub fn new(watcher: Watcher) -> io::Result<Self> {
        let descriptor =
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).map_err(name_the_limit)?;
        watcher.register(&mut SourceFd(&descriptor.as_raw_fd()), mio::Interest::READABLE)?;
        let (events, paths, ids, route, root) = Default::default();
        Ok(Self { descriptor, watcher, events, paths, ids, route, root })
    }

    /// Returns what is slow to drop. The kernel ends the watches as the last descriptor closes.
    pub fn close(mut self) -> impl Send + 'static {
        (
            self.descriptor.try_clone(),
            std::mem::take(&mut self.paths),
            std::mem::take(&mut self.ids),
        )
    }

    /// Watches the way to the absolute `path` as far as it exists, and returns it without links.
    pub fn follow(&mut self, path: &Path) -> io::Result<PathBuf> {
        let old_route = std::mem::take(&mut self.route);
        let real = self.watch_route(path);
        old_route.into_iter().for_each(|(id, _)| self.release(id));
        real.inspect(|real| self.root.clone_from(real))
    }

    fn watch_route(&mut self, path: &Path) -> io::Result<PathBuf> {
        let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { return Ok(real) };
            let mut after = parts.as_path().to_owned();
            match part {
                Component::Normal(name) => match self.watch_step(&real, name)? {
                    Some(_) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
                    Some(target) => (after, links) = (target.join(after), links + 1),
                    None => real.push(name),
                },
                Component::ParentDir => _ = real.pop(),
                Component::RootDir => real = "/".into(),
                Component::CurDir | Component::Prefix(_) => {}
            }
            rest = after;
        }
    }

    /// Watches one name on the route. If it is a link, returns its target.
    fn watch_step(&mut self, folder: &Path, name: &OsStr) -> io::Result<Option<PathBuf>> {
        match self.add_watch(folder, NAMES) {
            Ok(id) => self.route.push((id, name.to_owned())),
            // A folder that we may only pass through, such as another user's home, is no obstacle.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(error) => return Err(error),
        }
        let path = folder.join(name);
        let kind = path.symlink_metadata()?.file_type();
        if !kind.is_dir() && !kind.is_symlink() {
            self.add_watch(folder, EVERYTHING)?;
        }
        kind.is_symlink().then(|| path.read_link()).transpose()
    }

    /// Watches whichever folder is at `path` in `root` now.
    pub fn add_folder(&mut self, root: &Path, path: &Path) -> io::Result<()> {
        let id = self.add_watch(&join(root, path), EVERYTHING)?;
        if self.ids.get(path.as_os_str()) != Some(&id) {
            self.remove_folder(path);
            self.ids.insert(path.into(), id);
            self.paths.entry(id).or_default().push(path.to_owned());
        }
        Ok(())
    }

    pub fn remove_folder(&mut self, path: &Path) {
        if let Some(id) = self.ids.remove(path.as_os_str()) {
            self.paths.entry(id).or_default().retain(|other| other != path);
            self.release(id);
        }
    }

    fn add_watch(&self, folder: &Path, events: WatchFlags) -> io::Result<WatchId> {
        let manner = WatchFlags::ONLYDIR
            | WatchFlags::DONT_FOLLOW
            | WatchFlags::EXCL_UNLINK
            | WatchFlags::MASK_ADD;
        inotify::add_watch(&self.descriptor, folder, events | manner).map_err(name_the_limit)
    }

    /// Ends a watch unless it is still of use.
    fn release(&mut self, id: WatchId) {
        let is_on_route = self.route.iter().any(|(step, _)| *step == id);
        if self.paths.get(&id).is_none_or(Vec::is_empty) {
            self.paths.remove(&id);
            if !is_on_route {
                let _ = inotify::remove_watch(&self.descriptor, id); // It may have gone with its folder.
            }
        }
    }

    /// Passes on the hints of one event. Returns false if there was none.
    pub fn read_event(&mut self, mut hint: impl FnMut(&Path, Hint)) -> io::Result<bool> {
        if self.events.is_empty() {
            self.read_batch()?;
        }
        let Some((id, flags, name)) = self.events.pop_front() else { return Ok(false) };
        let root = Path::new("");
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            hint(root, Hint::Suspect);
        }
        for folder in self.paths.get(&id).into_iter().flatten() {
            if name.is_empty() {
                hint(folder, Hint::Suspect); // The folder itself has been moved, changed or unmounted.
            } else if flags.contains(ReadFlags::ISDIR) && flags.intersects(ARRIVED) {
                hint(&folder.join(&name), Hint::Urgent);
            } else {
                let path = folder.join(&name);
                hint(&path, hint_for(flags, &self.root.join(&path)));
            }
        }
        for (_, next) in self.route.iter().filter(|(step, _)| *step == id) {
            if flags.contains(ReadFlags::IGNORED) {
                hint(root, Hint::Suspect);
            } else if *next == name {
                hint(root, hint_for(flags, &self.root));
            }
        }
        Ok(true)
    }

    fn read_batch(&mut self) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.descriptor, &mut buffer);
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Ok(()),
                Err(Errno::INTR) => continue,
                event => event?,
            };
            let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes());
            self.events.push_back((event.wd(), event.events(), name.to_owned()));
            if reader.is_buffer_empty() {
                return Ok(());
            }
        }
    }
}

impl Drop for System {
    fn drop(&mut self) {
        // This fails only if the loop has gone.
        let _ = self.watcher.deregister(&mut SourceFd(&self.descriptor.as_raw_fd()));
    }
}

const ARRIVED: ReadFlags = ReadFlags::CREATE.union(ReadFlags::MOVED_TO);

fn hint_for(flags: ReadFlags, path: &Path) -> Hint {
    // A new file is open, but a new link is not. One that has been written has more events to come.
    let is_empty_file = || path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
    if flags.contains(ReadFlags::ISDIR) {
        Hint::Suspect
    } else if flags.contains(ReadFlags::MODIFY)
        || (flags.contains(ReadFlags::CREATE) && is_empty_file())
    {
        Hint::Writing
    } else if flags.contains(ReadFlags::CLOSE_WRITE) {
        Hint::Closed
    } else if flags.contains(ReadFlags::ATTRIB) {
        Hint::Touched
    } else {
        Hint::Replaced
    }
}

/// The kernel's words for its limits are "No space left on device" and "Too many open files".
fn name_the_limit(errno: Errno) -> io::Error {
    let advice = match errno {
        Errno::NOSPC => {
            "the limit on watches is reached; ignore large folders, or raise the setting \
             fs.inotify.max_user_watches"
        }
        Errno::MFILE => {
            "the limit on watchers or on descriptors is reached; watch one folder in place of many \
             files, or raise the setting fs.inotify.max_user_instances"
        }
        _ => return errno.into(),
    };
    explain(advice, errno.into())
}
