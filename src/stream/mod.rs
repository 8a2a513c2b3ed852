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
pub(crate) mod budget;
mod closed;
pub(crate) mod collect;
mod deadlines;
pub(crate) mod decode;
mod driver;
pub(crate) mod endpoint;
#[cfg(feature = "http")]
pub(crate) mod feed;
mod input;
mod limits;
pub(crate) mod lines;
pub(crate) mod listener_list;
pub(crate) mod listeners;
pub(crate) mod outcomes;
mod output;
pub(crate) mod pipe;
pub(crate) mod pool;
pub(crate) mod protocol;
pub(crate) mod read_buffer;
#[cfg(all(unix, feature = "process"))]
mod readers;
pub(crate) mod reading;
#[cfg(feature = "files")]
pub(crate) mod send_file;
mod socket;
pub(crate) mod sweep;
pub(crate) mod text;
mod transport;
mod write_queue;

#[cfg(feature = "futures-io")]
pub use async_io::{AsyncSocket, Reader};
pub use budget::{MEMORY_BUDGET, Memory, set_memory_budget};
pub use bytes::Bytes;
pub use collect::MAX_COLLECTED_BYTES;
pub use endpoint::{Endpoint, Sink, Source};
pub use limits::Limits;
pub(crate) use limits::Settings;
pub use lines::{Line, LineDecoder, MAX_LINE_BYTES};
pub use listeners::{Event, Events, Listener};
pub use socket::Socket;
pub use transport::{Direction, Transport};

pub(crate) use crate::error::copy_error;
