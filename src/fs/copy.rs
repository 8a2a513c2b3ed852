//! Copying files and folders, with the checks that `std::fs::copy` leaves to its caller.

use std::fs;
use std::io;
use std::path::Path;

use super::{change, folder_of, if_found, invalid, make_symlink};
use crate::Promise;
use crate::error::explain;

/// Copies a file's contents and permissions, following links. A file at `to` is overwritten.
#[track_caller]
pub fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Promise<io::Result<()>> {
    let from = from.as_ref().to_owned();
    change(format!("copy {} to", from.display()), to.as_ref(), move |to| copy_file(&from, to))
}

/// Copies a file, or a folder with all that is in it, so that `to` is the copy. Folders that exist
/// are merged, and files overwritten. Links inside the folder are copied as links. After an error,
/// what was copied until then stays.
#[track_caller]
pub fn copy_all(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Promise<io::Result<()>> {
    let from = from.as_ref().to_owned();
    change(format!("copy {} to", from.display()), to.as_ref(), move |to| {
        if !from.metadata()?.is_dir() {
            return copy_file(&from, to);
        }
        let place = to.canonicalize().or_else(|_| folder_of(to).canonicalize())?;
        if place.starts_with(from.canonicalize()?) {
            return Err(invalid("a folder cannot be copied into itself"));
        }
        copy_folder(&from, to)
    })
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    // Opening a named pipe would wait for a writer, and copying a file to itself would empty it.
    if !from.metadata()?.is_file() {
        Err(invalid("the source is not a regular file"))
    } else if if_found(identity(to))? == Some(identity(from)?) {
        Err(invalid("they are the same file"))
    } else {
        fs::copy(from, to).map(drop)
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    let is_new = !to.is_dir();
    if is_new {
        // It stays private until it is full, since the original may be private, or read-only.
        let builder = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        builder.create(to)?;
    }
    for entry in from.read_dir()? {
        let entry = entry?;
        copy_entry(&entry, &to.join(entry.file_name()))
            .map_err(|error| explain(entry.file_name().display(), error))?;
    }
    if is_new { fs::set_permissions(to, from.metadata()?.permissions()) } else { Ok(()) }
}

fn copy_entry(entry: &fs::DirEntry, to: &Path) -> io::Result<()> {
    let (from, kind) = (entry.path(), entry.file_type()?);
    // Writing through a link that is in the way would change something outside the copy.
    if to.is_symlink() || (kind.is_symlink() && to.is_file()) {
        fs::remove_file(to)?;
    }
    if kind.is_dir() {
        copy_folder(&from, to)
    } else if kind.is_symlink() {
        make_symlink(&from.read_link()?, to)
    } else {
        copy_file(&from, to)
    }
}

#[cfg(unix)]
fn identity(path: &Path) -> io::Result<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// This misses hard links, but Windows itself refuses to overwrite a file that it is copying.
#[cfg(windows)]
fn identity(path: &Path) -> io::Result<std::path::PathBuf> {
    path.canonicalize()
}
