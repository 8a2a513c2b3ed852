//! TCP and Unix servers and clients, as in Node's `net`; UDP; and name look-ups.
//! *(feature `net`)*
//!
//! ```
//! use tidewheel::net;
//!
//! tidewheel::run(|| {
//!     let server = net::create_server(|socket| drop(socket.pipe(socket))).listen("127.0.0.1:0")?;
//!
//!     let client = net::connect(server.local_addr().unwrap());
//!     client.write("is anyone there?\n");
//!     client.end();
//!     client.on_line(|line| println!("echo: {}", line.text()));
//!     client.on_close(move |_error| drop(server.close()));
//!     Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

pub(crate) mod acceptor;
mod address;
pub(crate) mod connect;
mod dns;
pub(crate) mod network;
pub(crate) mod race;
#[cfg(target_os = "linux")]
mod send_queue;
pub(crate) mod server;
pub(crate) mod tcp;
mod udp;
mod udp_system;
#[cfg(unix)]
mod unix;

pub use crate::stream::{Limits, Socket};
pub use address::{Address, ToAddress};
pub use connect::{connect, connect_any};
pub use dns::{lookup, set_resolver};
pub use server::{CLOSE_TIMEOUT, CloseReport, Server, create_server};
pub use udp::UdpSocket;
