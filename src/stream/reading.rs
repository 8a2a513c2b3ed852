//! Reading a source, and waiting for a sink, one promise at a time.
//!
//! Each of these is a listener that resolves a promise and then leaves. A promise is the crate's one
//! bridge from events to wakers: `AsyncRead`, `Stream` and tower's bodies all poll these.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use bytes::Bytes;

use super::endpoint::{listen_for_close, listen_once};
use super::pipe::closed_early;
use super::{Endpoint, Event, Events, Listener, Sink, Source};
use crate::error::copy_error;
use crate::extend::unreferenced_promise;
use crate::on_drop::OnDrop;
use crate::{Promise, Resolver};

/// What became of a source's bytes, when no more can be read.
pub(crate) enum Past {
    /// It ended, and never had any, or a reader of chunks has had them and may ask for the rest.
    Empty,
    /// It ended, and they were all delivered.
    Read,
    Lost(io::Error),
}

impl Past {
    pub fn copy(&self) -> Self {
        match self {
            Self::Empty => Self::Empty,
            Self::Read => Self::Read,
            Self::Lost(error) => Self::Lost(copy_error(error)),
        }
    }
}

/// A source that can be read by promises.
pub(crate) trait Readable: Source + Clone {
    /// `None` while there may be more to read.
    fn past(&self) -> Option<Past>;

    /// To be asked at the end event: an error if there may have been more.
    fn check_end(&self) -> io::Result<()> {
        if let Some(Past::Lost(error)) = self.past() { Err(error) } else { Ok(()) }
    }

    /// Makes `bytes` arrive again, before anything else.
    fn put_back(&self, bytes: Bytes);

    /// Whether it is being read a chunk at a time, so that its bytes are wanted even at moments when
    /// nothing listens for them.
    fn set_claimed(&self, is_claimed: bool);
}

pub(crate) type NextChunk = Promise<io::Result<Option<Bytes>>>;

struct ChunkReader<S> {
    source: S,
    resolver: Cell<Option<Resolver<io::Result<Option<Bytes>>>>>,
    /// The chunk, from its arrival until it is taken. Meanwhile the source is held, so that nothing
    /// can come between the chunk and its being put back.
    untaken: RefCell<Option<Bytes>>,
}

#[track_caller]
pub(crate) fn next_chunk<S: Readable>(source: &S) -> NextChunk {
    if let Some(past) = source.past() {
        let outcome = if let Past::Lost(error) = past { Err(error) } else { Ok(None) };
        return Promise::resolved(outcome).describe_errors_with(|_| None);
    }
    let (promise, resolver) = unreferenced_promise();
    let reader = Rc::new(ChunkReader {
        source: source.clone(),
        resolver: Cell::new(Some(resolver)),
        untaken: RefCell::new(None),
    });
    source.set_claimed(true);
    source.add_listener(Events::DATA | Events::END | Events::CLOSE | Events::ONCE, reader.clone());
    source.resume();

    let holder = Rc::clone(&reader);
    let release = OnDrop(move || _ = holder.untaken.take().map(|_| holder.source.set_held(false)));
    // The next read gets the same error, so one that is dropped needs no report.
    promise.describe_errors_with(|_| None).cancel_on_drop(move || {
        reader.untaken.borrow().clone().into_iter().for_each(|chunk| reader.source.put_back(chunk));
        drop(release);
        reader.source.off(&(reader.clone() as _));
    })
}

impl<S: Readable> Listener for ChunkReader<S> {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        let Some(resolver) = self.resolver.take() else { return };
        resolver.resolve(match event {
            Event::Data(data) => {
                self.source.set_held(true);
                Ok(Some(self.untaken.borrow_mut().insert(Bytes::copy_from_slice(data)).clone()))
            }
            Event::Close(error) => Err(closed_early("source", error)),
            _ => self.source.check_end().map(|()| None),
        });
    }
}

#[track_caller]
pub(crate) fn on_end(source: &impl Readable, listener: impl FnOnce() + 'static) {
    if matches!(source.past(), Some(Past::Empty | Past::Read)) {
        // A promise delivers it as a microtask, or not at all if the loop has gone.
        return Promise::resolved(()).then(|()| listener());
    }
    listen_once(source, Events::END, |_| listener());
}

/// Resolves when `endpoint` is over, to how it ended.
#[track_caller]
pub(crate) fn closed(endpoint: &impl Endpoint) -> Promise<io::Result<()>> {
    let (promise, resolver) = unreferenced_promise();
    listen_for_close(endpoint, |error| resolver.resolve(error.map(copy_error).map_or(Ok(()), Err)));
    promise.describe_errors()
}

/// Resolves when `sink` has room, and to an error if it closes first.
#[track_caller]
pub(crate) fn drained(sink: &(impl Sink + Clone)) -> Promise<io::Result<()>> {
    if sink.outcome().is_none() && sink.has_dropped_a_write() {
        let error = io::Error::new(
            io::ErrorKind::BrokenPipe,
            "a write came after the end, and was dropped",
        );
        return Promise::resolved(Err(error)).describe_errors();
    } else if sink.outcome().is_none() && sink.has_room() {
        return Promise::resolved(Ok(()));
    }
    wait_for(sink, Events::DRAIN)
}

/// Resolves at the next of `events`, and to an error if `sink` closes first.
#[track_caller]
pub(crate) fn wait_for(sink: &(impl Sink + Clone), events: Events) -> Promise<io::Result<()>> {
    let (promise, resolver) = unreferenced_promise();
    if let Some(outcome) = sink.outcome() {
        resolver.resolve(Err(closed_early("destination", outcome.err().as_ref())));
        return promise.describe_errors_with(|_| None);
    }
    let mut resolver = Some(resolver);
    let listener: Rc<dyn Listener> = Rc::new(RefCell::new(move |event: Event<'_>| {
        let outcome = match event {
            Event::Close(error) => Err(closed_early("destination", error)),
            _ => Ok(()),
        };
        if let Some(resolver) = resolver.take() {
            resolver.resolve(outcome);
        }
    }));
    // A sink that has been ended has no drain, but its last flush means that all was taken.
    sink.add_listener(
        events | Events::FLUSHED | Events::CLOSE | Events::ONCE,
        Rc::clone(&listener),
    );
    let sink = sink.clone();
    // The failure is the sink's own, and is reported there.
    promise.describe_errors_with(|_| None).cancel_on_drop(move || sink.off(&listener))
}
