//! Who is reading a socket, for an owner that must decide whether its input can still find a taker.

use super::driver::Stream;
use super::{Events, Socket};

pub(crate) struct Readers {
    /// A listener takes the input, or has said that it is to be discarded.
    pub is_listening: bool,
    pub reads_by_chunk: bool,
    pub is_paused: bool,
}

impl Socket {
    /// `None` once it has closed.
    pub(crate) fn readers(&self) -> Option<Readers> {
        let stream = self.0.get::<Stream>().filter(|_| !self.is_closed())?;
        let state = stream.state.borrow();
        let (wanted, input) = (stream.wanted(&state), &state.input);
        let is_discarding = wanted.has(Events::END) && !input.is_claimed;
        Some(Readers {
            is_listening: wanted.has(Events::DATA) || is_discarding,
            reads_by_chunk: input.is_claimed,
            is_paused: input.pause.is_on(),
        })
    }

    /// Stands in for an event that says that the end may have come.
    pub(crate) fn read_what_is_left(&self) {
        self.change(|state| state.input.read_what_is_left());
    }
}
