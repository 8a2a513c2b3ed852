//! Finding a whole head in input that may come a byte at a time, in linear time.
//!
//! Nearly every head arrives whole, and is parsed where it lies. Otherwise it is gathered here.
//! httparse starts from the top on each call, so calling it for each piece would be quadratic. It
//! is called again only when a blank line has arrived, or when the head has doubled, which is
//! often enough to refuse nonsense early.

use super::{Malformed, RequestHead, ResponseHead};

/// The bounds on a head, and on trailers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeadLimits {
    /// The most bytes, first line included.
    pub max_bytes: usize,
    /// The most fields.
    pub max_fields: usize,
}

impl HeadLimits {
    /// Room for large cookies and tokens, and little enough for each of many slow clients to hold.
    pub const MAX_BYTES: usize = 64 * 1024;
    /// Well above what browsers and proxies send. Looking up a field walks them all.
    pub const MAX_FIELDS: usize = 256;
}

impl Default for HeadLimits {
    fn default() -> Self {
        Self { max_bytes: Self::MAX_BYTES, max_fields: Self::MAX_FIELDS }
    }
}

/// Gathers one head after another.
#[derive(Debug, Default)]
pub struct HeadReader {
    gathered: Vec<u8>,
    /// How long it was when it was last parsed.
    parsed_length: usize,
    /// The bytes of blank lines before it. They count towards the limit.
    skipped: usize,
}

impl HeadReader {
    /// Takes bytes off `input`, up to the end of a request's head. If that is reached, it fills
    /// `head` and returns true.
    #[inline]
    pub fn read_request(
        &mut self,
        input: &mut &[u8],
        limits: HeadLimits,
        head: &mut RequestHead,
    ) -> Result<bool, Malformed> {
        self.skip_blank_lines(input);
        self.read(
            input,
            limits.max_bytes,
            #[inline]
            |block| head.parse(block, limits.max_fields),
        )
    }

    /// [`read_request`](Self::read_request) for a response.
    pub fn read_response(
        &mut self,
        input: &mut &[u8],
        limits: HeadLimits,
        head: &mut ResponseHead,
    ) -> Result<bool, Malformed> {
        self.skip_blank_lines(input);
        self.read(input, limits.max_bytes, |block| head.parse(block, limits.max_fields))
    }

    /// Some peers send one after a body (RFC 9112, 2.2).
    #[inline]
    fn skip_blank_lines(&mut self, input: &mut &[u8]) {
        if matches!(input.first(), Some(b'\r' | b'\n')) && self.gathered.is_empty() {
            std::hint::cold_path();
            let blank = input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            *input = &input[blank..];
            self.skipped += blank;
        }
    }

    /// Gives up the bytes of an unfinished head.
    pub fn take_gathered(&mut self) -> Vec<u8> {
        std::mem::take(self).gathered
    }

    /// The bytes of an unfinished head.
    #[cfg(feature = "http2")]
    pub(crate) fn gathered(&self) -> &[u8] {
        &self.gathered
    }

    /// Whether a head has begun. One blank line does not count.
    pub fn has_begun(&self) -> bool {
        !self.gathered.is_empty() || self.skipped > "\r\n".len()
    }

    /// `parse` gives the length of the block, if it is all there.
    #[inline]
    pub(super) fn read(
        &mut self,
        input: &mut &[u8],
        max_bytes: usize,
        parse: impl FnOnce(&[u8]) -> Result<Option<usize>, Malformed>,
    ) -> Result<bool, Malformed> {
        let earlier = self.gathered.len();
        let room = max_bytes.saturating_sub(self.skipped + earlier);
        let fresh = &input[..input.len().min(room)];
        let at_limit = fresh.len() == room;
        let block = if earlier == 0 {
            fresh
        } else {
            self.gathered.extend_from_slice(fresh);
            &self.gathered
        };

        if at_limit
            || block.len() >= 2 * self.parsed_length
            || has_blank_line(&block[earlier.saturating_sub(2)..])
        {
            if let Some(length) = parse(block)? {
                *input = &input[length - earlier..];
                if earlier + self.skipped > 0 {
                    *self = Self::default();
                }
                return Ok(true);
            }
            self.parsed_length = block.len();
        }
        if at_limit {
            return Err(if block.contains(&b'\n') {
                Malformed::HeadTooLarge
            } else {
                Malformed::LineTooLong
            });
        }
        if earlier == 0 {
            self.gathered.extend_from_slice(fresh);
        }
        *input = &[];
        Ok(false)
    }
}

fn has_blank_line(bytes: &[u8]) -> bool {
    memchr::memchr_iter(b'\n', bytes)
        .any(|end| matches!(bytes[end + 1..], [b'\n', ..] | [b'\r', b'\n', ..]))
}
