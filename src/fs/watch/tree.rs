//! Keeping the snapshot equal to the disk, in steps of a few system calls each.
//!
//! After the first listing, its names are filed in the snapshot, and a scan takes the files'
//! fingerprints. From the filing on, only a look at a due path changes the snapshot's names, and each
//! time it does there is a change to report. Scans only give hints, so looks can come between their steps.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::fs::{DirEntry, Metadata, ReadDir};
use std::io;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::hints::{Due, Hint, Hints};
use super::listing::{Listed, Listing};
use super::snapshot::{Entry, Snapshot, fingerprint, has_changed_since, identity};
use super::system::System;
use super::{Change, ChangeKind, WatchOptions, has_gone, join};
use crate::Watcher;
use crate::extend::uptime;
use crate::fs::cannot;

/// The steps of the first listing that are taken inside `watch`, so that a small tree is ready at once.
const STEPS_AT_THE_START: usize = 1000;

/// An error from one of its methods ends the watcher. Those that concern one path go into `errors`.
pub(super) struct Tree {
    pub changes: VecDeque<Change>,
    pub errors: VecDeque<io::Error>,
    /// The watched path as it was given, as an absolute path, and with its links followed.
    given: PathBuf,
    absolute: PathBuf,
    real: PathBuf,
    options: WatchOptions,
    started: SystemTime,
    system: System,
    hints: Hints,
    listing: Listing,
    snapshot: Snapshot,
    /// Folders that have gone and whose contents are being reported, the innermost last.
    removing: Vec<PathBuf>,
    to_scan: BTreeSet<PathBuf>,
    scan: Scan,
}

/// The scan of one folder.
#[derive(Default)]
struct Scan {
    folder: PathBuf,
    number: u32,
    stage: Stage,
}

#[derive(Default)]
enum Stage {
    Listing(Box<ReadDir>),
    /// Going through the snapshot's names after this one, for those that the listing lacked.
    Missing(OsString),
    #[default]
    Done,
}

impl Tree {
    pub fn new(path: &Path, options: &WatchOptions, watcher: Watcher) -> io::Result<Self> {
        let explain = |error| cannot("watch", path, error);
        let mut tree = Self {
            changes: VecDeque::new(),
            errors: VecDeque::new(),
            given: path.to_owned(),
            absolute: std::path::absolute(path).map_err(explain)?,
            real: PathBuf::new(),
            options: options.relative_to(path).map_err(explain)?,
            started: SystemTime::now(),
            system: System::new(watcher).map_err(explain)?,
            hints: Hints::new(options.delays),
            listing: Listing::default(),
            snapshot: Snapshot::default(),
            removing: Vec::new(),
            to_scan: BTreeSet::new(),
            scan: Scan::default(),
        };
        let root = tree.metadata(Path::new("")).map_err(explain)?;
        tree.snapshot.set(Path::new(""), Some(Entry::new(root.is_dir(), Some(fingerprint(&root)))));
        if root.is_dir() {
            tree.listing.begin(PathBuf::new(), &tree.real, &mut tree.system).map_err(explain)?;
            tree.to_scan.insert(PathBuf::new());
        }
        for _ in 0..STEPS_AT_THE_START {
            if !tree.is_ready() {
                tree.step_scan()?;
            }
        }
        Ok(tree)
    }

    pub fn is_ready(&self) -> bool {
        self.listing.is_done()
    }

    fn is_filed(&self) -> bool {
        self.is_ready() && self.listing.listed.is_empty()
    }

    /// Ending the watches and freeing a large snapshot take up to 20 ms, so the pool does both.
    pub fn close(self) {
        let remains = (self.system.close(), self.snapshot, self.listing);
        crate::spawn_blocking(move || drop(remains));
    }

    /// Turns one of the system's events into hints. Returns false if there was none.
    pub fn read_event(&mut self) -> io::Result<bool> {
        let Self { system, hints, options, .. } = self;
        let read = system.read_event(|path, hint| {
            let in_folder = path.parent().zip(path.file_name());
            if !in_folder.is_some_and(|(folder, name)| options.ignores(folder, name)) {
                hints.add(path, hint, uptime());
            }
        });
        read.map_err(|error| cannot("watch", &self.given, error))
    }

    /// Takes one step towards the next change. Returns false if nothing is due.
    pub fn step_changes(&mut self) -> io::Result<bool> {
        if !self.removing.is_empty() {
            self.step_removal();
        } else if self.is_filed()
            && let Some(due) = self.hints.take_due(uptime())
        {
            self.look_at(&due).or_else(|error| self.note_failure(&due.path, error))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// When a path is next due, on the loop's clock.
    pub fn next_time(&self) -> Option<Duration> {
        self.hints.next_time()
    }

    fn look_at(&mut self, Due { path, is_certain }: &Due) -> io::Result<()> {
        if !self.snapshot.has_place_for(path) {
            return Ok(()); // If its folder comes to be known, the scan of that will find it.
        }
        let found = match self.metadata(path) {
            Err(error) if has_gone(&error) => None,
            found => Some(found?),
        };
        match (self.snapshot.get(path), found) {
            (None, None) => {}
            (None, Some(found)) => {
                self.accept(path, &found, ChangeKind::Created);
                if found.is_dir() {
                    self.to_scan.insert(path.clone());
                    self.system.add_folder(&self.real, path)?;
                }
            }
            (Some(known), Some(found)) if known.is_folder && found.is_dir() => {
                self.to_scan.insert(path.clone()); // It may be another folder by the same name.
            }
            (Some(known), Some(found)) if !known.is_folder && !found.is_dir() => {
                if *is_certain || known.differs_from(&found, self.started) {
                    self.accept(path, &found, ChangeKind::Modified);
                }
            }
            (Some(known), found) => {
                self.snapshot.set(path, None);
                self.remove(path.clone(), known);
                if found.is_some() {
                    self.hints.add(path, Hint::Urgent, uptime());
                }
            }
        }
        Ok(())
    }

    /// Links on the way to the root are followed, anew each time, and those inside it are not.
    fn metadata(&mut self, path: &Path) -> io::Result<Metadata> {
        if path.as_os_str().is_empty() {
            self.real = self.system.follow(&self.absolute)?;
        }
        join(&self.real, path).symlink_metadata()
    }

    fn accept(&mut self, path: &Path, found: &Metadata, kind: ChangeKind) {
        self.snapshot.set(path, Some(Entry::new(found.is_dir(), Some(fingerprint(found)))));
        self.report(path, kind, found.is_dir());
    }

    fn report(&mut self, path: &Path, kind: ChangeKind, is_folder: bool) {
        self.changes.push_back(Change { path: join(&self.given, path), kind, is_folder });
    }

    fn remove(&mut self, path: PathBuf, entry: Entry) {
        match entry.is_folder {
            true => self.removing.push(path),
            false => self.report(&path, ChangeKind::Removed, false),
        }
    }

    fn step_removal(&mut self) {
        let Some(path) = self.removing.pop() else { return };
        match self.snapshot.folders.get_mut(&path).and_then(|folder| folder.entries.pop_first()) {
            Some((name, entry)) => {
                let inner = path.join(name);
                self.removing.push(path);
                self.remove(inner, entry);
            }
            None => {
                self.snapshot.folders.remove(&path);
                self.system.remove_folder(&path);
                self.report(&path, ChangeKind::Removed, true);
            }
        }
    }

    /// Takes one step of the first listing, its filing or a scan. Returns false if there is none to take.
    pub fn step_scan(&mut self) -> io::Result<bool> {
        if !self.is_ready() {
            let listed = self.listing.step(&self.real, &mut self.system, &self.options);
            listed.or_else(|error| self.note_failure(&self.listing.current.clone(), error))?;
        } else if !self.is_filed() {
            self.step_filing();
        } else if !matches!(self.scan.stage, Stage::Done) || !self.to_scan.is_empty() {
            self.advance_scan()
                .or_else(|error| self.note_failure(&self.scan.folder.clone(), error))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Moves one name from the first listing into the snapshot.
    fn step_filing(&mut self) {
        let Some(listed) = self.listing.listed.last_mut() else { return };
        let (next, Listed { path, metadata, .. }) = (listed.pop(), listed);
        let folder = self.snapshot.add_folder(path);
        if let Some((name, is_folder)) = next {
            let inner = is_folder.then(|| path.join(&name));
            folder.entries.insert(name, Entry::new(is_folder, None));
            inner.inspect(|inner| _ = self.snapshot.add_folder(inner));
            return;
        }
        folder.original = Some(identity(metadata));
        // If names came or went between the call of `watch` and the listing, we cannot learn which.
        if has_changed_since(metadata, self.started) {
            let path = path.clone();
            self.report(&path, ChangeKind::Modified, true);
        }
        self.listing.listed.pop();
        if self.listing.listed.is_empty() {
            self.listing = Listing::default(); // This frees its lists.
        }
    }

    fn advance_scan(&mut self) -> io::Result<()> {
        match &mut self.scan.stage {
            Stage::Listing(entries) => match entries.next() {
                Some(entry) => self.compare(&entry?)?,
                None => self.scan.stage = Stage::Missing(OsString::new()),
            },
            Stage::Missing(after) => {
                let after = std::mem::take(after);
                self.scan.stage = self.check_name_after(after).map_or(Stage::Done, Stage::Missing);
            }
            Stage::Done => self.next_to_scan().map_or(Ok(()), |folder| self.begin_scan(folder))?,
        }
        Ok(())
    }

    /// It goes round the tree, so that a folder which is asked for again and again cannot starve others.
    fn next_to_scan(&mut self) -> Option<PathBuf> {
        let mut later = self.to_scan.range::<Path, _>((Excluded(&*self.scan.folder), Unbounded));
        let folder = later.next().or(self.to_scan.first())?.clone();
        self.to_scan.take(&folder)
    }

    fn begin_scan(&mut self, path: PathBuf) -> io::Result<()> {
        let number = self.scan.number.wrapping_add(1);
        self.scan = Scan { folder: path.clone(), number, stage: Stage::Done };
        let Some(folder) = self.snapshot.folders.get_mut(&path) else { return Ok(()) };
        self.system.add_folder(&self.real, &path)?; // First, as in the first listing.
        let on_disk = join(&self.real, &path);
        let (entries, metadata) = (on_disk.read_dir()?, on_disk.symlink_metadata()?);
        folder.original.take_if(|original| *original != identity(&metadata));
        folder.has_failed = false;
        self.scan.stage = Stage::Listing(Box::new(entries));
        Ok(())
    }

    fn compare(&mut self, found: &DirEntry) -> io::Result<()> {
        let (name, is_folder) = (found.file_name(), found.file_type()?.is_dir());
        let Some(folder) = self.snapshot.folders.get_mut(&self.scan.folder) else { return Ok(()) };
        let path = self.scan.folder.join(&name);
        match folder.entries.get_mut(&name).filter(|known| known.is_folder == is_folder) {
            None if self.options.ignores(&self.scan.folder, &name) => {}
            None if is_folder => self.hints.add(&path, Hint::Urgent, uptime()),
            None => self.hints.add(&path, Hint::Suspect, uptime()),
            Some(known) if is_folder => {
                known.seen_by = self.scan.number;
                self.to_scan.insert(path);
            }
            Some(known) => {
                known.seen_by = self.scan.number;
                let metadata = found.metadata()?;
                if known.fingerprint.is_none() && folder.original.is_none() {
                    // It has come with another folder, so it is another file however old it is.
                    self.hints.add(&path, Hint::Touched, uptime());
                } else if known.differs_from(&metadata, self.started) {
                    self.hints.add(&path, Hint::Suspect, uptime());
                } else {
                    known.fingerprint = Some(fingerprint(&metadata));
                }
            }
        }
        Ok(())
    }

    /// Returns the name that it has checked.
    fn check_name_after(&mut self, after: OsString) -> Option<OsString> {
        let entries = &self.snapshot.folders.get(&self.scan.folder)?.entries;
        let (name, known) = entries.range((Excluded(after), Unbounded)).next()?;
        if known.seen_by != self.scan.number {
            self.hints.add(&self.scan.folder.join(name), Hint::Suspect, uptime());
        }
        Some(name.clone())
    }

    fn note_failure(&mut self, path: &Path, error: io::Error) -> io::Result<()> {
        /// `ENFILE` and `EMFILE`, which have these numbers on every Unix.
        const OUT_OF_DESCRIPTORS: [Option<i32>; 2] = [Some(23), Some(24)];
        if has_gone(&error) {
            return Ok(());
        } else if cfg!(unix) && OUT_OF_DESCRIPTORS.contains(&error.raw_os_error()) {
            self.hints.add(path, Hint::Retry, uptime());
        }
        let error = cannot("watch", &join(&self.given, path), error);
        // At the limit on watches, every further folder would fail too.
        if error.kind() == io::ErrorKind::StorageFull {
            return Err(error);
        }
        let folder = match self.is_filed() {
            true => self.snapshot.folders.get_mut(path),
            false => Some(self.snapshot.add_folder(path)),
        };
        if !folder.is_some_and(|folder| std::mem::replace(&mut folder.has_failed, true)) {
            self.errors.push_back(error);
        }
        Ok(())
    }
}
