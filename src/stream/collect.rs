//! Gathering all of a source into memory, within a limit and the loop's budget.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use super::budget::{Intake, Verdict};
use super::pipe::closed_early;
use super::reading::{Past, Readable};
use super::{Event, Events, Listener};
use crate::error::copy_error;
use crate::extend::unreferenced_promise;
use crate::{Promise, Resolver};

/// The most that a socket's `bytes` collects.
pub const MAX_COLLECTED_BYTES: usize = 256 * 1024 * 1024;

/// Up to this size a buffer grows sixteenfold towards a known length, since each step may copy it.
/// Beyond it, the buffer only doubles, so that it stays in proportion to what has arrived.
const FAST_GROWTH_BYTES: usize = 1024 * 1024;

/// How one source's bytes are to be collected.
pub(crate) trait Collectable: Readable {
    /// How many bytes are to come, if that is known.
    fn announced_length(&self) -> Option<u64> {
        None
    }

    /// Takes over the budget's count of a finished body. Dropping it ends the count.
    fn keep_counting(&self, _: Intake) {}

    /// How its bytes become text. As in browsers, a byte-order mark is dropped and invalid bytes
    /// become U+FFFD.
    fn text_decoder(&self) -> Box<dyn FnOnce(Vec<u8>) -> String> {
        Box::new(|bytes| {
            let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
            String::from_utf8_lossy(unmarked).into()
        })
    }
}

struct Collector<S> {
    source: S,
    announced: Option<u64>,
    max_bytes: usize,
    refuse: Box<dyn Fn(io::Error)>,
    body: RefCell<Vec<u8>>,
    /// There for a client's bytes.
    intake: RefCell<Option<Intake>>,
    /// There while the source is held for want of room.
    wait: Cell<Option<Promise<()>>>,
    resolver: Cell<Option<Resolver<io::Result<Vec<u8>>>>>,
}

/// Resolves to the whole of `source`. If that is too much, it calls `refuse` and resolves to an error.
#[track_caller]
pub(crate) fn collect<S: Collectable>(
    source: &S,
    max_bytes: usize,
    refuse: impl Fn(io::Error) + 'static,
) -> Promise<io::Result<Vec<u8>>> {
    let (promise, resolver) = unreferenced_promise();
    let past = source.past();
    source.set_claimed(false);
    if let Some(past) = past {
        resolver.resolve(match past {
            Past::Empty => Ok(Vec::new()),
            Past::Read => Err(io::Error::other("the body is gone: it has been read already")),
            Past::Lost(error) => Err(error),
        });
        return promise.describe_errors();
    }
    let collector = Rc::new(Collector {
        source: source.clone(),
        announced: source.announced_length(),
        max_bytes,
        refuse: Box::new(refuse),
        body: RefCell::default(),
        intake: RefCell::new(source.faces_a_client().then(Intake::new)),
        wait: Cell::new(None),
        resolver: Cell::new(Some(resolver)),
    });
    if collector.announced.is_some_and(|length| length > max_bytes as u64) {
        collector.refuse(too_large(max_bytes));
    } else {
        source.add_listener(Events::DATA | Events::END | Events::CLOSE, collector.clone());
        source.resume();
    }
    let collector = Rc::downgrade(&collector);
    promise.describe_errors().cancel_on_give_up(move || {
        if let Some(collector) = collector.upgrade() {
            collector.source.put_back(collector.stop().into());
        }
    })
}

pub(crate) fn too_large(max_bytes: usize) -> io::Error {
    let message = format!("the body is over the limit of {max_bytes} bytes");
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}

impl<S: Collectable> Listener for Collector<S> {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        match event {
            Event::Data(data) => self.add(data),
            Event::Close(error) => self.finish(Err(closed_early("body", error))),
            _ => {
                self.intake.take().into_iter().for_each(|intake| self.source.keep_counting(intake));
                self.finish(self.source.check_end().map(|()| self.body.take()));
            }
        }
    }
}

impl<S: Collectable> Collector<S> {
    fn add(self: &Rc<Self>, data: &[u8]) {
        let needed = self.body.borrow().len() + data.len();
        if needed > self.max_bytes {
            return self.refuse(too_large(self.max_bytes));
        }
        let mut body = self.body.borrow_mut();
        if let Some(length) = self.announced.filter(|_| needed > body.capacity()) {
            let most = (16 * needed).min(FAST_GROWTH_BYTES).max(2 * needed);
            let more = (length.min(most as u64) as usize).max(needed) - body.len();
            body.reserve_exact(more);
        }
        body.extend_from_slice(data);
        drop(body);

        let verdict = self.intake.borrow_mut().as_mut().map(|intake| intake.set(needed));
        match verdict.filter(|_| self.announced != Some(needed as u64)) {
            Some(Verdict::Wait(room)) => {
                let collector = Rc::downgrade(self);
                self.source.set_held(true);
                self.wait.set(Some(room.map(move |room| {
                    let Some(collector) = collector.upgrade() else { return };
                    collector.stop_waiting();
                    room.unwrap_or_else(|error| collector.refuse(error));
                })));
            }
            Some(Verdict::Refuse(error)) => self.refuse(error),
            Some(Verdict::GoOn) | None => {}
        }
    }

    fn refuse(self: &Rc<Self>, error: io::Error) {
        (self.refuse)(copy_error(&error));
        self.finish(Err(error));
    }

    fn finish(self: &Rc<Self>, outcome: io::Result<Vec<u8>>) {
        self.stop();
        if let Some(resolver) = self.resolver.take() {
            resolver.resolve(outcome);
        }
    }

    /// Lets go of the source and of the budget, and returns what had been gathered.
    fn stop(self: &Rc<Self>) -> Vec<u8> {
        self.stop_waiting();
        self.source.off(&(Rc::clone(self) as _));
        self.intake.take();
        self.body.take()
    }

    fn stop_waiting(&self) {
        if self.wait.take().is_some() {
            self.source.set_held(false);
        }
    }
}
