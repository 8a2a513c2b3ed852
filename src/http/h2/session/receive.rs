//! What each frame that arrives means, in the state that its stream and the connection are in
//! (RFC 9113, 3.4, 5 and 6).

use std::time::Duration;

use super::{
    BlockStart, CLOSING_PING, Closing, ENABLE_PUSH, Event, HEADER_TABLE_SIZE, INITIAL_WINDOW_SIZE,
    MAX_CONCURRENT_STREAMS, MAX_FRAME_SIZE, Role, Session, UnfinishedBlock,
};
use crate::http::h2::flow::MAX_WINDOW;
use crate::http::h2::frame::{self, Frame, MAX_PAYLOAD_BYTES};
use crate::http::h2::limits::{USEFUL_FRAME_BYTES, max_continuations, max_unread_frames, too_much};
use crate::http::h2::stream::{Absent, Receiving, Sending, Stream, Streams};
use crate::http::h2::{Code, Fault, Output, StreamId};

type Outcome<'a> = Result<Option<Event<'a>>, Fault>;

impl<T, O: Output> Session<T, O> {
    /// An error has ended the connection, and the peer has been told of it.
    #[inline]
    pub fn receive<'a>(&mut self, frame: Result<Frame<'a>, Fault>, now: Duration) -> Outcome<'a> {
        let outcome = if self.sender.unread_frames > max_unread_frames(self.limits.max_streams) {
            Err(too_much("the peer reads none of our answers"))
        } else {
            match self.interpret(frame, now) {
                Err(fault) if fault.stream != 0 => self.fail_stream(fault, now),
                outcome => outcome,
            }
        };
        outcome.inspect_err(|fault| self.go_away(self.streams.last_id, fault.code, fault.reason))
    }

    #[inline]
    fn interpret<'a>(&mut self, frame: Result<Frame<'a>, Fault>, now: Duration) -> Outcome<'a> {
        if let Some(block) = self.unfinished.take() {
            return self.continue_block(block, frame, now);
        }
        let frame = frame?;
        if self.peer_max_streams.is_none() && !matches!(frame, Frame::Settings(_)) {
            return Err(Fault::protocol("the first frame must be SETTINGS"));
        }
        match frame {
            Frame::Headers { stream, fragment, end_stream, end_headers, depends_on_itself } => {
                let start = BlockStart { stream, end_stream, depends_on_itself };
                if end_headers {
                    return self.on_block(start, fragment, now);
                }
                let bytes = fragment.to_vec();
                let block = UnfinishedBlock { start, bytes, continuations: 0, began_at: now };
                self.unfinished = Some(Box::new(block));
                Ok(None)
            }
            Frame::Continuation { .. } => Err(Fault::protocol("there is no block to continue")),
            Frame::Data { stream, data, length, end_stream } => {
                self.on_data(stream, data, length, end_stream, now)
            }
            Frame::Reset { stream, code } => self.on_reset(stream, code, now),
            _ => self.on_control_frame(frame, now),
        }
    }

    /// These frames move no message, so a peer may send only so many.
    fn on_control_frame<'a>(&mut self, frame: Frame<'_>, now: Duration) -> Outcome<'a> {
        self.sender.idle_frames.spend(now)?;
        match frame {
            Frame::Settings(settings) => self.on_settings(settings, now)?,
            Frame::WindowUpdate { stream, increment } => {
                self.on_increment(stream, increment, now)?
            }
            Frame::Ping { payload, is_ack: false } => {
                self.sender.control(frame::PING, frame::ACK, 0, &payload);
            }
            Frame::Ping { payload: CLOSING_PING, .. } if self.closing == Closing::Announced => {
                self.stop_accepting();
            }
            Frame::GoAway { last_stream, code } => {
                return Ok(Some(Event::GoAway { last_stream, code }));
            }
            _ => {}
        }
        Ok(None)
    }

    /// No other frame may come between the fragments of a block, since all streams share one table.
    #[cold]
    fn continue_block<'a>(
        &mut self,
        mut block: Box<UnfinishedBlock>,
        frame: Result<Frame<'_>, Fault>,
        now: Duration,
    ) -> Outcome<'a> {
        let (fragment, end_headers) = match frame {
            Ok(Frame::Continuation { stream, fragment, end_headers })
                if stream == block.start.stream =>
            {
                (fragment, end_headers)
            }
            Err(fault) if fault.stream == 0 => return Err(fault),
            _ => return Err(Fault::protocol("a block of fields was interrupted")),
        };
        block.continuations += 1;
        if block.continuations > max_continuations(self.head_limits.max_bytes) {
            return Err(too_much("a block of fields has too many frames"));
        }
        block.bytes.extend_from_slice(fragment);
        if end_headers {
            return self.on_block(block.start, &block.bytes, now);
        }
        self.unfinished = Some(block);
        Ok(None)
    }

    #[inline]
    fn on_block<'a>(&mut self, start: BlockStart, bytes: &[u8], now: Duration) -> Outcome<'a> {
        let BlockStart { stream: id, end_stream: has_ended, .. } = start;
        let block = &mut self.block;
        block.clear();
        self.decoder.decode(bytes, |field| block.add(field, self.head_limits))?;
        if self.role == Role::Server && id > self.streams.last_id && id % 2 == 1 {
            return self.on_request(start);
        }

        let malformed = |reason| Fault::of_stream(id, Code::PROTOCOL_ERROR, reason);
        let Some(stream) = receiving(&mut self.streams, id, true)? else {
            self.sender.idle_frames.spend(now)?;
            return Ok(None);
        };
        if start.depends_on_itself {
            return Err(frame::depends_on_itself(id));
        }
        if stream.receiving == Receiving::Body {
            block.check_trailers().map_err(malformed)?;
            require(has_ended, malformed("trailers must end their stream"))?;
            stream.receive_body(0, true)?;
            return Ok(Some(Event::Trailers { stream: id }));
        }
        let status = block.check_response().map_err(malformed)?;
        if status >= 200 {
            let has_no_body = stream.expects_no_body || matches!(status, 204 | 304);
            stream.expected_bytes = if has_no_body { Some(0) } else { block.content_length() };
            stream.receive_body(0, has_ended)?;
        } else if has_ended {
            return Err(malformed("an interim response ends its stream"));
        }
        Ok(Some(Event::Response { stream: id, status, has_ended }))
    }

    #[inline]
    fn on_request<'a>(&mut self, start: BlockStart) -> Outcome<'a> {
        let BlockStart { stream: id, end_stream: has_ended, depends_on_itself } = start;
        self.streams.use_id(id);
        if self.is_full() || !self.is_accepting() {
            return Err(Fault::of_stream(id, Code::REFUSED_STREAM, "no further stream is taken"));
        } else if depends_on_itself {
            return Err(frame::depends_on_itself(id));
        }
        self.block
            .check_request()
            .map_err(|reason| Fault::of_stream(id, Code::PROTOCOL_ERROR, reason))?;
        let stream = self.streams.open(None);
        stream.expected_bytes = self.block.content_length();
        stream.receive_body(0, has_ended).inspect_err(|_| drop(self.streams.remove(id)))?;
        self.sender.idle_frames.reward_useful_frame();
        Ok(Some(Event::Request { stream: id, has_ended }))
    }

    /// The peer counts only open streams. A closed one stays in the table while its handler goes on, as
    /// after the head that answers `HEAD`, so the table as a whole has a limit too.
    #[inline]
    fn is_full(&mut self) -> bool {
        let (max, count) = (self.limits.max_streams as usize, self.streams.len());
        let mut open_count = || self.streams.iter().filter(|it| !it.is_closed()).count();
        count >= max && (count / 2 >= max || open_count() >= max)
    }

    fn on_data<'a>(
        &mut self,
        id: StreamId,
        data: &'a [u8],
        length: usize,
        has_ended: bool,
        now: Duration,
    ) -> Outcome<'a> {
        // The connection's window counts even the frames that are ignored, as the peer does.
        let overrun =
            |stream| Fault::of_stream(stream, Code::FLOW_CONTROL_ERROR, "a window was overrun");
        require(self.window.receive(length), overrun(0))?;
        self.release_connection_window(length);
        let Some(stream) = receiving(&mut self.streams, id, false)? else {
            // An upload that we have stopped may still have a window's worth on its way.
            if data.len() < USEFUL_FRAME_BYTES {
                self.sender.idle_frames.spend(now)?;
            }
            return Ok(None);
        };
        if stream.receiving == Receiving::Head {
            return Err(Fault::of_stream(id, Code::PROTOCOL_ERROR, "a body came before its head"));
        }
        require(stream.receive_window.receive(length), overrun(id))?;
        stream.receive_body(data.len(), has_ended)?;
        if length > data.len() {
            self.release_stream_window(id, length - data.len()); // Nobody will take the padding.
        }
        if !data.is_empty() {
            self.sender.idle_frames.reward_useful_frame();
        } else if !has_ended {
            self.sender.idle_frames.spend(now)?;
        }
        Ok(Some(Event::Data { stream: id, data, has_ended }))
    }

    fn on_reset<'a>(&mut self, id: StreamId, code: Code, now: Duration) -> Outcome<'a> {
        if self.streams.is_idle(id) {
            return Err(Fault::protocol("an idle stream was reset"));
        }
        let was_open = self.close_stream(id);
        // A server can reset only as many streams as we have chosen to open.
        match (self.role, was_open) {
            (Role::Server, true) => self.resets.spend(now)?,
            (Role::Client, true) => {}
            (_, false) => self.sender.idle_frames.spend(now)?,
        }
        Ok(was_open.then_some(Event::Reset { stream: id, code }))
    }

    fn on_settings(&mut self, settings: &[[u8; 6]], now: Duration) -> Result<(), Fault> {
        let overflow = Fault::of_connection(Code::FLOW_CONTROL_ERROR, "a window is too large");
        let mut max_streams = self.peer_max_streams.unwrap_or(u32::MAX);
        let mut window = self.streams.initial_send_window;
        for &[high, low, value @ ..] in settings {
            match (u16::from_be_bytes([high, low]), u32::from_be_bytes(value)) {
                (HEADER_TABLE_SIZE, size) => self.sender.encoder.set_max_table_size(size as usize),
                (ENABLE_PUSH, on) if on > u32::from(self.role == Role::Server) => {
                    return Err(Fault::protocol("ENABLE_PUSH has an invalid value"));
                }
                (MAX_CONCURRENT_STREAMS, count) => max_streams = count,
                (INITIAL_WINDOW_SIZE, size @ ..=MAX_WINDOW) => window = size,
                (INITIAL_WINDOW_SIZE, _) => return Err(overflow),
                (MAX_FRAME_SIZE, size)
                    if !(MAX_PAYLOAD_BYTES..1 << 24).contains(&(size as usize)) =>
                {
                    return Err(Fault::protocol("MAX_FRAME_SIZE has an invalid value"));
                }
                _ => {}
            }
        }
        self.peer_max_streams = Some(max_streams);
        // The setting applies to the streams that are open, too.
        let change = i64::from(window) - i64::from(self.streams.initial_send_window);
        self.streams.initial_send_window = window;
        for stream in self.streams.iter().filter(|stream| stream.sending != Sending::Ended) {
            require(stream.send_window.adjust(change), overflow)?;
            self.sender.ask_for_turn(stream, now);
        }
        self.sender.control(frame::SETTINGS, frame::ACK, 0, &[]);
        self.sender.flush(&mut self.streams, now);
        Ok(())
    }

    fn on_increment(&mut self, id: StreamId, increment: u32, now: Duration) -> Result<(), Fault> {
        let overflow = Fault::of_stream(id, Code::FLOW_CONTROL_ERROR, "a window is too large");
        if id != 0 && self.streams.is_idle(id) {
            return Err(Fault::protocol("an idle stream's window was opened"));
        } else if increment == 0 {
            return Err(Fault::of_stream(id, Code::PROTOCOL_ERROR, "an increment is zero"));
        } else if id == 0 {
            require(self.sender.window.adjust(increment.into()), overflow)?;
        } else if let Some(stream) = self.streams.get(id).filter(|stream| !stream.is_closed()) {
            require(stream.send_window.adjust(increment.into()), overflow)?;
            self.sender.ask_for_turn(stream, now);
        }
        self.sender.flush(&mut self.streams, now);
        Ok(())
    }

    /// A reset that the peer provokes costs us as much as one that it sends, so it counts as one.
    #[cold]
    fn fail_stream<'a>(&mut self, fault: Fault, now: Duration) -> Outcome<'a> {
        if self.streams.is_idle(fault.stream) {
            return Err(Fault { stream: 0, ..fault }); // An idle stream cannot be reset.
        }
        self.resets.spend(now)?;
        let was_open = self.close_stream(fault.stream);
        self.send_reset(fault.stream, fault.code);
        Ok(was_open.then_some(Event::Failed(fault)))
    }
}

#[inline]
fn require(condition: bool, otherwise: Fault) -> Result<(), Fault> {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// The stream that a frame of a message is for. `None` means that the frame is to be ignored.
fn receiving<T>(
    streams: &mut Streams<T>,
    id: StreamId,
    is_block: bool,
) -> Result<Option<&mut Stream<T>>, Fault> {
    let closed = |stream| {
        Fault::of_stream(stream, Code::STREAM_CLOSED, "a frame came after its stream's end")
    };
    let is_known = match streams.get(id).map(|stream| stream.receiving) {
        Some(Receiving::Head | Receiving::Body) => return Ok(streams.get(id)),
        state => state.is_some(),
    };
    match streams.absent(id) {
        Absent::ResetByUs => Ok(None),
        Absent::Idle | Absent::Skipped => {
            Err(Fault::protocol("a frame is for a stream that was never opened"))
        }
        // Fields for a stream that is long gone mean that the peer is using its number again.
        Absent::Closed => Err(closed(if is_block && !is_known { 0 } else { id })),
    }
}
