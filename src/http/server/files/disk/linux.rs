//! Asking Linux for what it has in memory: `RESOLVE_CACHED` for names, and `RWF_NOWAIT` for bytes.

use std::fs::File;
use std::io::{self, ErrorKind, IoSliceMut};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fcntl_get_seals, openat2, statfs};
use rustix::io::{Errno, ReadWriteFlags, preadv2};

use super::Wait;
use super::waiting::FOR_READING;

/// What `statfs` calls NFS, FUSE, SMB in its three forms, 9P and Ceph.
const REMOTE_FILE_SYSTEMS: [u32; 7] =
    [0x6969, 0x6573_5546, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x00c3_6400];

/// On a file system that is not local, opening even a cached name waits for a server.
pub fn is_local(path: &Path) -> bool {
    statfs(path).is_ok_and(|system| !REMOTE_FILE_SYSTEMS.contains(&(system.f_type as u32)))
}

/// Since Linux 6.13, a change to a file whose times have been looked at always gets a later time.
pub fn has_exact_change_times() -> bool {
    static IS_RECENT: LazyLock<bool> = LazyLock::new(|| {
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()).ge([6, 13])
    });
    *IS_RECENT
}

/// `None` if `path` has a link in it, or if this kernel cannot tell.
pub fn open_if_free_of_links(path: &Path, wait: Wait) -> io::Result<Option<File>> {
    let cached = if wait == Wait::No { ResolveFlags::CACHED } else { ResolveFlags::empty() };
    match open_with(path, FOR_READING, ResolveFlags::NO_SYMLINKS | cached) {
        Ok(file) => Ok(Some(file.into())),
        Err(error) if error == Errno::LOOP || is_unsupported(error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub fn open(path: &Path) -> io::Result<File> {
    match open_with(path, FOR_READING, ResolveFlags::CACHED) {
        Err(error) if is_unsupported(error) => Err(ErrorKind::WouldBlock.into()),
        opened => Ok(opened?.into()),
    }
}

/// Whether every name and link on the way to `path` is cached, or the one that is missing is.
pub fn knows_the_way(path: &Path) -> bool {
    let opened = open_with(path, OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::CACHED);
    matches!(opened, Ok(_) | Err(Errno::NOENT))
}

pub fn read(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    match preadv2(file, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT) {
        // tmpfs refuses the flag, but has no disk to wait for. Only files in memory have seals.
        Err(Errno::OPNOTSUPP) if fcntl_get_seals(file).is_ok() => file.read_at(buffer, offset),
        Err(error) if is_unsupported(error) => Err(ErrorKind::WouldBlock.into()),
        count => Ok(count?),
    }
}

fn open_with(path: &Path, flags: OFlags, resolve: ResolveFlags) -> Result<OwnedFd, Errno> {
    openat2(CWD, path, flags, Mode::empty(), resolve)
}

/// How an older kernel, a file system or a container's filter refuses a call or a flag.
fn is_unsupported(error: Errno) -> bool {
    matches!(error, Errno::NOSYS | Errno::INVAL | Errno::OPNOTSUPP | Errno::PERM)
}
