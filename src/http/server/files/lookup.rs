//! Finding a file in a folder, without being led out of it.
//!
//! Checking a path and then opening it would be a race, since a name can become a link in between.
//! So a file is only ever opened in a way that follows no link. If its path has links, they are
//! resolved first, the result is checked, and that is opened, again without following any.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::disk::{self, Wait};
use super::open_file::OpenFile;
use super::url_path::is_visible;
use super::validators::modified;

/// The codings of precompressed siblings, with the one that is usually smallest first.
pub(super) const CODINGS: [&str; 3] = ["br", "zstd", "gzip"];
const EXTENSIONS: [&str; 3] = ["br", "zst", "gz"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wanted {
    /// A path that the program has chosen, wherever it leads.
    Trusted(OsString),
    /// A name in a folder, or its sibling in the first of `codings` that has one.
    Within { root: Arc<Root>, name: OsString, codings: Vec<&'static str> },
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Root {
    /// Absolute, but with its links left in, so that moving one of them takes effect.
    path: OsString,
    is_local: bool,
}

pub(super) enum Found {
    File(OpenFile),
    Folder,
}

impl Wanted {
    pub fn find(&self, wait: Wait) -> io::Result<Found> {
        let (name, file) = match self {
            Self::Trusted(path) => (path, disk::open(path.as_ref(), wait)?),
            Self::Within { root, name, .. } => (name, root.open(name.as_ref(), wait)?),
        };
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Ok(Found::Folder);
        } else if !metadata.is_file() {
            return Err(ErrorKind::NotFound.into()); // A named pipe or a device may never end.
        }
        let media_type = mime_guess::from_path(name).first_raw();
        let media_type = media_type.unwrap_or("application/octet-stream");
        if let Self::Within { root, codings, .. } = self {
            for &coding in codings {
                if let Some(sibling) = root.open_sibling(name.as_ref(), coding, &metadata, wait)? {
                    return OpenFile::new(sibling, media_type, Some(coding), wait).map(Found::File);
                }
            }
        }
        OpenFile::new((file, metadata), media_type, None, wait).map(Found::File)
    }
}

impl Root {
    pub fn new(path: &Path) -> io::Result<Self> {
        path.read_dir()?;
        Ok(Self { path: std::path::absolute(path)?.into(), is_local: disk::is_local(path) })
    }

    /// `None` unless there is one that was made from the original as that is now.
    fn open_sibling(
        &self,
        name: &Path,
        coding: &str,
        original: &Metadata,
        wait: Wait,
    ) -> io::Result<Option<(File, Metadata)>> {
        let position = CODINGS.iter().position(|known| *known == coding);
        let extension = EXTENSIONS[position.expect("only these are offered")];
        let file = match self.open(&name.with_added_extension(extension), wait) {
            Ok(file) => file,
            Err(error) if wait == Wait::No && error.kind() == ErrorKind::WouldBlock => {
                return Err(error);
            }
            Err(_) => return Ok(None), // The original is as good an answer.
        };
        let metadata = file.metadata()?;
        let (own, other) = (modified(&metadata), modified(original));
        // Some compressors copy the original's time, but only its whole seconds.
        let is_current = own >= other || own == Duration::from_secs(other.as_secs());
        Ok((metadata.is_file() && is_current).then_some((file, metadata)))
    }

    fn open(&self, name: &Path, wait: Wait) -> io::Result<File> {
        if wait == Wait::No && !self.is_local {
            return Err(ErrorKind::WouldBlock.into());
        }
        let path = Path::new(&self.path).join(name);
        match disk::open_if_free_of_links(&path, wait)? {
            Some(file) => Ok(file),
            None => self.open_through_links(name, wait),
        }
    }

    fn open_through_links(&self, name: &Path, wait: Wait) -> io::Result<File> {
        // The root is resolved once, so that moving a link to a new release fails no request.
        let root = disk::resolve(self.path.as_ref(), wait)?;
        // Any other answer would tell a stranger something about what lies outside.
        let real = disk::resolve(&root.join(name), wait).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => ErrorKind::NotFound.into(),
            _ => error,
        })?;
        let name = real.strip_prefix(&root).ok().filter(|name| is_visible(name));
        disk::open_beneath(&root, name.ok_or(ErrorKind::NotFound)?, wait)
    }
}
