//! For systems that cannot say whether a call would wait: nothing counts as cached.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::Wait;

pub fn is_local(_: &Path) -> bool {
    false
}

pub fn has_exact_change_times() -> bool {
    false
}

pub fn open_if_free_of_links(_: &Path, _: Wait) -> io::Result<Option<File>> {
    Ok(None)
}

pub fn open(_: &Path) -> io::Result<File> {
    Err(ErrorKind::WouldBlock.into())
}

pub fn knows_the_way(_: &Path) -> bool {
    false
}

pub fn read(_: &File, _: &mut [u8], _: u64) -> io::Result<usize> {
    Err(ErrorKind::WouldBlock.into())
}
