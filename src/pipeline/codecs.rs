//! The stages that come with the crate. HTTP's are in `http::codec`.

use std::fmt::Debug;
use std::io;

use super::{Decoder, Encoder, FrameDecoder, FrameEncoder};
use crate::stream::{LineDecoder, MAX_LINE_BYTES};

/// The default limit on a frame, which is held in memory whole.
pub const MAX_FRAME_BYTES: usize = MAX_LINE_BYTES;

/// Lines, both ways. They come in without their LF or CRLF, and go out with LF.
#[derive(Debug)]
pub struct Lines {
    decoder: LineDecoder,
    ending: &'static [u8],
}

impl Lines {
    /// Lines that may be up to `max_bytes` long on the way in.
    pub fn up_to(max_bytes: usize) -> Self {
        Self { decoder: LineDecoder::new(max_bytes), ending: b"\n" }
    }

    /// Lines that go out with CRLF.
    pub fn crlf() -> Self {
        Self { ending: b"\r\n", ..Self::default() }
    }
}

impl Default for Lines {
    fn default() -> Self {
        Self::up_to(MAX_FRAME_BYTES)
    }
}

impl FrameDecoder for Lines {
    type Out = Vec<u8>;

    fn decode(&mut self, input: &mut &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.decoder.decode(input, |line| line.bytes().to_vec())
    }

    fn finish(&mut self) -> io::Result<Option<Vec<u8>>> {
        Ok(self.decoder.finish(|line| line.bytes().to_vec()))
    }

    fn take_buffered(&mut self) -> Vec<u8> {
        self.decoder.finish(|line| line.raw().to_vec()).unwrap_or_default()
    }
}

impl FrameEncoder<Vec<u8>> for Lines {
    fn encode(&mut self, line: Vec<u8>, output: &mut Vec<u8>) -> io::Result<()> {
        // Otherwise text from one user could pose as a line of the protocol's.
        if memchr::memchr(b'\n', &line).is_some() {
            return Err(invalid("a line to be sent has a line break in it".into()));
        }
        output.extend_from_slice(&line);
        output.extend_from_slice(self.ending);
        Ok(())
    }
}

/// Frames that each follow their length, as four big-endian bytes, both ways.
#[derive(Debug)]
pub struct LengthPrefixed {
    max_bytes: usize,
    /// The prefix and as much of the frame as has come. It grows by what arrives, not by what is announced.
    unfinished: Vec<u8>,
}

const PREFIX_BYTES: usize = size_of::<u32>();

impl LengthPrefixed {
    /// Frames of up to `max_bytes`.
    pub fn up_to(max_bytes: usize) -> Self {
        Self { max_bytes: max_bytes.min(u32::MAX as usize - PREFIX_BYTES), unfinished: Vec::new() }
    }

    fn check(&self, length: usize) -> io::Result<usize> {
        match length <= self.max_bytes {
            true => Ok(length),
            false => Err(invalid(format!(
                "a frame of {length} bytes is over the limit of {}",
                self.max_bytes
            ))),
        }
    }

    fn gather(&mut self, input: &mut &[u8], up_to: usize) -> bool {
        let piece;
        (piece, *input) =
            input.split_at(up_to.saturating_sub(self.unfinished.len()).min(input.len()));
        self.unfinished.extend_from_slice(piece);
        self.unfinished.len() >= up_to
    }
}

impl Default for LengthPrefixed {
    fn default() -> Self {
        Self::up_to(MAX_FRAME_BYTES)
    }
}

impl FrameDecoder for LengthPrefixed {
    type Out = Vec<u8>;

    fn decode(&mut self, input: &mut &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.gather(input, PREFIX_BYTES);
        let Some(prefix) = self.unfinished.first_chunk() else { return Ok(None) };
        let length = self.check(u32::from_be_bytes(*prefix) as usize)?;
        Ok(self.gather(input, PREFIX_BYTES + length).then(|| {
            let mut frame = self.take_buffered();
            frame.drain(..PREFIX_BYTES);
            frame
        }))
    }

    fn finish(&mut self) -> io::Result<Option<Vec<u8>>> {
        match self.unfinished.is_empty() {
            true => Ok(None),
            false => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the connection ended in the middle of a frame",
            )),
        }
    }

    fn take_buffered(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unfinished)
    }
}

impl FrameEncoder<Vec<u8>> for LengthPrefixed {
    fn encode(&mut self, frame: Vec<u8>, output: &mut Vec<u8>) -> io::Result<()> {
        output.extend((self.check(frame.len())? as u32).to_be_bytes());
        output.extend_from_slice(&frame);
        Ok(())
    }
}

/// Between frames and text, both ways. A frame that is not UTF-8 is an error.
#[derive(Clone, Copy, Debug)]
pub struct Utf8;

impl Decoder<Vec<u8>> for Utf8 {
    type Out = String;

    fn decode(&mut self, frame: Vec<u8>) -> io::Result<Option<String>> {
        String::from_utf8(frame)
            .map(Some)
            .map_err(|error| invalid(format!("a frame is not UTF-8 text: {error}")))
    }
}

impl Encoder<String> for Utf8 {
    type Out = Vec<u8>;

    fn encode(&mut self, text: String) -> io::Result<Vec<u8>> {
        Ok(text.into_bytes())
    }
}

/// Logs each message that passes, at debug level, after this label. It fits anywhere, either way.
#[derive(Clone, Copy, Debug)]
pub struct Log(pub &'static str);

impl<M: Debug> Decoder<M> for Log {
    type Out = M;

    fn decode(&mut self, message: M) -> io::Result<Option<M>> {
        log::debug!("{} in: {message:?}", self.0);
        Ok(Some(message))
    }
}

impl<M: Debug> Encoder<M> for Log {
    type Out = M;

    fn encode(&mut self, message: M) -> io::Result<M> {
        log::debug!("{} out: {message:?}", self.0);
        Ok(message)
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
