//! An open file, whose operations run one at a time and in the order of the calls.
//!
//! They wait in a queue, and one pool job works through it. So a file takes at most one thread, and
//! its queue is finished even if the loop stops.

use std::collections::VecDeque;
use std::fmt;
use std::fs::{self, Metadata, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use super::{begin_change, cannot, change, invalid, on_pool};
use crate::extend::has_loop;
use crate::lock::lock;
use crate::{BlockingPool, Promise, remote_promise};

/// How [`open`] treats a file. It can be read in each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// It must exist, and cannot be written. Node calls this `r`.
    Read,
    /// It must exist (`r+`).
    Update,
    /// It is created if it is missing, and otherwise keeps its contents.
    Create,
    /// It must not exist yet (`wx+`).
    CreateNew,
    /// It is created or emptied (`w+`).
    Truncate,
    /// It is created if it is missing, and grows only at its end, even with other writers (`a+`).
    Append,
}

/// Opens a file for reads and writes at any offset.
///
/// ```
/// use tidewheel::fs::{self, Access};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("table");
/// let bytes = tidewheel::EventLoop::new()?.block_on(async {
///     let file = fs::open(&path, Access::Create).await?;
///     file.write_at(0, "high tide").await?;
///     file.sync().await?;
///     file.read_at(5, 100).await
/// })??;
/// assert_eq!(bytes, b"tide");
/// # std::io::Result::Ok(())
/// ```
#[track_caller]
pub fn open(path: impl AsRef<Path>, access: Access) -> Promise<io::Result<File>> {
    let mut options = fs::File::options();
    options.read(true).write(access != Access::Read);
    match access {
        Access::Read | Access::Update => &mut options,
        Access::Create => options.create(true),
        Access::CreateNew => options.create_new(true),
        Access::Truncate => options.create(true).truncate(true),
        Access::Append => options.create(true).append(true),
    };
    let path = Arc::<Path>::from(path.as_ref());
    let opened = match access {
        Access::Read => on_pool("open", &path, move |path| options.open(path)),
        _ => change("open", &path, move |path| options.open(path)),
    };
    let wrap = move |file| {
        let shared = Arc::new(Shared { file: Mutex::new(Some(file)), queue: Mutex::default() });
        File(Rc::new(Handle { path, access, shared }))
    };
    opened.map(|opened| opened.map(wrap)).describe_errors()
}

/// An open file. Clones are the same file, which closes when the last has been dropped and its
/// operations are done. Those run in the order of the calls, whether or not their promises are kept,
/// and one that fails does not stop the next.
#[derive(Clone)]
pub struct File(Rc<Handle>);

struct Handle {
    path: Arc<Path>,
    access: Access,
    shared: Arc<Shared>,
}

struct Shared {
    /// `None` once it has been closed.
    file: Mutex<Option<fs::File>>,
    /// `None` while no pool job is working through it.
    queue: Mutex<Option<VecDeque<Operation>>>,
}

/// It is given an error if it cannot be run.
type Operation = Box<dyn FnOnce(io::Result<&mut Option<fs::File>>) + Send>;

impl File {
    /// Reads `length` bytes from `offset` on. There are fewer only if the file ends first.
    #[track_caller]
    pub fn read_at(&self, offset: u64, length: usize) -> Promise<io::Result<Vec<u8>>> {
        /// A generous `length` must not reserve memory that the file does not fill.
        const MAX_RESERVED_BYTES: usize = 1024 * 1024;
        self.run("read", move |file| {
            let mut bytes = Vec::with_capacity(length.min(MAX_RESERVED_BYTES));
            file.seek(SeekFrom::Start(offset))?;
            file.take(length as u64).read_to_end(&mut bytes)?;
            Ok(bytes)
        })
    }

    /// Writes all of `bytes` from `offset` on. A gap after the old end reads as zeros.
    #[track_caller]
    pub fn write_at(&self, offset: u64, bytes: impl Into<Vec<u8>>) -> Promise<io::Result<()>> {
        let (bytes, access) = (bytes.into(), self.0.access);
        self.modify("write", move |file| {
            if access == Access::Append {
                // The system would put the bytes at the end, and call that a success.
                return Err(invalid("it was opened with `Access::Append`, so use `append`"));
            }
            file.seek(SeekFrom::Start(offset))?;
            file.write_all(&bytes)
        })
    }

    /// Writes all of `bytes` at the end.
    #[track_caller]
    pub fn append(&self, bytes: impl Into<Vec<u8>>) -> Promise<io::Result<()>> {
        let bytes = bytes.into();
        self.modify("append to", move |file| {
            file.seek(SeekFrom::End(0))?;
            file.write_all(&bytes)
        })
    }

    /// Cuts the file, or extends it with zeros.
    #[track_caller]
    pub fn set_len(&self, length: u64) -> Promise<io::Result<()>> {
        self.modify("resize", move |file| file.set_len(length))
    }

    /// Its size, kind and times.
    #[track_caller]
    pub fn metadata(&self) -> Promise<io::Result<Metadata>> {
        self.run("look at", |file| file.metadata())
    }

    /// Changes who may use it.
    #[track_caller]
    pub fn set_permissions(&self, permissions: Permissions) -> Promise<io::Result<()>> {
        self.run("set the permissions of", |file| file.set_permissions(permissions))
    }

    /// Resolves when the earlier writes are on the disk. A new file's name is a part of its folder:
    /// on Unix, open that with [`Access::Read`] and sync it too.
    #[track_caller]
    pub fn sync(&self) -> Promise<io::Result<()>> {
        self.run("sync", |file| file.sync_all())
    }

    /// [`sync`](Self::sync) that may leave out the file's times, and so be quicker.
    #[track_caller]
    pub fn sync_data(&self) -> Promise<io::Result<()>> {
        self.run("sync", |file| file.sync_data())
    }

    /// Closes it after the earlier operations. Later ones fail, except for another `close`.
    #[track_caller]
    pub fn close(&self) -> Promise<io::Result<()>> {
        self.0.close()
    }

    #[track_caller]
    fn modify(
        &self,
        verb: &'static str,
        operation: impl FnOnce(&mut fs::File) -> io::Result<()> + Send + 'static,
    ) -> Promise<io::Result<()>> {
        match self.0.access {
            Access::Read => self.run(verb, |_| Err(invalid("it was opened with `Access::Read`"))),
            _ => self.run(verb, operation),
        }
    }

    #[track_caller]
    fn run<T: Send + 'static>(
        &self,
        verb: &'static str,
        operation: impl FnOnce(&mut fs::File) -> io::Result<T> + Send + 'static,
    ) -> Promise<io::Result<T>> {
        self.0
            .enqueue(verb, |file| operation(file.as_mut().ok_or_else(|| invalid("it is closed"))?))
    }
}

impl Handle {
    #[track_caller]
    fn close(&self) -> Promise<io::Result<()>> {
        self.enqueue("close", |file| {
            *file = None;
            Ok(())
        })
    }

    #[track_caller]
    fn enqueue<T: Send + 'static>(
        &self,
        verb: &'static str,
        operation: impl FnOnce(&mut Option<fs::File>) -> io::Result<T> + Send + 'static,
    ) -> Promise<io::Result<T>> {
        let path = Arc::clone(&self.path);
        if !has_loop() {
            return Promise::resolved(Err(cannot(verb, &path, invalid("its loop has ended"))));
        }
        // A read counts as a change too, since a write may be waiting behind it.
        let ((promise, resolver), under_way) = (remote_promise(), begin_change());
        let mut queue = lock(&self.shared.queue);
        let is_idle = queue.is_none();
        queue.get_or_insert_default().push_back(Box::new(move |file| {
            resolver.resolve(file.and_then(operation).map_err(|error| cannot(verb, &path, error)));
            drop(under_way);
        }));
        drop(queue);
        if is_idle {
            let job = Job { shared: Arc::clone(&self.shared), is_done: false };
            // If it fails, each operation says so.
            BlockingPool::shared().spawn(|| job.run()).describe_errors_with(|_| None);
        }
        promise.describe_errors()
    }
}

/// Closing can wait for a disk or a file server, so that too is done on the pool.
impl Drop for Handle {
    fn drop(&mut self) {
        let is_closed = self.shared.file.try_lock().is_ok_and(|file| file.is_none());
        if has_loop() && !is_closed {
            self.close();
        }
    }
}

/// The pool job that works through a file's queue.
struct Job {
    shared: Arc<Shared>,
    is_done: bool,
}

impl Job {
    fn run(mut self) {
        while let Some(operation) = self.next_operation() {
            operation(Ok(&mut lock(&self.shared.file)));
        }
    }

    fn next_operation(&mut self) -> Option<Operation> {
        let mut queue = lock(&self.shared.queue);
        let operation = queue.as_mut().and_then(VecDeque::pop_front);
        if operation.is_none() {
            (*queue, self.is_done) = (None, true);
        }
        operation
    }
}

/// The pool drops a job without running it if it cannot start a thread.
impl Drop for Job {
    fn drop(&mut self) {
        while !self.is_done
            && let Some(operation) = self.next_operation()
        {
            operation(Err(io::Error::other("the pool has no thread for it")));
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("File").field("path", &self.0.path).finish_non_exhaustive()
    }
}
