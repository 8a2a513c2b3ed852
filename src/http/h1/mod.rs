//! HTTP/1.0 and 1.1 without I/O: bytes in, and messages out.
//!
//! Nothing here owns a socket or a clock, and input may come in pieces of any size. httparse reads
//! the syntax of a head. Where a message ends, on which all safety rests, is decided here, by
//! RFC 9112 and as strictly as real clients allow.
//!
//! ```
//! use tidewheel::http::h1::{BodyDecoder, HeadLimits, HeadReader, RequestHead};
//!
//! let mut input = &b"POST /notes HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi"[..];
//! let (limits, mut head) = (HeadLimits::default(), RequestHead::default());
//! assert!(HeadReader::default().read_request(&mut input, limits, &mut head)?);
//! assert_eq!(head.target(), "/notes");
//!
//! let mut body = BodyDecoder::new(head.framing());
//! assert_eq!(body.decode(&mut input, limits)?, b"hi");
//! assert!(body.is_done());
//! # Ok::<(), tidewheel::http::h1::Malformed>(())
//! ```

mod body;
mod body_writer;
mod chunked;
mod head_reader;
mod malformed;
mod request_head;
#[cfg(feature = "fetch")]
mod request_writer;
mod response_head;
mod response_writer;

pub use body::{BodyDecoder, Framing};
pub(crate) use body_writer::Frame;
pub use head_reader::{HeadLimits, HeadReader};
pub use malformed::Malformed;
#[cfg(feature = "fetch")]
pub(crate) use request_writer::RequestWriter;
pub use response_head::ResponseHead;
pub(crate) use response_writer::{CONTINUE, Circumstances, ResponseWriter};

pub(crate) use super::message::Misuse;
pub use super::message::fields::Fields;
pub use super::message::request_head::RequestHead;
pub use super::message::status::reason_phrase;
use super::message::{fields, syntax};
