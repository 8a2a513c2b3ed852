//! The calls that may wait, on Windows.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use crate::http::server::files::validators::modified;

const FILE_SHARE_READ_AND_WRITE: u32 = 0x1 | 0x2;
/// Lets a folder be opened.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
/// Opens a link itself, and not what it leads to.
const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;
const ERROR_TOO_MANY_OPEN_FILES: i32 = 4;
const ERROR_CANT_RESOLVE_FILENAME: i32 = 1921;

pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// Opens each part of `name`, and refuses any that is a link. The parts are held open without
/// sharing the right to delete, so none can be replaced before the file has been opened.
pub fn open_name_by_name(root: &Path, name: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).share_mode(FILE_SHARE_READ_AND_WRITE);
    options.custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT);
    let (mut path, mut held) = (root.to_owned(), Vec::new());
    for part in name {
        path.push(part);
        let opened = options.open(&path)?;
        if opened.metadata()?.is_symlink() {
            return Err(ErrorKind::NotFound.into());
        }
        held.push(opened);
    }
    let file = open(&path)?;
    // An empty folder can be made a link in place, even while it is held.
    for part in &held {
        if part.metadata()?.is_symlink() {
            return Err(ErrorKind::NotFound.into());
        }
    }
    Ok(file)
}

pub fn read(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        let count = file.seek_read(buffer, offset)?;
        if count == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        (buffer, offset) = (&mut buffer[count..], offset + count as u64);
    }
    Ok(())
}

/// Which file this is, and when it last changed, as nearly as `std` can tell.
pub fn change_stamp(metadata: &Metadata) -> (u64, Duration) {
    (metadata.creation_time(), modified(metadata))
}

/// Windows allows millions of handles, so this is a bound of our own.
pub fn descriptor_limit() -> u64 {
    65_536
}

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_TOO_MANY_OPEN_FILES)
}

/// How Windows refuses a loop of links.
pub fn leads_nowhere(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_CANT_RESOLVE_FILENAME)
}
