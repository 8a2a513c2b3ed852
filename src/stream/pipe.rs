//! Copying a source into a sink, with back-pressure.
//!
//! When the sink says that it is full, the source is paused, and when the sink drains, it is
//! resumed. A paused socket stops reading, its kernel buffer fills, and TCP slows the sender. So
//! the memory in use is the same for a kilobyte and a terabyte.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use super::endpoint::{listen, listen_once};
use super::{Event, Events, Sink, Source, copy_error};
use crate::task::promise::unreferenced_promise;
use crate::{Promise, Resolver};

struct Pipe {
    source: Box<dyn Source>,
    sink: Box<dyn Sink>,
    copied: Cell<u64>,
    source_ended: Cell<bool>,
    holding: Cell<bool>,
    resolver: Cell<Option<Resolver<io::Result<u64>>>>,
}

/// The listeners' way to their pipe. It is emptied at the finish, so that an end that lives on
/// does not hold the other.
#[derive(Clone)]
struct Link(Rc<RefCell<Option<Rc<Pipe>>>>);

#[track_caller]
pub(crate) fn pipe(source: Box<dyn Source>, sink: Box<dyn Sink>) -> Promise<io::Result<u64>> {
    let (promise, resolver) = unreferenced_promise();
    let resolver = Cell::new(Some(resolver));
    let pipe = Rc::new(Pipe {
        source,
        sink,
        copied: Cell::new(0),
        source_ended: Cell::new(false),
        holding: Cell::new(false),
        resolver,
    });
    let link = Link(Rc::new(RefCell::new(Some(Rc::clone(&pipe)))));

    let (from_sink, from_source) = (link.clone(), link.clone());
    let source_events = Events::DATA | Events::END | Events::CLOSE;
    if !listen(&*pipe.sink, Events::DRAIN | Events::CLOSE, move |event| from_sink.on_sink(event)) {
        link.finish(Err(closed_early("destination", None)));
    } else if pipe.source.has_ended() {
        link.on_source(Event::End);
    } else if listen(&*pipe.source, source_events, move |event| from_source.on_source(event)) {
        pipe.source.resume();
    } else {
        link.finish(Err(closed_early("source", None)));
    }
    promise
}

impl Pipe {
    fn hold_source(&self, held: bool) {
        if self.holding.replace(held) != held {
            self.source.set_held(held);
        }
    }
}

impl Link {
    fn pipe(&self) -> Option<Rc<Pipe>> {
        self.0.borrow().clone()
    }

    fn on_source(&self, event: Event<'_>) {
        let Some(pipe) = self.pipe().filter(|pipe| !pipe.source_ended.get()) else { return };
        match event {
            Event::Data(data) => {
                pipe.copied.update(|copied| copied + data.len() as u64);
                if !pipe.sink.write(data) {
                    pipe.hold_source(true);
                }
            }
            Event::End => {
                pipe.source_ended.set(true);
                pipe.sink.end();
                let (link, copied) = (self.clone(), pipe.copied.get());
                listen_once(&*pipe.sink, Events::FLUSHED, move |_| link.finish(Ok(copied)));
            }
            Event::Close(error) => self.finish(Err(closed_early("source", error))),
            _ => {}
        }
    }

    fn on_sink(&self, event: Event<'_>) {
        match (event, self.pipe()) {
            (Event::Drain, Some(pipe)) => pipe.hold_source(false),
            (Event::Close(error), _) => self.finish(Err(closed_early("destination", error))),
            _ => {}
        }
    }

    fn finish(&self, outcome: io::Result<u64>) {
        let Some(pipe) = self.0.take() else { return };
        pipe.hold_source(false);
        if let Err(error) = &outcome {
            pipe.source.abandon(copy_error(error));
            pipe.sink.abort(copy_error(error));
        }
        if let Some(resolver) = pipe.resolver.take() {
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
