//! The Redis client that the example services share. It runs on the loop, with no thread.
//!
//! A [`Link`] is a connection that mends itself and reports what arrives, which suits pub/sub.
//! A [`Client`] is a link that pairs each command with its reply.

mod client;
mod link;
mod resp;
mod server;
#[cfg(feature = "testing")]
pub mod stand_in;
#[cfg(feature = "testing")]
pub mod testing;

pub use client::Client;
pub use link::{Event, Link};
pub use redis_protocol::resp2::types::OwnedFrame as Frame;
pub use server::Server;

/// A command's name and arguments. Each travels with its length, so none needs escaping.
pub type Command = Vec<String>;

pub fn command(words: &[&str]) -> Command {
    words.iter().map(|word| (*word).to_owned()).collect()
}
