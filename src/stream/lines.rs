//! Cutting bytes into lines. A line is passed on in place unless it straddles two reads.

use std::borrow::Cow;
use std::io;

use super::endpoint::listen;
use super::{Event, Events, Source};

/// The default limit on a line, without which a peer could fill memory by never ending one.
pub const MAX_LINE_BYTES: usize = 1024 * 1024;

/// One line. It may have ended in LF, in CRLF, or with the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a>(&'a [u8]);

impl<'a> Line<'a> {
    /// The line without its ending.
    pub fn bytes(&self) -> &'a [u8] {
        match self.0 {
            [content @ .., b'\r', b'\n'] | [content @ .., b'\n'] | content => content,
        }
    }

    /// The line without its ending, as text. Invalid UTF-8 becomes U+FFFD.
    pub fn text(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes())
    }

    /// The line as it arrived, ending included.
    pub fn raw(&self) -> &'a [u8] {
        self.0
    }

    /// False for a last line that the stream ended in the middle of.
    pub fn is_complete(&self) -> bool {
        self.0.ends_with(b"\n")
    }
}

/// Line framing without I/O: bytes go in, in any pieces, and the same lines come out.
#[derive(Debug)]
pub struct LineDecoder {
    max_bytes: usize,
    unfinished: Vec<u8>,
}

impl LineDecoder {
    /// A decoder for lines of at most `max_bytes`, not counting the ending.
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, unfinished: Vec::new() }
    }

    /// Takes bytes off `input` up to the end of one line, and passes that line to `use_line`. If
    /// no line ends in `input`, it keeps all of it for later and returns `None`.
    pub fn decode<R>(
        &mut self,
        input: &mut &[u8],
        use_line: impl FnOnce(Line<'_>) -> R,
    ) -> io::Result<Option<R>> {
        let piece;
        (piece, *input) = input.split_at(first_line_length(input));
        let mut whole = Cow::Borrowed(piece);
        if !self.unfinished.is_empty() {
            self.unfinished.extend_from_slice(piece);
            whole = Cow::Owned(std::mem::take(&mut self.unfinished));
        }
        let line = Line(&whole);
        // A final CR may turn out to be half of an ending.
        if line.bytes().len() - usize::from(whole.ends_with(b"\r")) > self.max_bytes {
            let message = format!("a line is over the limit of {} bytes", self.max_bytes);
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        if line.is_complete() {
            return Ok(Some(use_line(line)));
        }
        self.unfinished = whole.into_owned();
        Ok(None)
    }

    /// At the end of the stream, passes on a last line that has no ending, if there is one.
    pub fn finish<R>(&mut self, use_line: impl FnOnce(Line<'_>) -> R) -> Option<R> {
        let rest = std::mem::take(&mut self.unfinished);
        (!rest.is_empty()).then(|| use_line(Line(&rest)))
    }
}

/// Up to and including the first LF, or all of `bytes`.
pub(super) fn first_line_length(bytes: &[u8]) -> usize {
    memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1)
}

#[track_caller]
pub(crate) fn on_line(
    source: &(impl Source + Clone),
    max_bytes: usize,
    mut listener: impl FnMut(Line<'_>) + 'static,
) {
    let (handle, mut decoder) = (source.clone(), LineDecoder::new(max_bytes));
    listen(source, Events::DATA | Events::BY_LINE | Events::END, move |event| {
        let Event::Data(mut data) = event else {
            decoder.finish(&mut listener);
            return;
        };
        while !data.is_empty() {
            if let Err(error) = decoder.decode(&mut data, &mut listener) {
                return handle.abort(error);
            }
        }
    });
}
