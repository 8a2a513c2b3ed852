//! The one byte stream.
//! *(feature `net`)*
//!
//! A [`Socket`] is reading, a write queue, back-pressure, timeouts and closing, written once over
//! any [`Transport`]. Things that only produce or only take bytes, such as an HTTP body, share the
//! [`Source`] and [`Sink`] traits with it, so that `pipe` and line framing are written once too.
//!
//! Most programs need only [`Socket`]. The rest is for writing a protocol or a transport.

#[cfg(feature = "futures-io")]
mod async_io;
pub(crate) mod blocking;
pub(crate) mod collect;
mod deadlines;
mod driver;
pub(crate) mod endpoint;
mod input;
mod limits;
pub(crate) mod lines;
pub(crate) mod listeners;
mod output;
pub(crate) mod pipe;
pub(crate) mod pool;
pub(crate) mod read_buffer;
mod socket;
pub(crate) mod text;
mod transport;
mod write_queue;

#[cfg(feature = "futures-io")]
pub use async_io::AsyncSocket;
pub use bytes::Bytes;
pub use endpoint::{Endpoint, Sink, Source};
pub use limits::Limits;
pub(crate) use limits::Settings;
pub use lines::{Line, LineDecoder, MAX_LINE_BYTES};
pub use listeners::{Event, Events, Listener};
pub use socket::Socket;
pub use transport::{Direction, Transport};

/// `io::Error` is not `Clone`, and listeners are only lent one.
pub(crate) fn copy_error(error: &std::io::Error) -> std::io::Error {
    std::io::Error::new(error.kind(), error.to_string())
}
