//! One connection's state, for a server or a client, and the calls by which a message is sent.
//!
//! Give each frame to [`Session::receive`], and act on the [`Event`] that it returns. A stream stays in
//! the table, even once it has closed, until its owner calls [`Session::release`].

#[cfg(feature = "fetch")]
mod client;
mod receive;

use std::time::Duration;

use super::block::Block;
use super::flow::{INITIAL_WINDOW, MAX_WINDOW, ReceiveWindow};
use super::hpack::Decoder;
use super::limits::Allowance;
use super::sender::{Output, Sender};
use super::stream::{Receiving, Sending, Streams};
use super::{Code, Fault, Limits, StreamId, frame};
use crate::http::HeadLimits;
use crate::http::message::Piece;
use crate::http::message::field_list::FieldList;

/// Its bytes are given back as they arrive, so that one stream which is not being read cannot hold up
/// the others. The windows of the streams are what bounds memory.
const CONNECTION_WINDOW: u32 = 16 * 1024 * 1024;

const HEADER_TABLE_SIZE: u16 = 1;
const ENABLE_PUSH: u16 = 2;
const MAX_CONCURRENT_STREAMS: u16 = 3;
const INITIAL_WINDOW_SIZE: u16 = 4;
const MAX_FRAME_SIZE: u16 = 5;
const MAX_HEADER_LIST_SIZE: u16 = 6;

/// The payload of the ping that times a graceful close.
const CLOSING_PING: [u8; 8] = *b"closing.";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Server,
    Client,
}

#[cfg_attr(not(feature = "fetch"), expect(dead_code, reason = "only a client reads some fields"))]
pub(crate) enum Event<'a> {
    /// A client has opened a stream. Its fields are in [`Session::block`], as for the next two.
    Request { stream: StreamId, has_ended: bool },
    /// A status below 200 is an interim one, and another response follows.
    Response { stream: StreamId, status: u16, has_ended: bool },
    /// They end the stream.
    Trailers { stream: StreamId },
    /// Call [`Session::consume`] as it is used, or the peer will stop sending.
    Data { stream: StreamId, data: &'a [u8], has_ended: bool },
    /// The peer has reset the stream.
    Reset { stream: StreamId, code: Code },
    /// We have reset the stream that the fault names.
    Failed(Fault),
    /// The peer is closing, and has processed no stream after `last_stream`.
    GoAway { last_stream: StreamId, code: Code },
}

/// The steps of a graceful close (6.8).
#[derive(Clone, Copy, PartialEq)]
enum Closing {
    No,
    /// The peer has been warned, but requests may still be on their way.
    Announced,
    /// No stream after this one is taken.
    After(StreamId),
}

/// A block of fields that goes on in `CONTINUATION` frames.
struct UnfinishedBlock {
    start: BlockStart,
    bytes: Vec<u8>,
    continuations: usize,
    began_at: Duration,
}

#[derive(Clone, Copy)]
struct BlockStart {
    stream: StreamId,
    end_stream: bool,
    depends_on_itself: bool,
}

/// `T` is what the owner keeps for each stream.
pub(crate) struct Session<T, O> {
    role: Role,
    limits: Limits,
    head_limits: HeadLimits,
    streams: Streams<T>,
    sender: Sender<O>,
    window: ReceiveWindow,
    decoder: Decoder,
    pub block: Block,
    unfinished: Option<Box<UnfinishedBlock>>,
    /// How many streams the peer lets us open. It is `None` until its first settings have come.
    pub peer_max_streams: Option<u32>,
    resets: Allowance,
    closing: Closing,
}

impl<T, O: Output> Session<T, O> {
    /// Sends our settings. A client must have sent the [`PREFACE`](super::PREFACE) first.
    pub fn new(role: Role, limits: Limits, head_limits: HeadLimits, output: O) -> Self {
        let mut session = Self {
            role,
            limits,
            head_limits,
            streams: Streams::new(INITIAL_WINDOW),
            sender: Sender::new(output),
            window: ReceiveWindow::new(),
            decoder: Decoder::default(),
            block: Block::default(),
            unfinished: None,
            peer_max_streams: None,
            resets: Allowance::for_resets(limits.max_resets),
            closing: Closing::No,
        };
        let settings = [
            if role == Role::Server {
                (MAX_CONCURRENT_STREAMS, limits.max_streams)
            } else {
                (ENABLE_PUSH, 0)
            },
            (MAX_HEADER_LIST_SIZE, head_limits.max_bytes.try_into().unwrap_or(u32::MAX)),
        ];
        let encode =
            |(id, value): (u16, u32)| [&id.to_be_bytes()[..], &value.to_be_bytes()].concat();
        session.sender.control(frame::SETTINGS, 0, 0, &settings.map(encode).concat());
        session.window.size = CONNECTION_WINDOW;
        session.release_connection_window(0);
        session
    }

    /// A server's stream has no owner until it is given one here.
    #[inline]
    pub fn owner(&mut self, id: StreamId) -> Option<&mut Option<T>> {
        self.streams.get(id).map(|stream| &mut stream.owner)
    }

    pub fn owners(&mut self) -> impl Iterator<Item = &T> {
        self.streams.iter().filter_map(|stream| stream.owner.as_ref())
    }

    #[inline]
    pub fn stream_count(&self) -> usize {
        self.streams.len()
    }

    /// Sends a head: the fields in `first`, which begin with the pseudo-fields, and then `fields`.
    #[inline]
    pub fn send_head<'a>(
        &mut self,
        id: StreamId,
        first: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        fields: &FieldList,
        end_stream: bool,
    ) {
        if let Some(stream) = self.streams.get(id).filter(|stream| stream.sending == Sending::Body)
        {
            stream.sending = if end_stream { Sending::Ended } else { Sending::Body };
            self.sender.headers(id, first, fields, end_stream);
        }
    }

    /// Sends a piece of a body, which is the last if `trailers` are given. Returns how many of the
    /// stream's bytes have to wait. When they have gone, [`next_drained`](Self::next_drained) says so.
    #[inline]
    pub fn send_body(
        &mut self,
        id: StreamId,
        piece: Piece<'_>,
        trailers: Option<&FieldList>,
        now: Duration,
    ) -> usize {
        let Some(stream) = self.streams.get(id).filter(|stream| stream.sending == Sending::Body)
        else {
            return 0;
        };
        self.sender.body(stream, piece, trailers, now);
        stream.queue.as_ref().map_or(0, |queue| queue.bytes)
    }

    /// Says that the output has room again.
    pub fn resume(&mut self, now: Duration) {
        (self.sender.is_full, self.sender.unread_frames) = (false, 0);
        self.sender.flush(&mut self.streams, now);
    }

    /// A stream whose waiting bytes have all gone.
    #[inline]
    pub fn next_drained(&mut self) -> Option<StreamId> {
        while let Some(id) = self.sender.drained.pop() {
            // Its owner may have written more since. Then it is listed again when that has gone.
            if !self.is_waiting(id) {
                return Some(id);
            }
        }
        None
    }

    /// Says that `bytes` of a body have been taken. The first call also opens the stream's full window.
    pub fn consume(&mut self, id: StreamId, bytes: usize) {
        if let Some(stream) = self.streams.get(id) {
            stream.receive_window.size =
                self.limits.stream_window.clamp(INITIAL_WINDOW, MAX_WINDOW);
            self.release_stream_window(id, bytes);
        }
    }

    /// A client that lets its responses finish may reset a stream for each, so a busy proxy that
    /// cancels some of its requests is not taken for an attacker.
    #[inline]
    pub fn note_whole_response(&mut self) {
        self.resets.reward(1);
    }

    /// Ends a stream in both directions, unless it is closed. What it has queued is dropped.
    #[inline]
    pub fn reset(&mut self, id: StreamId, code: Code) {
        if self.close_stream(id) {
            self.send_reset(id, code);
        }
    }

    /// Takes a stream out of the table. If it is still open, it is reset with `code`.
    #[inline]
    pub fn release(&mut self, id: StreamId, code: Code) -> Option<T> {
        self.reset(id, code);
        self.streams.remove(id)?.owner
    }

    /// Whether a stream has bytes that are waiting to be sent.
    pub fn is_waiting(&mut self, id: StreamId) -> bool {
        self.streams.get(id).is_some_and(|stream| stream.queue.is_some())
    }

    /// Since when a stream's bytes have been waiting for a window that the peer keeps shut. If they
    /// only wait for the output, its own time limit applies.
    pub fn stalled_since(&mut self, id: StreamId) -> Option<Duration> {
        let stream = self.streams.get(id).filter(|stream| stream.queue.is_some())?;
        match (&stream.send_window, &self.sender.window) {
            (own, _) if own.room() == 0 => Some(own.stalled_since),
            (own, shared) => {
                (shared.room() == 0).then(|| shared.stalled_since.max(own.stalled_since))
            }
        }
    }

    /// When the block of fields began that the peer has yet to finish. It holds up every stream.
    pub fn unfinished_block_since(&self) -> Option<Duration> {
        self.unfinished.as_ref().map(|block| block.began_at)
    }

    /// The memory of what waits to be sent, and of blocks of fields.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        let unfinished = self.unfinished.as_ref().map_or(0, |block| block.bytes.capacity());
        self.sender.held_bytes + unfinished + self.block.heap_bytes()
    }

    /// Frees the buffers of a connection that has no streams.
    pub fn shrink(&mut self) {
        self.block = Block::default();
        self.streams.shrink();
        self.sender.shrink();
    }

    /// Asks the peer to open no more streams. Those that are on their way are still taken, until a
    /// ping has gone there and back, or [`stop_accepting`](Self::stop_accepting) is called.
    pub fn announce_close(&mut self) {
        if self.closing == Closing::No {
            self.go_away(MAX_WINDOW, Code::NO_ERROR, "");
            self.closing = Closing::Announced;
            self.sender.control(frame::PING, 0, 0, &CLOSING_PING);
        }
    }

    /// Tells the peer which stream is the last. It may safely send any later ones elsewhere.
    pub fn stop_accepting(&mut self) {
        if self.is_accepting() {
            self.go_away(self.streams.last_id, Code::NO_ERROR, "");
        }
    }

    #[inline]
    pub fn is_accepting(&self) -> bool {
        !matches!(self.closing, Closing::After(_))
    }

    /// Ends the connection for a fault that the owner has found.
    pub fn fail(&mut self, code: Code, reason: &'static str) -> Fault {
        self.go_away(self.streams.last_id, code, reason);
        Fault::of_connection(code, reason)
    }

    fn go_away(&mut self, last_stream: StreamId, code: Code, reason: &str) {
        // The number is that of the peer's last stream, and it must never rise.
        let last_stream = match self.closing {
            _ if self.role == Role::Client => 0,
            Closing::After(earlier) => earlier,
            _ => last_stream,
        };
        self.closing = Closing::After(last_stream);
        let payload =
            [&last_stream.to_be_bytes(), &code.0.to_be_bytes(), reason.as_bytes()].concat();
        self.sender.control(frame::GOAWAY, 0, 0, &payload);
    }

    /// Closes a stream without telling the peer. Returns whether it was open.
    #[inline]
    pub fn close_stream(&mut self, id: StreamId) -> bool {
        let Some(stream) = self.streams.get(id).filter(|it| !it.is_closed()) else { return false };
        (stream.receiving, stream.sending) = (Receiving::Ended, Sending::Ended);
        self.sender.drop_queue(stream);
        true
    }

    fn release_stream_window(&mut self, id: StreamId, bytes: usize) {
        if let Some(stream) = self.streams.get(id).filter(|it| it.receiving != Receiving::Ended)
            && let Some(increment) = stream.receive_window.release(bytes)
        {
            self.sender.control(frame::WINDOW_UPDATE, 0, id, &increment.to_be_bytes());
        }
    }

    fn release_connection_window(&mut self, bytes: usize) {
        if let Some(increment) = self.window.release(bytes) {
            self.sender.control(frame::WINDOW_UPDATE, 0, 0, &increment.to_be_bytes());
        }
    }

    fn send_reset(&mut self, id: StreamId, code: Code) {
        self.streams.remember_reset(id);
        self.sender.control(frame::RST_STREAM, 0, id, &code.0.to_be_bytes());
    }
}
