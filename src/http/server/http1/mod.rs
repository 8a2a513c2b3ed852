//! Serving HTTP/1: one exchange at a time on each connection, through [`h1`](crate::http::h1).

mod connection;
mod wire;

pub(super) use connection::Connections;
pub(super) use wire::Http1Wire;
