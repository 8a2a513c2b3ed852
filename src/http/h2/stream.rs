//! A stream's states (RFC 9113, 5.1), and the table of those that are in use.
//!
//! Each direction goes its own way, and the stream is *closed* when both have ended. A reset ends both.
//!
//! ```text
//! receiving:  Head ─▶ Body ─▶ Ended        sending:  Body ─▶ Finishing ─▶ Ended
//! ```
//!
//! A stream that is not in the table is *idle* if its number has not been reached yet, and otherwise closed.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use super::flow::{ReceiveWindow, SendWindow};
use super::{Code, Fault, StreamId};
use crate::http::message::field_list::FieldList;

/// How many of our own resets are remembered. Frames that were on their way for those are ignored.
const REMEMBERED_RESETS: usize = 1024;

pub(super) struct Stream<T> {
    pub id: StreamId,
    /// Whatever the server or the client keeps for it.
    pub owner: Option<T>,
    pub receiving: Receiving,
    pub receive_window: ReceiveWindow,
    /// What is left of the `Content-Length` that the peer has announced.
    pub expected_bytes: Option<u64>,
    /// The request was a `HEAD`, so the response's length is not that of its body.
    pub expects_no_body: bool,
    pub sending: Sending,
    pub send_window: SendWindow,
    /// There while anything waits for a window or for the connection.
    pub queue: Option<Box<SendQueue>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Receiving {
    Head,
    Body,
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sending {
    Body,
    /// The last piece has been written, and is in the queue.
    Finishing,
    Ended,
}

#[derive(Default)]
pub(super) struct SendQueue {
    /// Each with the memory that is freed when all of it has gone.
    pub chunks: VecDeque<(Bytes, usize)>,
    pub bytes: usize,
    /// They are kept as text, because a block must be sent as soon as it is encoded.
    pub trailers: FieldList,
    /// It is in the sender's list of those that wait for their turn.
    pub has_turn: bool,
}

impl<T> Stream<T> {
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.receiving == Receiving::Ended && self.sending == Sending::Ended
    }

    /// Notes that `bytes` of the body have come, which may be its last.
    #[inline]
    pub fn receive_body(&mut self, bytes: usize, is_last: bool) -> Result<(), Fault> {
        if let Some(expected) = &mut self.expected_bytes {
            let left = expected.checked_sub(bytes as u64).filter(|left| *left == 0 || !is_last);
            let reason = "a body does not fit its Content-Length";
            *expected = left.ok_or(Fault::of_stream(self.id, Code::PROTOCOL_ERROR, reason))?;
        }
        self.receiving = if is_last { Receiving::Ended } else { Receiving::Body };
        Ok(())
    }
}

/// What is known of a stream that is not in the table, or that is closed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Absent {
    Idle,
    /// A higher number was used first, so this one can never be.
    Skipped,
    ResetByUs,
    Closed,
}

pub(super) struct Streams<T> {
    /// In the order of their numbers, which is the order in which they were opened.
    table: VecDeque<Stream<T>>,
    /// The highest number that has been used.
    pub last_id: StreamId,
    skipped: Range<StreamId>,
    reset_by_us: VecDeque<StreamId>,
    /// The peer's setting for the windows of new streams.
    pub initial_send_window: u32,
}

impl<T> Streams<T> {
    pub fn new(initial_send_window: u32) -> Self {
        let (table, last_id, skipped, reset_by_us) = Default::default();
        Self { table, last_id, skipped, reset_by_us, initial_send_window }
    }

    /// Makes `id` and all below it cease to be idle.
    #[inline]
    pub fn use_id(&mut self, id: StreamId) {
        if id > self.last_id + 2 {
            self.skipped = self.last_id + 1..id;
        }
        self.last_id = id;
    }

    /// Opens the stream whose number was used last.
    #[inline]
    pub fn open(&mut self, owner: Option<T>) -> &mut Stream<T> {
        self.table.push_back_mut(Stream {
            id: self.last_id,
            owner,
            receiving: Receiving::Head,
            receive_window: ReceiveWindow::new(),
            expected_bytes: None,
            expects_no_body: false,
            sending: Sending::Body,
            send_window: SendWindow::new(self.initial_send_window),
            queue: None,
        })
    }

    #[inline]
    pub fn get(&mut self, id: StreamId) -> Option<&mut Stream<T>> {
        self.position(id).map(|position| &mut self.table[position])
    }

    #[inline]
    pub fn remove(&mut self, id: StreamId) -> Option<Stream<T>> {
        self.table.remove(self.position(id)?)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn iter(&mut self) -> impl Iterator<Item = &mut Stream<T>> {
        self.table.iter_mut()
    }

    pub fn remember_reset(&mut self, id: StreamId) {
        if self.reset_by_us.len() == REMEMBERED_RESETS {
            self.reset_by_us.pop_front();
        }
        self.reset_by_us.push_back(id);
    }

    /// An idle stream is one whose number has not been reached. An even number would be a server's
    /// push, so those are idle for ever.
    #[inline]
    pub fn is_idle(&self, id: StreamId) -> bool {
        id > self.last_id || id.is_multiple_of(2)
    }

    pub fn absent(&self, id: StreamId) -> Absent {
        if self.is_idle(id) {
            Absent::Idle
        } else if self.reset_by_us.contains(&id) {
            Absent::ResetByUs
        } else if self.skipped.contains(&id) {
            Absent::Skipped
        } else {
            Absent::Closed
        }
    }

    pub fn shrink(&mut self) {
        self.table.shrink_to_fit();
    }

    #[inline]
    fn position(&self, id: StreamId) -> Option<usize> {
        self.table.binary_search_by_key(&id, |stream| stream.id).ok()
    }
}
