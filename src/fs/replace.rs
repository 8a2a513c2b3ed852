//! Replacing a file so that neither a reader nor a crash can find it half written.
//!
//! The contents go into a new file in the same folder, which is synced and then renamed over the old
//! one. The rename is a change to the folder, so the folder is synced last.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{MAX_LINKS, change, folder_of, if_found, invalid};
use crate::Promise;

/// Creates or replaces a file in one step, and resolves when that is on the disk.
///
/// The file keeps its permissions, and its owner and group as far as the process may set them. If
/// `path` is a symbolic link, the file behind it is replaced. Other hard links keep the old contents.
#[track_caller]
pub fn replace(path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) -> Promise<io::Result<()>> {
    let contents = contents.into();
    change("replace", path.as_ref(), move |path| {
        let old = if_found(path.metadata())?;
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(invalid("it is not a regular file"));
        }
        let path = follow_links(path);
        let folder = folder_of(&path);
        let draft = folder.join(format!(".{:016x}.tmp", RandomState::new().hash_one(&path)));
        let file = create_draft(&draft, old.is_some())?;
        fill(file, &contents, old)
            .and_then(|()| fs::rename(&draft, &path))
            .inspect_err(|_| _ = fs::remove_file(&draft))?;
        // Windows has no way to sync a folder.
        if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
    })
}

/// Unlike `canonicalize`, this also follows a link to a file that is yet to be made.
fn follow_links(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| Some(folder_of(path).join(path.read_link().ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), next);
    chain.take(MAX_LINKS + 1).last().expect("the chain starts with the path")
}

/// Whoever opened a draft early could read it later, so it is private until it has its permissions.
#[cfg_attr(not(unix), expect(unused_variables))]
fn create_draft(path: &Path, is_private: bool) -> io::Result<File> {
    let options = &mut File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, if is_private { 0o600 } else { 0o666 });
    options.write(true).create_new(true).open(path)
}

fn fill(mut file: File, contents: &[u8], old: Option<Metadata>) -> io::Result<()> {
    file.write_all(contents)?;
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, but anyone may choose among their own groups.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&file, None, Some(old.gid())));
        }
        file.set_permissions(old.permissions())?;
    }
    file.sync_all()
}
