//! WebSocket frames (RFC 6455, section 5), without I/O: bytes go in, in any pieces, and messages come out.
//!
//! A message is one or more *frames*, each a header and a payload. Pings, pongs and closes are
//! *control* frames, which may come between the frames of a message. A client *masks* its payloads
//! with four random bytes. Memory follows the bytes that have arrived, never the announced length.

use std::io::Cursor;

use tungstenite::protocol::Role;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::OwnedMessage;

pub(super) const MAX_CONTROL_BYTES: usize = 125;
const MAX_HEADER_BYTES: usize = 14;

pub(super) enum Received {
    Message(OwnedMessage),
    Ping(Vec<u8>),
    Pong(Vec<u8>),
    /// With 1005 if the peer gave no code.
    Close(u16, String),
}

/// What the peer did wrong, and the close code that says so.
pub(super) struct Fault(pub u16, pub String);

fn broken(rule: &str) -> Fault {
    Fault(1002, rule.to_owned())
}

pub(super) struct Decoder {
    rules: Rules,
    /// `None` between messages, so that an idle connection has no room set aside for one.
    unfinished: Option<Box<Unfinished>>,
}

#[derive(Clone, Copy)]
struct Rules {
    role: Role,
    max_message: usize,
}

/// What has arrived of a frame or a message that is not whole yet.
#[derive(Default)]
struct Unfinished {
    /// The beginning of a header that a read has cut.
    header: Vec<u8>,
    frame: Option<Frame>,
    /// Whether the message that has begun is text.
    is_text: Option<bool>,
    message: Vec<u8>,
    /// How much of an unfinished text is known to be UTF-8.
    checked: usize,
    control: Vec<u8>,
}

struct Frame {
    header: FrameHeader,
    length: usize,
    seen: usize,
}

impl Decoder {
    pub fn new(role: Role) -> Self {
        Self { rules: Rules { role, max_message: super::MAX_MESSAGE_BYTES }, unfinished: None }
    }

    pub fn set_max_message(&mut self, bytes: usize) {
        self.rules.max_message = bytes;
    }

    /// How much of an unfinished message it holds.
    pub fn held_bytes(&self) -> usize {
        self.unfinished.as_ref().map_or(0, |it| it.message.len())
    }

    pub fn drop_unfinished(&mut self) {
        self.unfinished = None;
    }

    /// Whether `first_byte`, if it came next, would belong to a control frame.
    pub fn is_control_next(&self, first_byte: u8) -> bool {
        let first_byte = match self.unfinished.as_deref() {
            Some(Unfinished { frame: Some(frame), .. }) => {
                return matches!(frame.header.opcode, OpCode::Control(_));
            }
            Some(Unfinished { header, .. }) => header.first().copied().unwrap_or(first_byte),
            None => first_byte,
        };
        first_byte & 0x08 != 0
    }

    /// Takes bytes off `input`, up to the end of one frame.
    pub fn decode(&mut self, input: &mut &[u8]) -> Result<Option<Received>, Fault> {
        let mut unfinished = self.unfinished.take().map_or_else(Unfinished::default, |it| *it);
        let received = unfinished.decode(input, self.rules)?;
        self.unfinished = (!unfinished.is_empty()).then(|| Box::new(unfinished));
        Ok(received)
    }
}

impl Unfinished {
    fn is_empty(&self) -> bool {
        self.header.is_empty() && self.frame.is_none() && self.is_text.is_none()
    }

    fn decode(&mut self, input: &mut &[u8], rules: Rules) -> Result<Option<Received>, Fault> {
        if self.frame.is_none() {
            self.frame = self.read_header(input, rules)?;
        }
        let Some(Frame { header, length, seen }) = &mut self.frame else { return Ok(None) };
        let is_control = matches!(header.opcode, OpCode::Control(_));
        let payload = if is_control { &mut self.control } else { &mut self.message };
        let (start, piece) = (payload.len(), input.split_off(..input.len().min(*length - *seen)));
        payload.extend_from_slice(piece.unwrap_or_default());
        if let Some(mut mask) = header.mask {
            mask.rotate_left(*seen % 4);
            apply_mask(&mut payload[start..], mask);
        }
        *seen += payload.len() - start;

        let finished = self.frame.take_if(|frame| frame.seen == frame.length);
        let Some(Frame { header, .. }) = finished.filter(|frame| frame.header.is_final) else {
            return self.check_text_so_far().map(|()| None);
        };
        if !is_control {
            self.checked = 0;
        }
        let payload = std::mem::take(payload);
        Ok(Some(match header.opcode {
            OpCode::Control(Control::Ping) => Received::Ping(payload),
            OpCode::Control(Control::Pong) => Received::Pong(payload),
            OpCode::Control(_) => parse_close(&payload)?,
            OpCode::Data(_) if self.is_text.take() == Some(true) => {
                Received::Message(OwnedMessage::Text(as_text(payload)?))
            }
            OpCode::Data(_) => Received::Message(OwnedMessage::Binary(payload)),
        }))
    }

    /// Text that has gone wrong is refused at once, without waiting for the rest of it.
    fn check_text_so_far(&mut self) -> Result<(), Fault> {
        if self.is_text == Some(true) {
            self.checked += match str::from_utf8(&self.message[self.checked..]) {
                Ok(text) => text.len(),
                Err(error) if error.error_len().is_none() => error.valid_up_to(), // A character is cut.
                Err(_) => return Err(not_text()),
            };
        }
        Ok(())
    }

    fn read_header(&mut self, input: &mut &[u8], rules: Rules) -> Result<Option<Frame>, Fault> {
        let (kept, mut bytes) = (self.header.len(), [0; MAX_HEADER_BYTES]);
        let available = (kept + input.len()).min(MAX_HEADER_BYTES);
        bytes[..kept].copy_from_slice(&self.header);
        bytes[kept..available].copy_from_slice(&input[..available - kept]);

        let mut cursor = Cursor::new(&bytes[..available]);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|error| broken(&error.to_string()))?;
        let Some((header, length)) = parsed else {
            (self.header, *input) = (bytes[..available].to_vec(), &[]);
            return Ok(None);
        };
        (self.header, *input) = (Vec::new(), &input[cursor.position() as usize - kept..]);
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        self.check(&header, length, rules)?;
        Ok(Some(Frame { header, length, seen: 0 }))
    }

    fn check(&mut self, header: &FrameHeader, length: usize, rules: Rules) -> Result<(), Fault> {
        if header.rsv1 || header.rsv2 || header.rsv3 {
            return Err(broken("a reserved bit is set"));
        }
        if header.mask.is_some() != (rules.role == Role::Server) {
            return Err(broken("a client must mask its frames, and a server must not"));
        }
        match (header.opcode, self.is_text) {
            (OpCode::Control(_), _) if header.is_final && length <= MAX_CONTROL_BYTES => {
                return Ok(());
            }
            (OpCode::Control(_), _) => {
                return Err(broken("a control frame is too long, or in parts"));
            }
            (OpCode::Data(Data::Continue), Some(_)) => {}
            (OpCode::Data(Data::Continue), None) => {
                return Err(broken("there is no message to continue"));
            }
            (OpCode::Data(_), Some(_)) => return Err(broken("a message began inside another")),
            (OpCode::Data(kind), None) => self.is_text = Some(kind == Data::Text),
        }
        if self.message.len().saturating_add(length) > rules.max_message {
            return Err(Fault(
                1009,
                format!("a message is over the limit of {} bytes", rules.max_message),
            ));
        }
        Ok(())
    }
}

/// The codes that may be sent: those that IANA has registered for it, and those for applications.
pub(super) fn is_valid_close_code(code: u16) -> bool {
    matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999)
}

fn parse_close(payload: &[u8]) -> Result<Received, Fault> {
    match payload.split_first_chunk().map(|(code, reason)| (u16::from_be_bytes(*code), reason)) {
        Some((code, reason)) if is_valid_close_code(code) => {
            Ok(Received::Close(code, as_text(reason.to_vec())?))
        }
        None if payload.is_empty() => Ok(Received::Close(1005, String::new())),
        _ => Err(broken("the close code is not valid")),
    }
}

fn as_text(bytes: Vec<u8>) -> Result<String, Fault> {
    String::from_utf8(bytes).map_err(|_| not_text())
}

fn not_text() -> Fault {
    Fault(1007, "the text is not UTF-8".into())
}

/// Masking and unmasking are the same operation.
fn apply_mask(bytes: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}

/// Passes one whole frame to `write`, as its header and its payload.
pub(super) fn encode<R>(
    role: Role,
    opcode: OpCode,
    payload: &[u8],
    write: impl FnOnce(&[&[u8]]) -> R,
) -> R {
    let mask = (role == Role::Client).then(random_mask);
    let mut header = Cursor::new([0; MAX_HEADER_BYTES]);
    FrameHeader { opcode, mask, ..FrameHeader::default() }
        .format(payload.len() as u64, &mut header)
        .expect("any header fits");
    let header = &header.get_ref()[..header.position() as usize];
    let Some(mask) = mask else { return write(&[header, payload]) };
    let mut masked = payload.to_vec();
    apply_mask(&mut masked, mask);
    write(&[header, &masked])
}

/// It must be unpredictable, so that no payload can be made to look like HTTP to a proxy on the way.
fn random_mask() -> [u8; 4] {
    (crate::extend::random() as u32).to_ne_bytes()
}
