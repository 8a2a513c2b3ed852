//! Netty's pipeline, in Rust's types: bytes, decoders, a handler, encoders, bytes.
//! *(feature `net`)*
//!
//! Each connection gets its own chain, written in the order that a message travels it.
//!
//! ```
//! use tidewheel::pipeline::{self, Channel, Lines, TestBed, Utf8};
//!
//! let shouting = pipeline::from_bytes(Lines::default())
//!     .decode(Utf8)
//!     .handle_with(|channel: Channel<String>, line: String| _ = channel.write(line.to_uppercase()))
//!     .encode(Utf8)
//!     .to_bytes(Lines::default());
//!
//! let bed = TestBed::new(shouting)?; // Or: shouting.attach(socket)
//! assert_eq!(bed.feed("low tide\r\n"), b"LOW TIDE\n");
//! # std::io::Result::Ok(())
//! ```
//!
//! A stage takes what the one before it gives, so a wrong order does not compile:
//!
//! ```compile_fail
//! use tidewheel::pipeline::{self, Lines, Utf8};
//!
//! pipeline::from_bytes(Lines::default()).decode(Utf8).decode(Utf8);
//! ```

mod builder;
mod channel;
mod codecs;
mod running;
mod stages;
mod test_bed;

pub use builder::{Inbound, Outbound, Pipeline, from_bytes};
pub use channel::Channel;
pub use codecs::{LengthPrefixed, Lines, Log, MAX_FRAME_BYTES, Utf8};
pub use stages::{Decoder, Encoder, FrameDecoder, FrameEncoder, Handler};
pub use test_bed::TestBed;

/// Creates a server that gives each connection the pipeline that `initializer` builds.
#[track_caller]
pub fn create_server<M: 'static>(
    mut initializer: impl FnMut() -> Pipeline<M> + 'static,
) -> crate::net::Server {
    crate::net::create_server(move |socket| _ = initializer().attach(socket))
}
