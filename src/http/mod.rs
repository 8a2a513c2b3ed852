//! An HTTP/1.0 and 1.1 server, as in Node's `http`, and with the `fetch` feature a client.
//! *(feature `http`)*
//!
//! ```no_run
//! use tidewheel::http;
//!
//! tidewheel::run(|| {
//!     http::create_async_server(|req, res| async move {
//!         let name = req.query_param("name").unwrap_or("stranger".into());
//!         let body = req.bytes().await?;
//!         res.header("Content-Type", "text/plain").end(format!("{name} sent {} bytes", body.len()));
//!         Ok(())
//!     })
//!     .listen("127.0.0.1:8000")?;
//!     Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```
//!
//! In the source, [`h1`] is the protocol without I/O. `connection` feeds it from a socket, one
//! *exchange* at a time. [`Request`] and [`Response`] are the two faces of an exchange.

#[cfg(feature = "fetch")]
mod client;
pub mod codec;
mod connection;
mod date;
mod exchange;
mod frame;
pub mod h1;
mod incoming;
mod limits;
mod outgoing;
mod request;
mod response;
mod server;
#[cfg(feature = "tower")]
mod tower;

pub use crate::net::CloseReport;
#[cfg(feature = "fetch")]
pub use client::*;
pub use h1::{Fields, HeadLimits};
pub use limits::Limits;
pub use request::Request;
pub use response::Response;
pub use server::{Server, create_async_server, create_server};
#[cfg(feature = "tower")]
pub use tower::{RequestBody, create_tower_server};
