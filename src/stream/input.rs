//! The reading half of a socket.
//!
//! A socket reads once each time it is served, into a buffer that all sockets share, and lends
//! the bytes to its listeners. If more may be waiting it is served again in the next turn, so a
//! flood from one peer cannot keep the others waiting. Only a read of zero bytes is the end.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::ControlFlow;

use super::decode::decode_all;
use super::driver::{Link, State, Stream};
use super::endpoint::Pause;
use super::lines::first_line_length;
use super::output::Ending;
use super::pipe::closed_early;
use super::read_buffer::ReadBuffer;
use super::reading::Past;
use super::{Event, Events, Socket};
use crate::Readiness;

/// Stashed bytes are offered this many at a time, which bounds the copying when a protocol takes
/// one message and puts the rest back.
const STASH_PIECE_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub(super) struct Input {
    /// Bytes that were read but not used. They come before any in the kernel.
    #[expect(
        clippy::box_collection,
        reason = "rarely there, and boxed it takes a quarter of the room"
    )]
    stash: Option<Box<VecDeque<u8>>>,
    /// An event has come, and no read since has shown the transport to be drained.
    pub readable: bool,
    /// The end, an error or urgent data is waiting. None of them raises a second event, and a
    /// read stops short of each, so from now on only `WouldBlock` means drained.
    more_than_data: bool,
    pub made_progress: bool,
    pub restarts_idle_time: bool,
    /// Only `restarts_idle_time` counts against the idle limit, and not bytes that move.
    pub idle_is_manual: bool,
    /// A reader takes it a chunk at a time, so it is wanted even while nothing listens.
    pub is_claimed: bool,
    pub has_delivered: bool,
    has_discarded: bool,
    pub protocol_wants: Events,
    pub pause: Pause,
    /// A failure overrides the pause, so that what had arrived is not lost with the socket.
    pub reads_after_failure: bool,
    /// The end has arrived, though it may lie behind bytes that are yet to be read.
    pub peer_finished: bool,
    pub ended: bool,
    /// A protocol with framing of its own need not care, but a reader of all the bytes must.
    end_is_unproven: bool,
    pub allow_half_open: bool,
    pub has_dropped_a_write: bool,
    pub just_connected: bool,
    pub close_announced: bool,
}

/// What a socket would do with input.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    Deliver,
    Discard,
    /// Nobody reads, but the peer seems to have gone. One byte tells whether it left any behind.
    Probe,
}

impl Input {
    pub fn remember(&mut self, readiness: Readiness) {
        self.readable |= readiness.readable;
        self.made_progress |= readiness.read_closed && !self.peer_finished;
        self.peer_finished |= readiness.read_closed;
        self.more_than_data |= readiness.read_closed || readiness.error || readiness.priority;
    }

    pub fn read_what_is_left(&mut self) {
        (self.readable, self.more_than_data) = (true, true);
    }

    pub fn has_some(&self) -> bool {
        self.readable || self.stash.is_some()
    }

    /// Puts `bytes` into the stash, behind its first `offset` bytes.
    pub fn stash(&mut self, offset: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            let stash = self.stash.get_or_insert_default();
            stash.rotate_left(offset);
            stash.extend(bytes);
            stash.rotate_right(offset + bytes.len());
        }
    }

    fn stashed(&self) -> usize {
        self.stash.as_ref().map_or(0, |stash| stash.len())
    }
}

impl State {
    pub fn demand(&self, wanted: Events) -> Option<Demand> {
        let input = &self.input;
        if input.ended || !matches!(self.link, Link::Open(_)) {
            None
        } else if wanted.has(Events::DATA) {
            let despite_pause = input.reads_after_failure && self.error.is_some();
            (!input.pause.is_on() || despite_pause).then_some(Demand::Deliver)
        } else if !input.is_claimed
            && (matches!(self.output.ending, Ending::Asked | Ending::Done)
                || (wanted.has(Events::END) && !input.pause.is_on()))
        {
            Some(Demand::Discard)
        } else {
            (input.more_than_data && input.stash.is_none() && !input.pause.is_on())
                .then_some(Demand::Probe)
        }
    }

    /// Whether only input that nobody is reading keeps it open.
    #[inline]
    pub fn is_lingering(&self, wanted: Events) -> bool {
        let only_the_end_is_wanted = self.input.is_claimed && wanted.has(Events::END);
        (self.output.ending == Ending::Done || only_the_end_is_wanted || self.error.is_some())
            && !wanted.has(Events::DATA)
    }

    /// What became of the input, if no more of it can be read whole.
    pub fn past(&self, is_over: bool) -> Option<Past> {
        let Input { ended, has_delivered, has_discarded, .. } = self.input;
        Some(match (ended, has_discarded) {
            (_, true) => {
                Past::Lost(io::Error::other("the input was discarded, since nothing read it"))
            }
            (true, _) if self.input.end_is_unproven => Past::Lost(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the connection ended without TLS's close_notify, so the data may be cut short",
            )),
            (true, _) if has_delivered && !self.input.is_claimed => Past::Read,
            (true, _) => Past::Empty,
            _ if is_over => Past::Lost(closed_early("source", self.error.as_ref())),
            _ => return None,
        })
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(stash) = &mut self.input.stash {
            let piece = buffer.len().min(STASH_PIECE_BYTES).min(stash.len());
            stash.read_exact(&mut buffer[..piece])?;
            self.input.stash.take_if(|stash| stash.is_empty());
            return Ok(piece);
        }
        let Link::Open(transport) = &mut self.link else { return Ok(0) };
        let count = transport.read(buffer)?;
        self.input.end_is_unproven = count == 0 && transport.end_is_unproven();
        if count < buffer.len() && !self.input.more_than_data && transport.short_read_drains() {
            self.input.readable = false;
        }
        self.input.made_progress = true;
        Ok(count)
    }
}

impl Stream {
    pub fn read_once(&self) {
        let state = self.state.borrow();
        if let Some(demand) = state.demand(self.wanted(&state))
            && state.input.has_some()
        {
            drop(state);
            ReadBuffer::with_shared(|buffer| self.read_into(buffer, demand));
        }
    }

    fn read_into(&self, buffer: &mut [u8], demand: Demand) {
        let mut state = self.state.borrow_mut();
        let room = match demand {
            // What a probe finds is the next chunk of a reader that is between two reads.
            Demand::Probe if state.input.is_claimed => STASH_PIECE_BYTES,
            Demand::Probe => 1,
            Demand::Deliver | Demand::Discard => buffer.len(),
        };
        match (state.read(&mut buffer[..room]), demand) {
            (Ok(0), _) => {
                drop(state);
                self.reach_end();
            }
            (Ok(count), Demand::Deliver) => {
                let socket = Socket(state.watcher);
                drop(state);
                self.deliver(socket, &buffer[..count]);
            }
            (Ok(count), Demand::Probe) => state.input.stash(0, &buffer[..count]),
            (Ok(_), Demand::Discard) => state.input.has_discarded = true,
            (Err(error), _) => match error.kind() {
                io::ErrorKind::WouldBlock => state.input.readable = false,
                io::ErrorKind::Interrupted => {}
                _ => state.close(Some(error)),
            },
        }
    }

    fn deliver(&self, socket: Socket, bytes: &[u8]) {
        let stashed_before = self.state.borrow().input.stashed();
        decode_all(socket, bytes, |input| {
            let by_line = self.wanted(&self.state.borrow()).has(Events::BY_LINE);
            let piece;
            (piece, *input) =
                input.split_at(if by_line { first_line_length(input) } else { input.len() });
            self.emit(Event::Data(piece));

            let mut state = self.state.borrow_mut();
            state.input.has_delivered = true;
            let put_back = state.input.stashed() - stashed_before;
            if put_back == 0 && state.demand(self.wanted(&state)) == Some(Demand::Deliver) {
                return ControlFlow::Continue(());
            }
            // What a listener has put back comes before the rest of this read.
            state.input.stash(put_back, std::mem::take(input));
            ControlFlow::Break(())
        });
    }

    fn reach_end(&self) {
        let mut state = self.state.borrow_mut();
        // A reset is reported once, and reads give zero after that. But a broken pipe means that
        // the peer had finished in good order before our write failed.
        if state.error.as_ref().is_some_and(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            return state.close(None);
        }
        state.input.ended = true;
        drop(state);

        self.emit(Event::End);
        let mut state = self.state.borrow_mut();
        if !state.input.allow_half_open {
            state.end();
        }
    }
}
