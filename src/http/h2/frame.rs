//! Frames (RFC 9113, 4 and 6): cutting bytes into them, and the rules that each must meet alone.
//!
//! ```text
//! length (3 bytes) │ kind (1) │ flags (1) │ stream (4) │ payload (length)
//! ```

use super::{Code, Fault, StreamId};

/// The length of what comes before a payload.
pub const HEADER_BYTES: usize = 9;

/// The longest payload that every peer takes. We neither ask for more nor send more.
pub const MAX_PAYLOAD_BYTES: usize = 16 * 1024;

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
const PRIORITY: u8 = 2;
pub(super) const RST_STREAM: u8 = 3;
pub(super) const SETTINGS: u8 = 4;
const PUSH_PROMISE: u8 = 5;
pub(super) const PING: u8 = 6;
pub(super) const GOAWAY: u8 = 7;
pub(super) const WINDOW_UPDATE: u8 = 8;
pub(super) const CONTINUATION: u8 = 9;

pub(super) const END_STREAM: u8 = 0x1;
pub(super) const ACK: u8 = 0x1;
pub(super) const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const HAS_PRIORITY: u8 = 0x20;

/// A frame that has arrived, without its padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields have the names that the RFC gives them")]
pub enum Frame<'a> {
    /// A piece of a body. `length` is what it takes of the windows, which includes its padding.
    Data { stream: StreamId, data: &'a [u8], length: usize, end_stream: bool },
    /// The first or only fragment of a block of fields.
    Headers {
        stream: StreamId,
        fragment: &'a [u8],
        end_stream: bool,
        end_headers: bool,
        depends_on_itself: bool,
    },
    /// A further fragment.
    Continuation { stream: StreamId, fragment: &'a [u8], end_headers: bool },
    /// Ends one stream.
    Reset { stream: StreamId, code: Code },
    /// Each setting is a number of two bytes, and a value of four.
    Settings(&'a [[u8; 6]]),
    /// The peer has applied our settings.
    SettingsAck,
    /// A request for an echo, or that echo.
    Ping { payload: [u8; 8], is_ack: bool },
    /// The peer will process no stream after `last_stream`.
    GoAway { last_stream: StreamId, code: Code },
    /// The peer has room for `increment` more bytes.
    WindowUpdate { stream: StreamId, increment: u32 },
    /// A priority, or a kind that we do not know.
    Ignored,
}

/// Finds whole frames in input that may come in pieces of any size.
#[derive(Debug, Default)]
pub struct FrameReader {
    /// The start of a frame that straddles two reads. All others are read where they lie.
    gathered: Vec<u8>,
}

impl FrameReader {
    /// Takes bytes off `input` up to the end of one frame, and passes that to `use_frame`. If no frame
    /// ends in `input`, it keeps all of it for later and returns `None`.
    #[inline]
    pub fn read<R>(
        &mut self,
        input: &mut &[u8],
        use_frame: impl FnOnce(Result<Frame<'_>, Fault>) -> R,
    ) -> Option<R> {
        let gathered;
        let whole = if self.gathered.is_empty() && input.len() >= needed_length(input) {
            input.split_off(..needed_length(input))?
        } else {
            gathered = self.gather(input)?;
            &gathered
        };
        Some(use_frame(parse(whole)))
    }

    fn gather(&mut self, input: &mut &[u8]) -> Option<Vec<u8>> {
        while let missing @ 1.. = needed_length(&self.gathered) - self.gathered.len() {
            let piece = input.split_off(..missing.min(input.len())).filter(|it| !it.is_empty())?;
            self.gathered.extend_from_slice(piece);
        }
        Some(std::mem::take(&mut self.gathered))
    }
}

/// The length of the frame at the start of `bytes`, as far as they tell. One that is too long is
/// refused on its header alone.
#[inline]
fn needed_length(bytes: &[u8]) -> usize {
    let length = bytes.first_chunk().map(payload_length);
    HEADER_BYTES + length.filter(|length| *length <= MAX_PAYLOAD_BYTES).unwrap_or(0)
}

#[inline]
fn payload_length(header: &[u8; HEADER_BYTES]) -> usize {
    u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize
}

#[inline]
pub(super) fn header(kind: u8, flags: u8, stream: StreamId, length: usize) -> [u8; HEADER_BYTES] {
    let ([_, a, b, c], [d, e, f, g]) = ((length as u32).to_be_bytes(), stream.to_be_bytes());
    [a, b, c, kind, flags, d, e, f, g]
}

/// Stream numbers and increments have 31 bits. The top bit is reserved, and ignored.
#[inline]
fn low_31_bits(bytes: [u8; 4]) -> u32 {
    u32::from_be_bytes(bytes) & (u32::MAX >> 1)
}

#[inline]
fn parse(frame: &[u8]) -> Result<Frame<'_>, Fault> {
    let wrong_size = Fault::of_connection(Code::FRAME_SIZE_ERROR, "a frame has the wrong length");
    let (header, payload) = frame.split_first_chunk::<HEADER_BYTES>().ok_or(wrong_size)?;
    let [_, _, _, kind, flags, stream @ ..] = *header;
    let (stream, length, has) = (low_31_bits(stream), payload_length(header), |it| flags & it != 0);
    if length > MAX_PAYLOAD_BYTES {
        return Err(wrong_size);
    }
    let (end_stream, end_headers) = (has(END_STREAM), has(END_HEADERS));
    Ok(match kind {
        DATA | HEADERS | PRIORITY | RST_STREAM | CONTINUATION if stream == 0 => {
            return Err(Fault::protocol("a frame that needs a stream has none"));
        }
        SETTINGS | PING | GOAWAY if stream != 0 => {
            return Err(Fault::protocol("a frame for the whole connection names a stream"));
        }
        DATA => Frame::Data { stream, data: unpad(payload, flags, 0)?, length, end_stream },
        HEADERS => {
            let priority_bytes = if has(HAS_PRIORITY) { 5 } else { 0 };
            let (priority, fragment) =
                unpad(payload, flags, priority_bytes)?.split_at(priority_bytes);
            let depends_on_itself =
                priority.first_chunk().is_some_and(|it| low_31_bits(*it) == stream);
            Frame::Headers { stream, fragment, end_stream, end_headers, depends_on_itself }
        }
        CONTINUATION => Frame::Continuation { stream, fragment: payload, end_headers },
        PRIORITY => match payload.as_array::<5>() {
            None => return Err(Fault { stream, ..wrong_size }),
            Some(&[parent @ .., _weight]) if low_31_bits(parent) == stream => {
                return Err(depends_on_itself(stream));
            }
            Some(_) => Frame::Ignored,
        },
        RST_STREAM => {
            let code = Code(u32::from_be_bytes(*payload.as_array().ok_or(wrong_size)?));
            Frame::Reset { stream, code }
        }
        SETTINGS => match (payload.as_chunks(), has(ACK)) {
            (([], []), true) => Frame::SettingsAck,
            ((settings, []), false) => Frame::Settings(settings),
            _ => return Err(wrong_size),
        },
        PUSH_PROMISE => return Err(Fault::protocol("a push was promised, but pushes are off")),
        PING => Frame::Ping { payload: *payload.as_array().ok_or(wrong_size)?, is_ack: has(ACK) },
        GOAWAY => {
            let ([last_stream, code, ..], _) = payload.as_chunks() else { return Err(wrong_size) };
            let code = Code(u32::from_be_bytes(*code));
            Frame::GoAway { last_stream: low_31_bits(*last_stream), code }
        }
        WINDOW_UPDATE => {
            let increment = low_31_bits(*payload.as_array().ok_or(wrong_size)?);
            Frame::WindowUpdate { stream, increment }
        }
        _ => Frame::Ignored,
    })
}

pub(super) fn depends_on_itself(stream: StreamId) -> Fault {
    Fault::of_stream(stream, Code::PROTOCOL_ERROR, "a stream depends on itself")
}

/// What is left has at least `fixed_bytes`.
#[inline]
fn unpad(payload: &[u8], flags: u8, fixed_bytes: usize) -> Result<&[u8], Fault> {
    let (padding, rest) = match payload {
        _ if flags & PADDED == 0 && payload.len() >= fixed_bytes => return Ok(payload),
        [padding, rest @ ..] if rest.len() >= fixed_bytes => (usize::from(*padding), rest),
        _ => return Err(Fault::of_connection(Code::FRAME_SIZE_ERROR, "a frame is too short")),
    };
    let length = rest.len().checked_sub(padding).filter(|length| *length >= fixed_bytes);
    Ok(&rest[..length.ok_or(Fault::protocol("a frame has more padding than payload"))?])
}
