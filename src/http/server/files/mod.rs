//! Sending a file, or serving a folder.

use std::io;
use std::path::{Path, PathBuf};

/// A folder whose files can be served.
/// *(feature `files`)*
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// Checks that `path` is a folder that can be read.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        path.read_dir().and_then(|_| path.canonicalize()).map(Self).map_err(|error| {
            crate::error::explain(format_args!("cannot serve {}", path.display()), error)
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }
}
