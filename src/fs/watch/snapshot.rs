//! The tree as the listeners know it. Its paths are relative to the watched one, which is the empty path.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Default)]
pub(super) struct Snapshot {
    root: Option<Entry>,
    pub folders: BTreeMap<PathBuf, Folder>,
}

#[derive(Default)]
pub(super) struct Folder {
    pub entries: BTreeMap<OsString, Entry>,
    /// Which folder had this path at the first listing, as long as no other has been seen there.
    pub original: Option<u64>,
    /// The listeners have been told that it cannot be watched.
    pub has_failed: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub is_folder: bool,
    /// A file's [`fingerprint`]. The first listing takes none, since that is most of a scan's work.
    pub fingerprint: Option<u64>,
    /// The number of the latest scan that found it.
    pub seen_by: u32,
}

impl Entry {
    pub fn new(is_folder: bool, fingerprint: Option<u64>) -> Self {
        Self { is_folder, fingerprint, seen_by: 0 }
    }

    /// Without a fingerprint, the file's own time has to tell.
    pub fn differs_from(&self, found: &Metadata, started: SystemTime) -> bool {
        match self.fingerprint {
            Some(known) => known != fingerprint(found),
            None => has_changed_since(found, started),
        }
    }
}

impl Snapshot {
    /// Whether `path` is the root, or lies in a known folder.
    pub fn has_place_for(&self, path: &Path) -> bool {
        path.parent().is_none_or(|parent| self.folders.contains_key(parent))
    }

    pub fn get(&self, path: &Path) -> Option<Entry> {
        let Some(name) = path.file_name() else { return self.root };
        self.folders.get(path.parent()?)?.entries.get(name).copied()
    }

    /// Makes room for a folder's contents, unless there is some.
    pub fn add_folder(&mut self, path: &Path) -> &mut Folder {
        self.folders.entry(path.to_owned()).or_default()
    }

    /// A folder's contents stay in `folders` until they are removed from there.
    pub fn set(&mut self, path: &Path, entry: Option<Entry>) {
        if entry.is_some_and(|entry| entry.is_folder) {
            self.add_folder(path);
        }
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            return self.root = entry;
        };
        if let Some(parent) = self.folders.get_mut(parent) {
            match entry {
                Some(entry) => parent.entries.insert(name.to_owned(), entry),
                None => parent.entries.remove(name),
            };
        }
    }
}

/// A number that changes whenever the file does.
pub(super) fn fingerprint(metadata: &Metadata) -> u64 {
    hash((identity(metadata), metadata.len(), metadata.modified().ok(), changed_at(metadata)))
}

#[cfg(unix)]
pub(super) fn identity(metadata: &Metadata) -> u64 {
    use std::os::unix::fs::MetadataExt;
    hash((metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
pub(super) fn identity(metadata: &Metadata) -> u64 {
    hash(metadata.created().ok())
}

/// A time in the future comes from a file server's clock, and says nothing.
pub(super) fn has_changed_since(metadata: &Metadata, time: SystemTime) -> bool {
    changed_at(metadata).is_some_and(|changed| changed > time && changed <= SystemTime::now())
}

/// Unlike the modification time, this cannot be set back by a program.
#[cfg(unix)]
fn changed_at(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let (seconds, nanos) = (metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH.checked_add(std::time::Duration::new(seconds, nanos))
}

#[cfg(not(unix))]
fn changed_at(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok()
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
