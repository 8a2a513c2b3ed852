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
//! In the source, `message/` is what all versions share, and [`h1`] is HTTP/1 without I/O. `server/`
//! and `client/` feed that from sockets.

#[cfg(feature = "fetch")]
mod client;
pub mod codec;
mod date;
mod frame;
pub mod h1;
#[cfg(feature = "http2")]
pub mod h2;
#[cfg(feature = "json")]
mod json;
mod message;
mod server;
#[cfg(feature = "tower")]
mod tower;

pub use crate::net::CloseReport;
#[cfg(feature = "fetch")]
pub use client::*;
pub use h1::{Fields, HeadLimits};
#[cfg(feature = "files")]
pub use server::Folder;
pub use server::{Finished, Limits, Request, Response, Server, create_async_server, create_server};
#[cfg(feature = "tower")]
pub use tower::{OnUpgrade, RequestBody, create_tower_server};
