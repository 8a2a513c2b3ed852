//! All that goes out, and whose turn it is.
//!
//! A body's bytes need room in three places: their stream's window, the connection's window, and the
//! output. What finds none waits in its stream's queue. When there is room again, the streams that
//! wait take turns, a frame each, so a large download cannot starve a small reply. Other frames never wait.

use std::collections::VecDeque;
use std::time::Duration;

use super::StreamId;
use super::block::CONNECTION_FIELDS;
use super::flow::{INITIAL_WINDOW, SendWindow};
use super::frame::{self, MAX_PAYLOAD_BYTES};
use super::hpack::Encoder;
use super::limits::{Allowance, USEFUL_FRAME_BYTES};
use super::stream::{Sending, Stream, Streams};
use crate::http::message::Piece;
use crate::http::message::field_list::FieldList;

/// Where frames are written. It takes all that it is given.
pub(crate) trait Output {
    /// Returns false when it is full. Then [`Session::resume`](super::Session::resume) must follow
    /// when it has room again.
    fn write(&mut self, header: &[u8], payload: Piece<'_>) -> bool;
}

pub(super) struct Sender<O> {
    output: O,
    pub is_full: bool,
    /// The frames that have been written since the output filled up.
    pub unread_frames: u32,
    pub encoder: Encoder,
    block: Vec<u8>,
    pub window: SendWindow,
    /// The streams that have a queue and room in their own window, the next first.
    turns: VecDeque<StreamId>,
    /// The streams whose queue has emptied, until their owner is told.
    pub drained: Vec<StreamId>,
    /// The memory of all the queues.
    pub held_bytes: usize,
    /// It is here because frames that we send can earn some.
    pub idle_frames: Allowance,
}

impl<O: Output> Sender<O> {
    pub fn new(output: O) -> Self {
        Self {
            output,
            is_full: false,
            unread_frames: 0,
            encoder: Encoder::default(),
            block: Vec::new(),
            window: SendWindow::new(INITIAL_WINDOW),
            turns: VecDeque::new(),
            drained: Vec::new(),
            held_bytes: 0,
            idle_frames: Allowance::for_idle_frames(),
        }
    }

    #[inline]
    pub fn frame(&mut self, kind: u8, flags: u8, stream: StreamId, payload: Piece<'_>) {
        self.unread_frames += u32::from(self.is_full);
        self.is_full |=
            !self.output.write(&frame::header(kind, flags, stream, payload.len()), payload);
    }

    pub fn control(&mut self, kind: u8, flags: u8, stream: StreamId, payload: &[u8]) {
        self.frame(kind, flags, stream, Piece::Lent(payload));
    }

    /// Sends a block of fields: those in `first`, which begin with the pseudo-fields, and then `fields`.
    #[inline]
    pub fn headers<'a>(
        &mut self,
        stream: StreamId,
        first: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        fields: &FieldList,
        end_stream: bool,
    ) {
        let mut block = std::mem::take(&mut self.block);
        for (name, value) in first {
            self.encoder.encode(name.as_bytes(), value, &mut block);
        }
        for (name, value) in fields.iter().filter(|(name, value)| may_be_sent(name, value)) {
            self.encoder.encode(name, value.trim_ascii(), &mut block);
        }
        let (mut kind, mut flags) =
            (frame::HEADERS, if end_stream { frame::END_STREAM } else { 0 });
        let mut rest = &block[..];
        while rest.len() > MAX_PAYLOAD_BYTES {
            self.control(kind, flags, stream, &rest[..MAX_PAYLOAD_BYTES]);
            (kind, flags, rest) = (frame::CONTINUATION, 0, &rest[MAX_PAYLOAD_BYTES..]);
        }
        self.control(kind, flags | frame::END_HEADERS, stream, rest);
        block.clear();
        self.block = block;
    }

    /// Sends what there is room for and queues the rest. `trailers` are given with the last piece.
    #[inline]
    pub fn body<T>(
        &mut self,
        stream: &mut Stream<T>,
        mut piece: Piece<'_>,
        trailers: Option<&FieldList>,
        now: Duration,
    ) {
        // A buffer that others share is not freed with this stream, so it is not counted. Once a frame
        // has been cut from a buffer, it looks shared, so this is asked first.
        let own_buffer_bytes = match &piece {
            Piece::Shared(buffer) => Some(if buffer.is_unique() { buffer.len() } else { 0 }),
            Piece::Lent(_) => None,
        };
        if stream.queue.is_none() {
            while !piece.is_empty() && self.data_frame(stream, &mut piece, trailers, now) {}
            if piece.is_empty() {
                if let Some(trailers) = trailers {
                    self.finish(stream, trailers);
                }
                return;
            }
            stream.send_window.start_waiting(now);
        }
        let (chunk, queue) = (piece.into_shared(), stream.queue.get_or_insert_default());
        if !chunk.is_empty() {
            let held = size_of_val(&chunk) + own_buffer_bytes.unwrap_or(chunk.len());
            queue.bytes += chunk.len();
            self.held_bytes += held;
            queue.chunks.push_back((chunk, held));
        }
        if let Some(trailers) = trailers {
            (queue.trailers, stream.sending) = (trailers.clone(), Sending::Finishing);
        }
        self.ask_for_turn(stream, now);
    }

    pub fn ask_for_turn<T>(&mut self, stream: &mut Stream<T>, now: Duration) {
        if let Some(queue) = stream.queue.as_mut().filter(|_| stream.send_window.room() > 0)
            && !std::mem::replace(&mut queue.has_turn, true)
        {
            if self.turns.is_empty() && self.window.room() > 0 {
                self.window.start_waiting(now);
            }
            self.turns.push_back(stream.id);
        }
    }

    /// Lets the waiting streams take turns for as long as there is room.
    pub fn flush<T>(&mut self, streams: &mut Streams<T>, now: Duration) {
        while let Some(id) = self.turns.pop_front_if(|_| !self.is_full && self.window.room() > 0) {
            let Some(stream) = streams.get(id) else { continue };
            let Some(mut queue) = stream.queue.take() else { continue };
            let (chunk, held) = queue.chunks.pop_front().expect("an empty queue is removed");
            let is_last = stream.sending == Sending::Finishing && queue.chunks.is_empty();
            let (length, mut piece) = (chunk.len(), Piece::Shared(chunk));
            self.data_frame(stream, &mut piece, is_last.then_some(&queue.trailers), now);
            (queue.bytes, queue.has_turn) = (queue.bytes - (length - piece.len()), false);
            if piece.is_empty() {
                self.held_bytes -= held;
            } else {
                queue.chunks.push_front((piece.into_shared(), held));
            }

            if queue.bytes > 0 {
                stream.queue = Some(queue);
                self.ask_for_turn(stream, now);
            } else {
                if is_last {
                    self.finish(stream, &queue.trailers);
                }
                self.drained.push(id);
            }
        }
    }

    pub fn drop_queue<T>(&mut self, stream: &mut Stream<T>) {
        if let Some(queue) = stream.queue.take() {
            self.held_bytes -= queue.chunks.iter().map(|(_, held)| held).sum::<usize>();
            self.turns.retain(|id| *id != stream.id);
        }
    }

    pub fn shrink(&mut self) {
        (self.block, self.turns, self.drained) = Default::default();
    }

    /// Sends the start of `piece` as one frame. Returns false if there is no room for any of it.
    #[inline]
    fn data_frame<T>(
        &mut self,
        stream: &mut Stream<T>,
        piece: &mut Piece<'_>,
        trailers: Option<&FieldList>,
        now: Duration,
    ) -> bool {
        let room = self.window.room().min(stream.send_window.room()).min(MAX_PAYLOAD_BYTES);
        if room == 0 || self.is_full {
            return false;
        }
        let data = piece.split_to(room.min(piece.len()));
        self.window.spend(data.len(), now);
        stream.send_window.spend(data.len(), now);
        if piece.is_empty() || data.len() >= USEFUL_FRAME_BYTES {
            // A peer that opens its window a few bytes at a time earns nothing by it.
            self.idle_frames.reward_useful_frame();
        }
        let ends = piece.is_empty() && trailers.is_some_and(|it| it.lines().is_empty());
        if ends {
            stream.sending = Sending::Ended;
        }
        self.frame(frame::DATA, if ends { frame::END_STREAM } else { 0 }, stream.id, data);
        true
    }

    /// Ends a stream whose body has all gone, unless its last frame has done that.
    #[inline]
    fn finish<T>(&mut self, stream: &mut Stream<T>, trailers: &FieldList) {
        match std::mem::replace(&mut stream.sending, Sending::Ended) {
            Sending::Ended => {}
            _ if trailers.lines().is_empty() => {
                self.control(frame::DATA, frame::END_STREAM, stream.id, &[])
            }
            _ => self.headers(stream.id, [], trailers, true),
        }
    }
}

/// A program that was written for HTTP/1 may set fields that would make the message malformed.
#[inline]
fn may_be_sent(name: &[u8], value: &[u8]) -> bool {
    let is = |other: &str| name.eq_ignore_ascii_case(other.as_bytes());
    !CONNECTION_FIELDS.into_iter().any(is) && (!is("te") || value.trim_ascii() == b"trailers")
}
