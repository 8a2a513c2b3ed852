//! The calls that may wait, on Unix.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// Without `NONBLOCK`, opening a named pipe would wait for a writer.
pub const FOR_READING: OFlags =
    OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

pub fn open(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, FOR_READING, Mode::empty())?.into())
}

/// Opens each part of `name` in the folder before it, and refuses any that is a link.
pub fn open_name_by_name(root: &Path, name: &Path) -> io::Result<File> {
    name.iter().try_fold(open(root)?, |folder, part| {
        Ok(openat(folder, part, FOR_READING | OFlags::NOFOLLOW, Mode::empty())?.into())
    })
}

pub fn read(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Which file this is, and when it last changed. No program can set that time back.
pub fn change_stamp(metadata: &Metadata) -> (u64, Duration) {
    (metadata.ino(), Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32))
}

pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// How the systems refuse a link, a socket, and a device that is not there.
pub fn leads_nowhere(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::LOOP | Errno::MLINK | Errno::NXIO | Errno::NODEV | Errno::OPNOTSUPP)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A recent Linux seldom takes this way, so the tests of the server do not cover it.
    #[test]
    fn opening_name_by_name_follows_no_link() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        std::fs::create_dir(root.join("real")).unwrap();
        std::fs::write(root.join("real/file"), "text").unwrap();
        std::os::unix::fs::symlink("real", root.join("link")).unwrap();
        std::os::unix::fs::symlink("file", root.join("real/link")).unwrap();

        let file = open_name_by_name(root, "real/file".as_ref()).unwrap();
        assert_eq!(io::read_to_string(file).unwrap(), "text");
        for name in ["link/file", "real/link"] {
            assert!(leads_nowhere(&open_name_by_name(root, name.as_ref()).unwrap_err()), "{name}");
        }
    }
}
