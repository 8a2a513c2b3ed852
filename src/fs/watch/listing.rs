//! The first listing of a tree, which watches each folder and notes the names in it.
//!
//! The watcher is ready when that is done, so all other work is left until afterwards. Filing the names
//! in the snapshot as they came doubled the time for 100,000 files, and looking at each takes longer still.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::names::Names;
use super::system::System;
use super::{WatchOptions, join};

#[derive(Default)]
pub(super) struct Listing {
    /// The folders that have been reached. Each comes after its parent.
    pub listed: Vec<Listed>,
    /// The folder that is being listed, or has just failed to be.
    pub current: PathBuf,
    entries: Option<Names>,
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
        // A folder is watched first, so that whatever its listing misses raises an event.
        system.add_folder(root, &path)?;
        let (entries, metadata) = Names::open(&join(root, &path))?;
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
        let (Some(entries), Some(folder)) = (&mut self.entries, self.listed.last_mut()) else {
            return self.waiting.pop().map_or(Ok(()), |path| self.begin(path, root, system));
        };
        match entries.next() {
            Ok(Some((name, _))) if options.ignores(&folder.path, name) => {}
            Ok(Some((name, true))) => {
                self.waiting.push(folder.path.join(name));
                folder.folders.push(name.to_owned());
            }
            Ok(Some((name, false))) => folder.files.push(name),
            // After an error, the scan that follows finds the rest.
            end => {
                let end = end.map(drop);
                self.entries = None;
                return end;
            }
        }
        Ok(())
    }
}
