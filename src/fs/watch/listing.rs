//! The first listing of a tree, which watches each folder and notes the names in it.
//!
//! The watcher is ready when that is done, so all other work is left until afterwards. Filing the names
//! in the snapshot as they came doubled the time for 100,000 files, and looking at each takes longer still.

use std::ffi::OsString;
use std::fs::{Metadata, ReadDir};
use std::io;
use std::path::{Path, PathBuf};

use super::system::System;
use super::{WatchOptions, join};

#[derive(Default)]
pub(super) struct Listing {
    /// The folders that have been reached. Each comes after its parent.
    pub listed: Vec<Listed>,
    /// The folder that is being listed, or has just failed to be.
    pub current: PathBuf,
    entries: Option<ReadDir>,
    waiting: Vec<PathBuf>,
}

pub(super) struct Listed {
    pub path: PathBuf,
    pub metadata: Metadata,
    folders: Vec<OsString>,
    /// The files' names as the parts of one path, which saves an allocation for each.
    files: PathBuf,
}

impl Listed {
    /// Takes out a name, and says whether it is a folder's.
    pub fn pop(&mut self) -> Option<(OsString, bool)> {
        let Some(name) = self.files.file_name().map(OsString::from) else {
            return self.folders.pop().map(|name| (name, true));
        };
        self.files.pop();
        Some((name, false))
    }
}

impl Listing {
    pub fn is_done(&self) -> bool {
        self.entries.is_none() && self.waiting.is_empty()
    }

    pub fn begin(&mut self, path: PathBuf, root: &Path, system: &mut System) -> io::Result<()> {
        self.current.clone_from(&path);
        let (entries, metadata) = open_folder(root, &path, system)?;
        self.entries = Some(entries);
        self.listed.push(Listed { path, metadata, folders: Vec::new(), files: PathBuf::new() });
        Ok(())
    }

    pub fn step(
        &mut self,
        root: &Path,
        system: &mut System,
        options: &WatchOptions,
    ) -> io::Result<()> {
        let Some(entry) = self.entries.as_mut().and_then(Iterator::next) else {
            self.entries = None;
            return self.waiting.pop().map_or(Ok(()), |path| self.begin(path, root, system));
        };
        let (entry, folder) = (entry?, self.listed.last_mut().expect("it was pushed as it began"));
        let (name, is_folder) = (entry.file_name(), entry.file_type()?.is_dir());
        if options.ignores(&folder.path, &name) {
            return Ok(());
        } else if is_folder {
            self.waiting.push(folder.path.join(&name));
            folder.folders.push(name);
        } else {
            folder.files.push(name);
        }
        Ok(())
    }
}

/// A folder is watched before it is listed, so that whatever the listing misses raises an event.
pub(super) fn open_folder(
    root: &Path,
    path: &Path,
    system: &mut System,
) -> io::Result<(ReadDir, Metadata)> {
    system.add_folder(root, path)?;
    let on_disk = join(root, path);
    Ok((on_disk.read_dir()?, on_disk.symlink_metadata()?))
}
