//! The content codings that the client knows, each as a reader from its own library.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};

use super::decoder::Input;
use crate::http::Fields;

/// Each coding of a body costs a window of memory, and no real server applies more than two.
pub(super) const MAX_CODINGS: usize = 5;

/// 8 MiB, the most that HTTP allows (RFC 9659). Otherwise a few bytes could claim 128 MiB.
#[cfg(feature = "zstd")]
const MAX_ZSTD_WINDOW_BITS: u32 = 23;

pub(super) const ACCEPT_ENCODING: &str = match (cfg!(feature = "brotli"), cfg!(feature = "zstd")) {
    (false, false) => "gzip, deflate",
    (true, false) => "gzip, deflate, br",
    (false, true) => "gzip, deflate, zstd",
    (true, true) => "gzip, deflate, br, zstd",
};

#[derive(Clone, Copy)]
pub(super) enum Coding {
    Gzip,
    Deflate,
    #[cfg(feature = "brotli")]
    Brotli,
    #[cfg(feature = "zstd")]
    Zstd,
}

/// A reader of one compressed stream. It gives zero at that stream's end, and leaves the rest of
/// the input alone.
pub(super) trait Member: Read {
    fn input(&mut self) -> &mut Input;
}

/// The names in `Content-Encoding`, in the order in which they were applied. Those that mean no
/// change are left out, and so is a character set, which some servers put there by mistake.
pub(super) fn coding_names(fields: &Fields) -> impl Iterator<Item = &str> {
    let means_no_change = |name: &str| {
        ["", "identity", "none", "binary", "8bit"].iter().any(|it| it.eq_ignore_ascii_case(name))
            || encoding_rs::Encoding::for_label(name.as_bytes()).is_some()
    };
    let names = fields.get_all("content-encoding").flat_map(|list| list.split(',')).map(str::trim);
    names.filter(move |name| !means_no_change(name))
}

impl Coding {
    pub fn named(name: &str) -> Option<Self> {
        match &*name.to_ascii_lowercase() {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Deflate),
            #[cfg(feature = "brotli")]
            "br" => Some(Self::Brotli),
            #[cfg(feature = "zstd")]
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Deflate => "deflate",
            #[cfg(feature = "brotli")]
            Self::Brotli => "brotli",
            #[cfg(feature = "zstd")]
            Self::Zstd => "zstd",
        }
    }

    pub fn may_have_several_members(self) -> bool {
        matches!(self.name(), "gzip" | "zstd")
    }

    pub fn begin(self, input: Input) -> io::Result<Box<dyn Member>> {
        Ok(match self {
            Self::Gzip => Box::new(GzDecoder::new(input)),
            // The name means deflate in zlib's wrapping, but some servers send it bare.
            Self::Deflate if has_zlib_header(&input) => Box::new(ZlibDecoder::new(input)),
            Self::Deflate => Box::new(DeflateDecoder::new(input)),
            #[cfg(feature = "brotli")]
            Self::Brotli => Box::new(brotli_reader::BrotliReader::new(input)),
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
                decoder.window_log_max(MAX_ZSTD_WINDOW_BITS)?;
                Box::new(decoder)
            }
        })
    }
}

/// The method is 8, the window is at most 32 KiB, and the two bytes divide by 31 (RFC 1950, 2.2).
fn has_zlib_header(input: &Input) -> bool {
    input.bytes.front().zip(input.bytes.get(1)).is_some_and(|(&first, &second)| {
        first & 0x8f == 8 && u16::from_be_bytes([first, second]).is_multiple_of(31)
    })
}

macro_rules! members {
    ($($reader:ty),*) => {$(
        impl Member for $reader {
            fn input(&mut self) -> &mut Input {
                self.get_mut()
            }
        }
    )*};
}
members!(GzDecoder<Input>, ZlibDecoder<Input>, DeflateDecoder<Input>);
#[cfg(feature = "zstd")]
members!(zstd::Decoder<'static, Input>);

/// The brotli crate's own reader takes input past the stream's end, and allows windows of 1 GiB
/// where the standard has 16 MiB.
#[cfg(feature = "brotli")]
mod brotli_reader {
    use std::io::{self, BufRead, ErrorKind, Read};

    use brotli::enc::StandardAlloc;
    use brotli::{BrotliDecompressStream, BrotliResult, BrotliState};

    use super::{Input, Member};

    pub struct BrotliReader {
        input: Input,
        state: BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>,
    }

    impl BrotliReader {
        pub fn new(input: Input) -> Self {
            let heap = StandardAlloc::default;
            Self { input, state: BrotliState::new_strict(heap(), heap(), heap()) }
        }
    }

    impl Member for BrotliReader {
        fn input(&mut self) -> &mut Input {
            &mut self.input
        }
    }

    impl Read for BrotliReader {
        fn read(&mut self, piece: &mut [u8]) -> io::Result<usize> {
            let (bytes, _) = self.input.bytes.as_slices();
            let (mut consumed, mut filled) = (0, 0);
            let result = BrotliDecompressStream(
                &mut bytes.len(),
                &mut consumed,
                bytes,
                &mut piece.len(),
                &mut filled,
                piece,
                &mut 0,
                &mut self.state,
            );
            self.input.consume(consumed);
            match result {
                BrotliResult::ResultFailure => Err(io::Error::other("corrupt brotli stream")),
                BrotliResult::NeedsMoreInput if filled == 0 => match self.input.fill_buf()? {
                    [] => Err(ErrorKind::UnexpectedEof.into()),
                    _ => Err(ErrorKind::Interrupted.into()),
                },
                _ => Ok(filled),
            }
        }
    }
}
