//! A file that is ready to be sent, to any number of clients.

use std::fs::{File, Metadata};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::disk::{self, Wait};
use super::validators::{Validators, modified};

/// A file of up to this size is read as it is found, and closed at once.
const SMALL_BYTES: u64 = 64 * 1024;

/// How many large files the process has open.
static LARGE_FILES: AtomicU64 = AtomicU64::new(0);

pub(super) struct OpenFile {
    pub contents: Contents,
    pub length: u64,
    pub content_type: String,
    /// Set if this is a precompressed sibling of the file that was asked for.
    pub coding: Option<&'static str>,
    pub validators: Validators,
}

pub(super) enum Contents {
    Small(Vec<u8>),
    Large(Arc<LargeFile>),
}

pub(super) struct LargeFile {
    pub file: File,
    as_opened: Metadata,
    ends: Ends,
}

/// The first and the last bytes of a file, by which to know it again when it has grown.
type Ends = [[u8; 256]; 2];

impl OpenFile {
    pub fn new(
        (file, metadata): (File, Metadata),
        media_type: &str,
        coding: Option<&'static str>,
        wait: Wait,
    ) -> io::Result<Self> {
        let (length, validators) = (metadata.len(), Validators::new(&metadata, coding));
        let contents = if length <= SMALL_BYTES {
            let mut bytes = vec![0; length as usize];
            disk::read(&file, &mut bytes, 0, wait)?;
            Contents::Small(bytes)
        } else {
            Contents::Large(Arc::new(LargeFile::new(file, metadata, wait)?))
        };
        let charset = if media_type.starts_with("text/") { "; charset=utf-8" } else { "" };
        let content_type = [media_type, charset].concat();
        Ok(Self { contents, length, content_type, coding, validators })
    }
}

impl LargeFile {
    /// It stays open for as long as a client takes, and one HTTP/2 connection can ask for many. So
    /// together they may have only half of the descriptors, which leaves the rest for connections.
    fn new(file: File, as_opened: Metadata, wait: Wait) -> io::Result<Self> {
        let ends = read_ends(&file, as_opened.len(), wait)?;
        let others = LARGE_FILES.fetch_add(1, Ordering::Relaxed);
        let large = Self { file, as_opened, ends };
        if others >= disk::descriptor_limit() / 2 {
            return Err(io::Error::new(
                io::ErrorKind::QuotaExceeded,
                "too many files are being sent",
            ));
        }
        Ok(large)
    }

    /// Pieces of two versions must not pass for one file. Adding to it, as to a log, does no harm.
    pub fn check_unchanged(&self, wait: Wait) -> io::Result<()> {
        let (now, before) = (self.file.metadata()?, &self.as_opened);
        let is_intact = if now.len() > before.len() {
            read_ends(&self.file, before.len(), wait)? == self.ends
        } else {
            now.len() == before.len() && modified(&now) == modified(before)
        };
        if is_intact { Ok(()) } else { Err(disk::changed()) }
    }
}

fn read_ends(file: &File, length: u64, wait: Wait) -> io::Result<Ends> {
    let [mut first, mut last]: Ends = [[0; _]; _];
    let last_offset = length - last.len() as u64;
    disk::read(file, &mut first, 0, wait)?;
    disk::read(file, &mut last, last_offset, wait)?;
    Ok([first, last])
}

impl Drop for LargeFile {
    fn drop(&mut self) {
        LARGE_FILES.fetch_sub(1, Ordering::Relaxed);
    }
}
