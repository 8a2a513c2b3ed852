//! Serving HTTP/2: many exchanges at once on each connection, through [`h2`](crate::http::h2).

mod connection;
mod time_limits;
mod wire;

pub(super) use connection::Connection;
pub(super) use wire::Http2Wire;
