//! HPACK (RFC 7541): fields as references to earlier ones.
//!
//! Requests on one connection mostly repeat their fields. So each side keeps a table of those that it
//! has sent, the other keeps an exact copy, and a repeated field is sent as its index: one byte. The
//! copies agree only if every block is decoded, in order, even that of a request which is refused.
//!
//! ```
//! use tidewheel::http::h2::hpack::{Decoder, Encoder};
//!
//! let (mut encoder, mut block) = (Encoder::default(), Vec::new());
//! encoder.encode(b"x-tide", b"high", &mut block);
//! let first_length = block.len();
//! encoder.encode(b"x-tide", b"high", &mut block);
//! assert_eq!(block.len(), first_length + 1);
//!
//! let mut values = Vec::new();
//! Decoder::default().decode(&block, |field| values.push(field.value.to_vec()))?;
//! assert_eq!(values, [b"high"; 2]);
//! # Ok::<(), tidewheel::http::h2::Fault>(())
//! ```

mod decoder;
mod encoder;
mod huffman;
mod integer;
mod table;

pub use decoder::Decoder;
pub use encoder::Encoder;
pub use table::Field;

use super::{Code, Fault};

// The first bits of a byte say what follows (section 6), and the rest begin an integer.
const INDEXED: u8 = 0b1000_0000;
const LITERAL_TO_INDEX: u8 = 0b0100_0000;
const TABLE_SIZE: u8 = 0b0010_0000;
const LITERAL_NEVER_TO_INDEX: u8 = 0b0001_0000;
const LITERAL: u8 = 0;
/// In the first byte of a string.
const HUFFMAN: u8 = 0b1000_0000;

fn fault(reason: &'static str) -> Fault {
    Fault::of_connection(Code::COMPRESSION_ERROR, reason)
}
