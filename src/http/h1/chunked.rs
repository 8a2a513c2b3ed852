//! The chunked coding (RFC 9112, 7.1), as a state machine that needs no buffer.
//!
//! Every line must end in CRLF. Being lenient about a bare LF here is a known way to smuggle
//! requests past a proxy that is lenient differently.

use super::body::take_up_to;
use super::syntax::is_field_value;
use super::{Fields, HeadLimits, HeadReader, Malformed};

/// A size line has no use for more: extensions are legal, but mean nothing to us.
const MAX_SIZE_LINE_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct ChunkedDecoder {
    expecting: Expecting,
    /// The size as read so far, and then how much of the chunk is left.
    size: u64,
    line_bytes: usize,
    trailer_reader: HeadReader,
    pub trailers: Option<Fields>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Expecting {
    #[default]
    FirstDigit,
    Digit,
    Semicolon,
    Extension,
    SizeLf,
    Data,
    DataCr,
    DataLf,
    Trailers,
    Nothing,
}

impl ChunkedDecoder {
    pub fn is_done(&self) -> bool {
        self.expecting == Expecting::Nothing
    }

    pub fn decode<'a>(
        &mut self,
        input: &mut &'a [u8],
        limits: HeadLimits,
    ) -> Result<&'a [u8], Malformed> {
        while let [byte, rest @ ..] = *input {
            match self.expecting {
                Expecting::Nothing => break,
                Expecting::Trailers => self.read_trailers(input, limits)?,
                Expecting::Data => {
                    let piece = take_up_to(&mut self.size, input);
                    if self.size == 0 {
                        (self.expecting, self.line_bytes) = (Expecting::DataCr, 0);
                    }
                    return Ok(piece);
                }
                _ => {
                    self.expecting = self.after_framing_byte(*byte).ok_or(Malformed::Chunk)?;
                    *input = rest;
                }
            }
        }
        Ok(&[])
    }

    fn after_framing_byte(&mut self, byte: u8) -> Option<Expecting> {
        use Expecting::*;
        self.line_bytes += 1;
        Some(match (self.expecting, byte) {
            _ if self.line_bytes > MAX_SIZE_LINE_BYTES => return None,
            (FirstDigit | Digit, _) if byte.is_ascii_hexdigit() => {
                self.size = self.size.checked_mul(16)? + u64::from(char::from(byte).to_digit(16)?);
                Digit
            }
            (Digit | Semicolon, b' ' | b'\t') => Semicolon,
            (Digit | Semicolon, b';') => Extension,
            (Digit | Extension, b'\r') => SizeLf,
            (Extension, _) if is_field_value(&[byte]) => Extension,
            (SizeLf, b'\n') if self.size == 0 => Trailers,
            (SizeLf, b'\n') => Data,
            (DataCr, b'\r') => DataLf,
            (DataLf, b'\n') => FirstDigit,
            _ => return None,
        })
    }

    fn read_trailers(&mut self, input: &mut &[u8], limits: HeadLimits) -> Result<(), Malformed> {
        let parse = |block: &[u8]| {
            if block.starts_with(b"\r\n") {
                return Ok(Some(2));
            }
            let mut room = vec![httparse::EMPTY_HEADER; limits.max_fields];
            let httparse::Status::Complete((length, parsed)) =
                httparse::parse_headers(block, &mut room)?
            else {
                return Ok(None);
            };
            let block = &block[..length];
            if memchr::memchr_iter(b'\n', block).any(|end| !block[..end].ends_with(b"\r")) {
                return Err(Malformed::Chunk);
            }
            self.trailers.insert(Fields::default()).fill(block, parsed);
            Ok(Some(length))
        };
        match self.trailer_reader.read(input, limits.max_bytes, parse) {
            Ok(true) => self.expecting = Expecting::Nothing,
            Ok(false) => {}
            Err(Malformed::LineTooLong) => return Err(Malformed::HeadTooLarge),
            Err(malformed) => return Err(malformed),
        }
        Ok(())
    }
}
