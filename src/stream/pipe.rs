//! Copying a source into a sink, with back-pressure.
//!
//! When the sink says that it is full, the source is paused, and when the sink drains, it is
//! resumed. A paused socket stops reading, its kernel buffer fills, and TCP slows the sender. So
//! the memory in use is the same for a kilobyte and a terabyte.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::{Rc, Weak};

use super::{Endpoint, Event, Events, Listener, Sink, Source, copy_error};
use crate::extend::unreferenced_promise;
use crate::{Promise, Resolver};

struct Pipe {
    /// Emptied at the finish, so that an end that lives on does not hold the other.
    ends: RefCell<Option<Rc<Ends>>>,
    copied: Cell<u64>,
    source_ended: Cell<bool>,
    holding: Cell<bool>,
    resolver: Cell<Option<Resolver<io::Result<u64>>>>,
}

struct Ends {
    source: Box<dyn Source>,
    sink: Box<dyn Sink>,
    /// Removed at the finish, since a sink such as standard output outlives many pipes.
    sink_listener: OnceCell<Weak<dyn Listener>>,
}

#[track_caller]
pub(crate) fn pipe(source: Box<dyn Source>, sink: Box<dyn Sink>) -> Promise<io::Result<u64>> {
    let (promise, resolver) = unreferenced_promise();
    let ends = Rc::new(Ends { source, sink, sink_listener: OnceCell::new() });
    let pipe = Rc::new(Pipe {
        ends: RefCell::new(Some(Rc::clone(&ends))),
        copied: Cell::new(0),
        source_ended: Cell::new(false),
        holding: Cell::new(false),
        resolver: Cell::new(Some(resolver)),
    });

    let from_sink = Rc::clone(&pipe);
    let listener: Rc<dyn Listener> =
        Rc::new(RefCell::new(move |event: Event<'_>| from_sink.on_sink(event)));
    ends.sink_listener.get_or_init(|| Rc::downgrade(&listener));
    let error_of = |end: &dyn Endpoint| end.outcome().and_then(Result::err);
    if !ends.sink.add_listener(Events::DRAIN | Events::CLOSE, listener) {
        pipe.fail(&*ends.sink, closed_early("destination", error_of(&*ends.sink).as_ref()));
    } else if ends.source.has_ended() {
        Rc::clone(&pipe).on_event(Event::End);
    } else if ends
        .source
        .add_listener(Events::DATA | Events::END | Events::CLOSE, Rc::clone(&pipe) as _)
    {
        ends.source.resume();
    } else {
        pipe.fail(&*ends.source, closed_early("source", error_of(&*ends.source).as_ref()));
    }
    let pipe = Rc::downgrade(&pipe);
    promise.describe_errors().cancel_on_give_up(move || {
        let error = io::Error::new(io::ErrorKind::ConnectionAborted, "the pipe was cancelled");
        pipe.upgrade().inspect(|pipe| pipe.finish(Err(error)));
    })
}

/// The source's events, and after its end, the sink's `Flushed`.
impl Listener for Pipe {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        let Some(ends) = self.ends() else { return };
        match event {
            Event::Data(data) => {
                self.copied.update(|copied| copied + data.len() as u64);
                if !ends.sink.write(data) {
                    self.hold_source(&ends, true);
                }
            }
            Event::End => {
                self.source_ended.set(true);
                ends.sink.end();
                ends.sink.add_listener(Events::FLUSHED, self);
            }
            Event::Flushed => self.finish(Ok(self.copied.get())),
            Event::Close(error) if !self.source_ended.get() => {
                self.fail(&*ends.source, closed_early("source", error))
            }
            _ => {}
        }
    }
}

impl Pipe {
    fn ends(&self) -> Option<Rc<Ends>> {
        self.ends.borrow().clone()
    }

    fn on_sink(&self, event: Event<'_>) {
        match (event, self.ends()) {
            (Event::Drain, Some(ends)) => self.hold_source(&ends, false),
            (Event::Close(error), Some(ends)) => {
                self.fail(&*ends.sink, closed_early("destination", error))
            }
            _ => {}
        }
    }

    fn hold_source(&self, ends: &Ends, held: bool) {
        if self.holding.replace(held) != held {
            ends.source.set_held(held);
        }
    }

    fn fail(&self, failed_end: &dyn Endpoint, error: io::Error) {
        if failed_end.faces_a_client() {
            self.resolver.set(self.resolver.take().filter(Resolver::is_wanted));
        }
        self.finish(Err(error));
    }

    fn finish(&self, outcome: io::Result<u64>) {
        let Some(ends) = self.ends.take() else { return };
        self.hold_source(&ends, false);
        if let Err(error) = &outcome {
            ends.source.abandon(copy_error(error));
            ends.sink.abort(copy_error(error));
        } else if let Some(listener) = ends.sink_listener.get().and_then(Weak::upgrade) {
            ends.sink.off(&listener);
        }
        if let Some(resolver) = self.resolver.take() {
            resolver.resolve(outcome);
        }
    }
}

pub(crate) fn closed_early(end: &str, cause: Option<&io::Error>) -> io::Error {
    let plain = || {
        io::Error::new(io::ErrorKind::BrokenPipe, format!("the {end} closed before the last byte"))
    };
    cause.map_or_else(plain, copy_error)
}
