//! HTTP/2 without I/O: frames in, and events and frames out. *(feature `http2`)*
//!
//! HTTP/2 carries many requests on one connection at once. Each is a *stream*, and is cut into
//! *frames* that name their stream. Nothing here owns a socket or a clock. Read it in this order,
//! beside RFC 9113:
//!
//! | File | Sections | Job |
//! |---|---|---|
//! | [`frame`] | 4, 6 | The ten kinds of frame |
//! | `fault` | 5.4, 7 | Errors, which end a stream or the connection |
//! | [`hpack`] | RFC 7541 | Compressing fields |
//! | `block` | 8.2, 8.3 | What the fields of a message must be like |
//! | `stream` | 5.1 | A stream's states |
//! | `flow` | 5.2, 6.9 | Windows: how much each side may send |
//! | `sender` | 6 | All that goes out, and whose turn it is |
//! | `session` | 3.4, 5, 6 | What each frame that comes in means |
//! | `limits` | 10.5 | Bounds on what a peer can make us do |
//!
//! There is no server push, and priorities are read and ignored.

mod block;
mod fault;
mod flow;
pub mod frame;
pub mod hpack;
mod limits;
mod sender;
mod session;
mod stream;

pub use fault::{Code, Fault};
pub use limits::Limits;
pub(crate) use sender::Output;
pub(crate) use session::{Event, Role, Session};

/// What a client sends first. It is made to look like nonsense to an HTTP/1 server.
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A client's streams have odd numbers, in rising order. Zero stands for the connection itself.
pub type StreamId = u32;
