//! What all sources of bytes have in common, and all takers of bytes.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use super::{Event, Events, Listener};
use crate::Promise;

/// One end of a flow of bytes.
pub trait Endpoint: 'static {
    /// Adds a listener for `events`. Returns false, and drops it, if the endpoint is over.
    #[track_caller]
    fn add_listener(&self, events: Events, listener: Rc<dyn Listener>) -> bool;

    /// Removes a listener that [`add_listener`](Self::add_listener) was given.
    fn off(&self, _listener: &Rc<dyn Listener>) {}

    /// How it ended, once it is too late to listen for `Close`.
    fn outcome(&self) -> Option<io::Result<()>> {
        None
    }

    /// Gives up on the flow because of `error`.
    fn abort(&self, error: io::Error);

    /// Whether its other side is a server's client. When such a one fails, a pipe that nobody
    /// observes logs no error, since any stranger could then fill the log.
    fn faces_a_client(&self) -> bool {
        false
    }
}

/// Something that bytes come from. It emits `Data`, then `End`; a `Close` before `End` is a failure.
pub trait Source: Endpoint {
    /// Stops `Data` and `End` until [`resume`](Self::resume).
    fn pause(&self);

    /// Undoes [`pause`](Self::pause).
    fn resume(&self);

    /// Starts or ends one pipe's wait for its destination. While any waits, the source is paused.
    fn set_held(&self, held: bool);

    /// Whether `End` has been emitted.
    fn has_ended(&self) -> bool;

    /// Says that its bytes have nowhere to go any more, because of `error`.
    fn abandon(&self, error: io::Error) {
        self.abort(error);
    }
}

/// Why a source is paused, if it is.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pause {
    by_user: bool,
    by_pipes: u16,
}

impl Pause {
    pub fn with_user(self, by_user: bool) -> Self {
        Self { by_user, ..self }
    }

    pub fn with_pipe(self, held: bool) -> Self {
        Self { by_pipes: self.by_pipes.saturating_add_signed(if held { 1 } else { -1 }), ..self }
    }

    #[cfg(feature = "http")]
    pub fn is_by_user(self) -> bool {
        self.by_user
    }

    #[inline]
    pub fn is_on(self) -> bool {
        self.by_user || self.by_pipes > 0
    }
}

/// Something that bytes go to, and that `pipe` takes. It emits `Drain`, `Flushed` and `Close`.
pub trait Sink: Endpoint {
    /// Takes all of `data`. False asks the caller to wait for `Drain` before writing more.
    fn write(&self, data: &[u8]) -> bool;

    /// False from a write that returned false until the `Drain` after it.
    fn has_room(&self) -> bool {
        true
    }

    /// Whether it is still open, but a write has come after its end.
    fn has_dropped_a_write(&self) -> bool {
        false
    }

    /// Says that nothing more will be written.
    fn end(&self);
}

impl<S: Sink> From<S> for Box<dyn Sink> {
    fn from(sink: S) -> Self {
        Box::new(sink)
    }
}

#[track_caller]
pub(crate) fn listen(
    endpoint: &(impl Endpoint + ?Sized),
    events: Events,
    callback: impl FnMut(Event<'_>) + 'static,
) -> bool {
    endpoint.add_listener(events, Rc::new(RefCell::new(callback)))
}

/// Listens for the first of `events` only.
#[track_caller]
pub(crate) fn listen_once(
    endpoint: &(impl Endpoint + ?Sized),
    events: Events,
    callback: impl FnOnce(Event<'_>) + 'static,
) -> bool {
    let mut callback = Some(callback);
    listen(endpoint, events | Events::ONCE, move |event| {
        if let Some(callback) = callback.take() {
            callback(event);
        }
    })
}

#[track_caller]
pub(crate) fn listen_for_close(
    endpoint: &impl Endpoint,
    callback: impl FnOnce(Option<&io::Error>) + 'static,
) {
    if let Some(outcome) = endpoint.outcome() {
        // A promise delivers it as a microtask, or not at all if the loop has gone.
        let outcome = Promise::resolved(outcome).describe_errors_with(|_| None);
        return outcome.then(|outcome| callback(outcome.err().as_ref()));
    }
    listen_once(endpoint, Events::CLOSE, |event| {
        if let Event::Close(error) = event {
            callback(error);
        }
    });
}

/// Gives a [`Source`] its everyday methods, as inherent ones so that users import no trait.
macro_rules! source_methods {
    () => {
        /// Calls `listener` with each piece that arrives. Until there is such a listener, the
        /// bytes wait. A piece can end anywhere, even inside a character.
        #[track_caller]
        pub fn on_data(&self, mut listener: impl FnMut(&[u8]) + 'static) {
            $crate::stream::endpoint::listen(self, $crate::stream::Events::DATA, move |event| {
                if let $crate::stream::Event::Data(data) = event {
                    listener(data);
                }
            });
        }

        /// Calls `listener` with each whole line. A line longer than
        /// [`MAX_LINE_BYTES`](crate::stream::MAX_LINE_BYTES) closes the source with an error.
        #[track_caller]
        pub fn on_line(&self, listener: impl FnMut($crate::stream::Line<'_>) + 'static) {
            self.on_line_up_to($crate::stream::MAX_LINE_BYTES, listener);
        }

        /// [`on_line`](Self::on_line) with a limit of your own.
        #[track_caller]
        pub fn on_line_up_to(
            &self,
            max_bytes: usize,
            listener: impl FnMut($crate::stream::Line<'_>) + 'static,
        ) {
            $crate::stream::lines::on_line(self, max_bytes, listener);
        }

        /// Like [`on_data`](Self::on_data), as UTF-8 text. A character that is split between
        /// pieces is kept whole, and invalid bytes become U+FFFD.
        #[track_caller]
        pub fn on_text(&self, listener: impl FnMut(&str) + 'static) {
            $crate::stream::text::on_text(self, listener);
        }

        /// Calls `listener` after the last byte, even if that has come already. With no data listener,
        /// this says that the bytes are not wanted, and they are discarded.
        #[track_caller]
        pub fn on_end(&self, listener: impl FnOnce() + 'static) {
            $crate::stream::reading::on_end(self, listener);
        }

        /// Calls `listener` when it is over, with the error if there was one. It is called even if
        /// that has happened already.
        #[track_caller]
        pub fn on_close(&self, listener: impl FnOnce(Option<&std::io::Error>) + 'static) {
            $crate::stream::endpoint::listen_for_close(self, listener);
        }

        /// [`on_close`](Self::on_close) as a promise. For a file that is being written, it says whether
        /// all of it was.
        #[must_use = "await it, or call `then`"]
        #[track_caller]
        pub fn closed(&self) -> $crate::Promise<std::io::Result<()>> {
            $crate::stream::reading::closed(self)
        }

        /// Resolves to the next piece, or to `None` after the last. Between calls the bytes wait, and
        /// in time so does the sender. Dropping the promise loses no bytes.
        #[must_use = "await it, or call `then`"]
        #[track_caller]
        pub fn next_chunk(
            &self,
        ) -> $crate::Promise<std::io::Result<Option<$crate::stream::Bytes>>> {
            $crate::stream::reading::next_chunk(self)
        }

        /// [`bytes`](Self::bytes) as UTF-8 text. As in browsers, a byte-order mark is dropped and
        /// invalid bytes become U+FFFD.
        #[track_caller]
        pub fn text(&self) -> $crate::Promise<std::io::Result<String>> {
            let decode = $crate::stream::collect::Collectable::text_decoder(self);
            self.bytes().map(|bytes| bytes.map(decode)).describe_errors()
        }

        /// The bytes as a `Stream` of chunks and an `AsyncRead`.
        /// *(feature `futures-io`)*
        #[cfg(feature = "futures-io")]
        pub fn reader(&self) -> $crate::stream::Reader {
            $crate::stream::Reader::new(self)
        }

        /// Stops the data and end events, and so in time the sender, until [`resume`](Self::resume).
        pub fn pause(&self) {
            $crate::stream::Source::pause(self);
        }

        /// Undoes [`pause`](Self::pause).
        pub fn resume(&self) {
            $crate::stream::Source::resume(self);
        }

        /// Writes all the bytes to `destination`, no faster than it takes them, and then ends it.
        ///
        /// Resolves to their number once they are flushed. If either end fails, both are torn
        /// down. The pipe runs whether or not the promise is kept, but giving up a wait for it, as
        /// a timeout does, tears it down too.
        #[track_caller]
        pub fn pipe(
            &self,
            destination: impl Into<Box<dyn $crate::stream::Sink>>,
        ) -> $crate::Promise<std::io::Result<u64>> {
            $crate::stream::pipe::pipe(Box::new(Clone::clone(self)), destination.into())
        }
    };
}
pub(crate) use source_methods;

/// Gives a [`Sink`] its everyday methods.
macro_rules! sink_methods {
    () => {
        /// Resolves when there is room to write, which is at once unless a write has returned false.
        /// It is an error if the other side has gone, so a loop that writes and awaits this ends.
        #[must_use = "await it, or call `then`"]
        #[track_caller]
        pub fn drained(&self) -> $crate::Promise<std::io::Result<()>> {
            $crate::stream::reading::drained(self)
        }
    };
}
pub(crate) use sink_methods;
