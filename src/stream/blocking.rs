//! A transport for what cannot be polled, such as a file or a terminal.
//!
//! The reader or writer and its buffer shuttle between the loop and a pool. While they are away,
//! the transport says `WouldBlock`; their return is its event. So it has one operation under way
//! at most, which keeps the order, and a slow consumer stops the reading as it does a socket's.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::rc::Rc;
use std::time::Duration;

use super::pool::Pool;
use super::read_buffer::ReadBuffer;
use super::{Direction, Transport};
use crate::error::explain;
use crate::{BlockingPool, JobHandle, Watcher};

/// The bytes of one trip to the pool: enough that the trip costs less than the copying.
const TRIP_BYTES: usize = 256 * 1024;

/// Another program may have made a shared terminal or pipe non-blocking. It is not ours to change
/// back, so the pool's thread tries again at this interval.
const RETRY_DELAY: Duration = Duration::from_millis(10);

thread_local! {
    /// Clearing a new buffer would cost more than reading a small file.
    static SPARE: RefCell<Pool<ReadBuffer>> = const { RefCell::new(Pool::new()) };
}

pub(crate) enum Device {
    Reader(Box<dyn Read + Send>),
    Writer(Box<dyn Write + Send>),
}

struct Job {
    device: Device,
    buffer: ReadBuffer,
    /// The part of the buffer that has yet to be passed on.
    pending: std::ops::Range<usize>,
    at_end: bool,
}

pub(crate) struct Blocking {
    pool: BlockingPool,
    /// What to call the device in an error.
    name: Rc<str>,
    direction: Direction,
    /// `None` while the job is away.
    dock: Rc<RefCell<Option<io::Result<Job>>>>,
    has_news: Rc<Cell<bool>>,
    socket: Option<Watcher>,
    /// A reader's trip, if it keeps the loop alive.
    trip: Option<JobHandle>,
    /// False for a device that may never answer. Then only its socket keeps the loop alive.
    pub trips_hold_loop: bool,
    /// Something whose drop calls off a read that is under way.
    #[cfg_attr(not(feature = "process"), expect(dead_code, reason = "it is only held"))]
    pub dropped_at_the_close: Option<Box<dyn std::any::Any>>,
}

impl Blocking {
    pub fn new(device: Device, name: String, pool: &BlockingPool) -> Self {
        let direction =
            if matches!(device, Device::Reader(_)) { Direction::In } else { Direction::Out };
        let job = Job {
            device,
            buffer: SPARE
                .with_borrow_mut(Pool::take)
                .unwrap_or_else(|| ReadBuffer::new(TRIP_BYTES)),
            pending: 0..0,
            at_end: false,
        };
        Self {
            pool: pool.clone(),
            name: name.into(),
            direction,
            dock: Rc::new(RefCell::new(Some(Ok(job)))),
            has_news: Rc::new(Cell::new(true)),
            socket: None,
            trip: None,
            trips_hold_loop: true,
            dropped_at_the_close: None,
        }
    }

    fn take_job(&mut self) -> io::Result<Job> {
        let verb = if self.direction == Direction::In { "read" } else { "write" };
        let returned = self.dock.take().ok_or(ErrorKind::WouldBlock)?;
        returned.map_err(|error| explain(format_args!("cannot {verb} {}", self.name), error))
    }

    fn put_back(&mut self, job: Job) {
        self.dock.replace(Some(Ok(job)));
    }

    fn send_off(&mut self, mut job: Job) {
        let (returned, trip) =
            self.pool.try_spawn_cancellable(move || job.do_the_work().map(|()| job));
        if !self.trips_hold_loop {
            trip.unref();
        }
        self.trip = Some(trip);
        let (dock, has_news, socket) =
            (Rc::clone(&self.dock), Rc::clone(&self.has_news), self.socket);
        returned.then(move |job| {
            dock.replace(Some(job));
            has_news.set(true);
            socket.inspect(Watcher::run_again);
        });
    }
}

impl Job {
    /// Runs on the pool.
    fn do_the_work(&mut self) -> io::Result<()> {
        match &mut self.device {
            Device::Reader(reader) => {
                self.pending = 0..patiently(|| reader.read(&mut self.buffer))?;
                self.at_end = self.pending.is_empty();
                Ok(())
            }
            Device::Writer(writer) => {
                let mut rest = &self.buffer[self.pending.clone()];
                while !rest.is_empty() {
                    match patiently(|| writer.write(rest))? {
                        0 => return Err(ErrorKind::WriteZero.into()),
                        count => rest = &rest[count..],
                    }
                }
                patiently(|| writer.flush())
            }
        }
    }
}

fn patiently<T>(mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match operation() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(RETRY_DELAY),
            result => return result,
        }
    }
}

impl Transport for Blocking {
    fn describe(&self) -> String {
        self.name.to_string()
    }

    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        self.socket = Some(watcher);
        watcher.run_again();
        Ok(())
    }

    fn direction(&self) -> Direction {
        self.direction
    }

    fn close(&mut self, _: Watcher) {
        // Nobody waits for a read any more, but bytes that were accepted must still be written.
        if self.direction == Direction::In {
            self.trip.take().inspect(JobHandle::cancel);
        }
        if let Some(Ok(job)) = self.dock.take() {
            SPARE.with_borrow_mut(|spare| spare.give_back(job.buffer, TRIP_BYTES));
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut job = self.take_job()?;
        if job.pending.is_empty() && !job.at_end {
            self.send_off(job);
            return Err(ErrorKind::WouldBlock.into());
        }
        let count = (&job.buffer[job.pending.clone()]).read(buffer)?;
        job.pending.start += count;
        self.put_back(job);
        Ok(count)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        if self.direction == Direction::In {
            return Err(io::Error::new(
                ErrorKind::Unsupported,
                format!("{} is open only for reading", self.name),
            ));
        }
        let mut job = self.take_job()?;
        let count = (&mut job.buffer[..]).write_vectored(parts)?;
        job.pending = 0..count;
        self.send_off(job);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.direction == Direction::Out {
            let job = self.take_job()?;
            self.put_back(job);
        }
        Ok(())
    }

    fn shutdown(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn take_news(&mut self) -> bool {
        self.has_news.take()
    }
}
