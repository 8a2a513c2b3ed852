//! Making an outgoing connection.
//!
//! The caller gets its socket at once and may write to it. Meanwhile the name is looked up and
//! the addresses are raced, and the winner becomes the socket's transport. Only the socket keeps
//! the loop alive, and closing it calls everything off.

use std::io;
use std::net::SocketAddr;

use super::dns::start_lookup;
use super::{Address, Socket, ToAddress, race};
use crate::Promise;
use crate::stream::Transport;

/// A connection that is being made. Dropping it calls it off.
pub(crate) type Dialling = Promise<io::Result<Box<dyn Transport>>>;

/// Connects to `address`. Writes are queued until the connect event; a failure is a close event
/// whose error names every address that was tried.
///
/// A name's addresses are raced as RFC 8305 describes, so a dead one costs a quarter of a second.
#[track_caller]
pub fn connect(address: impl ToAddress) -> Socket {
    socket_for(dial(address.to_address()))
}

/// [`connect`] to whichever of `addresses` answers first, preferring the earlier ones.
#[track_caller]
pub fn connect_any(addresses: impl IntoIterator<Item = SocketAddr>) -> Socket {
    socket_for(race::start(None, addresses.into_iter().collect()))
}

#[track_caller]
pub(crate) fn socket_for(dialling: Dialling) -> Socket {
    let socket = Socket::connecting();
    socket.await_transport(dialling);
    socket
}

pub(crate) fn dial(address: io::Result<Address>) -> Dialling {
    match address {
        Err(error) => Promise::resolved(Err(error)),
        Ok(Address::Ip(peer)) => race::start(None, vec![peer]),
        #[cfg(unix)]
        Ok(Address::Unix(path)) => super::unix::dial(path),
        Ok(Address::Name(host, port)) => {
            let (found, lookup) = start_lookup(&host);
            lookup.unref();
            found.and_then(move |found| match found {
                Ok(mut addresses) => {
                    addresses.iter_mut().for_each(|address| address.set_port(port));
                    race::start(Some(host), addresses)
                }
                Err(error) => Promise::resolved(Err(error)),
            })
        }
    }
}
