//! The names in a folder, for the first listing. On Linux this stands in for `std::fs::read_dir`, which
//! allocates twice for each name. With it 100,000 files were ready in 53 ms, and with this in 48.

pub(super) use imp::Names;

#[cfg(target_os = "linux")]
mod imp {
    use std::ffi::OsStr;
    use std::fs::{File, Metadata};
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, statat};

    pub struct Names {
        folder: File,
        /// The names that have been read but not taken, one after the other.
        bytes: Vec<u8>,
        /// Where each starts, and what it is.
        starts: Vec<(usize, FileType)>,
        /// Where the last of them ends.
        end: usize,
    }

    impl Names {
        pub fn open(path: &Path) -> io::Result<(Self, Metadata)> {
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let folder = File::from(rustix::fs::open(path, flags, Mode::empty())?);
            let metadata = folder.metadata()?;
            Ok((Self { folder, bytes: Vec::new(), starts: Vec::new(), end: 0 }, metadata))
        }

        /// A name, and whether it is a folder's.
        pub fn next(&mut self) -> io::Result<Option<(&OsStr, bool)>> {
            if self.starts.is_empty() {
                self.read_batch()?;
            }
            let Some((start, mut kind)) = self.starts.pop() else { return Ok(None) };
            let name = OsStr::from_bytes(&self.bytes[start..self.end]);
            self.end = start;
            if kind == FileType::Unknown {
                // Some file systems do not say in the listing.
                let status = statat(&self.folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
                kind = FileType::from_raw_mode(status.st_mode);
            }
            Ok(Some((name, kind == FileType::Directory)))
        }

        fn read_batch(&mut self) -> io::Result<()> {
            let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
            let mut entries = RawDir::new(&self.folder, &mut buffer);
            self.bytes.clear();
            while (self.starts.is_empty() || !entries.is_buffer_empty())
                && let Some(entry) = entries.next().transpose()?
            {
                let name = entry.file_name().to_bytes();
                if !matches!(name, b"." | b"..") {
                    self.starts.push((self.bytes.len(), entry.file_type()));
                    self.bytes.extend(name);
                }
            }
            self.end = self.bytes.len();
            Ok(())
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::ffi::{OsStr, OsString};
    use std::fs::{Metadata, ReadDir};
    use std::io;
    use std::path::Path;

    pub struct Names(ReadDir, OsString);

    impl Names {
        pub fn open(path: &Path) -> io::Result<(Self, Metadata)> {
            Ok((Self(path.read_dir()?, OsString::new()), path.symlink_metadata()?))
        }

        /// A name, and whether it is a folder's.
        pub fn next(&mut self) -> io::Result<Option<(&OsStr, bool)>> {
            let Some(entry) = self.0.next().transpose()? else { return Ok(None) };
            self.1 = entry.file_name();
            Ok(Some((&self.1, entry.file_type()?.is_dir())))
        }
    }
}
