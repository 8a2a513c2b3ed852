//! Using libraries that are built on tokio. *(feature `tokio-compat`)*
//!
//! Such a library needs one of two things.
//!
//! - **Only tokio's traits**, if it can be given a connection. Then it runs on the loop's own thread
//!   and sockets: give it [`Socket::into_async`](crate::net::Socket::into_async), or a
//!   [`SendSocket`] if it asks for `Send`. hyper also takes a [`LoopExecutor`] and a [`LoopTimer`].
//! - **tokio's runtime**, if it opens sockets, sets timers or spawns tasks by itself. Then wrap the
//!   future or the tower service in [`with_tokio`]. The runtime gets a thread of its own.
//!
//! ```
//! use std::time::Duration;
//! use tidewheel::tokio_compat::with_tokio;
//!
//! tidewheel::run(|| {
//!     tidewheel::spawn(with_tokio(async {
//!         tokio::time::sleep(Duration::from_millis(1)).await;
//!         tidewheel::sleep(Duration::from_millis(1)).await;
//!     }));
//!     Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```
//!
//! `docs/tokio-libraries.md` lists the libraries that have been tried, and what each costs.

mod connect_info;
mod hyper_runtime;
mod io;
mod runtime;
mod send_socket;
mod upgrade;

pub use connect_info::{WithConnectInfo, with_connect_info};
pub use hyper_runtime::{LoopExecutor, LoopTimer};
pub use runtime::{WithTokio, runtime, with_tokio};
pub use send_socket::SendSocket;
