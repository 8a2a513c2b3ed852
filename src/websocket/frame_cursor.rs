//! Knowing where frames end (RFC 6455, 5.2), without looking inside them.
//!
//! tungstenite keeps what it has been fed, and does not say how much. Fed no further than the end
//! of a frame, it holds nothing between messages. Then a pause can put the rest back into the
//! socket, and an idle connection can give up its buffers.

const MAX_HEADER_BYTES: usize = 14;

#[derive(Default)]
pub(super) struct FrameCursor {
    header: [u8; MAX_HEADER_BYTES],
    header_seen: u8,
    /// A message has begun, and its last fragment has not.
    in_message: bool,
    payload_left: u64,
}

/// Whether a frame that starts with this byte is part of a message, and not a ping, pong or close.
pub(super) fn is_data_frame(first_byte: u8) -> bool {
    first_byte & 0x08 == 0
}

impl FrameCursor {
    pub fn is_between_frames(&self) -> bool {
        self.header_seen == 0 && self.payload_left == 0
    }

    pub fn is_between_messages(&self) -> bool {
        self.is_between_frames() && !self.in_message
    }

    /// Moves over `bytes`, but no further than the end of a frame. Returns how far that was.
    pub fn advance(&mut self, bytes: &[u8]) -> usize {
        let mut used = 0;
        while self.payload_left == 0
            && let Some(byte) = bytes.get(used)
        {
            self.header[usize::from(self.header_seen)] = *byte;
            (self.header_seen, used) = (self.header_seen + 1, used + 1);
            if let Some(length) = payload_length(&self.header[..self.header_seen.into()]) {
                (self.header_seen, self.payload_left) = (0, length);
                if is_data_frame(self.header[0]) {
                    self.in_message = self.header[0] & 0x80 == 0;
                }
                break;
            }
        }
        let payload = self.payload_left.min((bytes.len() - used) as u64);
        self.payload_left -= payload;
        used + payload as usize
    }
}

/// `None` until `header` is whole.
fn payload_length(header: &[u8]) -> Option<u64> {
    let [_, second, rest @ ..] = header else { return None };
    let (short_length, mask_bytes) = (second & 0x7f, if second & 0x80 == 0 { 0 } else { 4 });
    let length_bytes = match short_length {
        126 => 2,
        127 => 8,
        _ => 0,
    };
    (rest.len() == length_bytes + mask_bytes).then(|| match length_bytes {
        0 => short_length.into(),
        _ => rest[..length_bytes].iter().fold(0, |length, byte| length << 8 | u64::from(*byte)),
    })
}
