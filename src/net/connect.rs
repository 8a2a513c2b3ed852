//! Making an outgoing connection.
//!
//! The caller gets its socket at once and may write to it. Meanwhile the name is looked up and
//! the addresses are raced, and the winner becomes the socket's transport. Only the socket keeps
//! the loop alive, and closing it calls everything off.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use super::dns::start_lookup;
use super::network::{self, Attempt};
use super::{Address, Socket, ToAddress, race};
use crate::extend::unreferenced_promise;
use crate::stream::Transport;
use crate::{Promise, Readiness, Resolver, Watch, Watcher};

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
    socket_for(race(None, addresses.into_iter().collect()))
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
        Ok(Address::Ip(peer)) => race(None, vec![peer]),
        #[cfg(unix)]
        Ok(Address::Unix(path)) => super::unix::dial(path),
        Ok(Address::Name(host, port)) => {
            let (found, lookup) = start_lookup(&host);
            lookup.unref();
            found.and_then(move |found| match found {
                Ok(mut addresses) => {
                    addresses.iter_mut().for_each(|address| address.set_port(port));
                    race(Some(host), addresses)
                }
                Err(error) => Promise::resolved(Err(error)),
            })
        }
    }
}

pub(crate) fn race(host: Option<String>, addresses: Vec<SocketAddr>) -> Dialling {
    match addresses.first().filter(|_| crate::extend::is_simulated()) {
        Some(peer) => attempt(*peer),
        None => race::start(host, addresses),
    }
}

/// A simulated host has one address, so there is nothing to race.
fn attempt(peer: SocketAddr) -> Dialling {
    type Waiting = (Box<dyn Attempt>, Resolver<io::Result<Box<dyn Transport>>>);

    struct Single(Cell<Option<Waiting>>);

    impl Watch for Single {
        fn on_ready(&self, watcher: Watcher, _: Readiness) {
            let Some((mut attempt, resolver)) = self.0.take() else { return };
            let Some(outcome) = attempt.outcome() else {
                return self.0.set(Some((attempt, resolver)));
            };
            attempt.close(watcher);
            watcher.close();
            let peer = attempt.peer_addr().map(|peer| peer.to_string()).unwrap_or_default();
            let outcome = outcome
                .map_err(|it| io::Error::new(it.kind(), format!("cannot connect to {peer}: {it}")));
            resolver.resolve(outcome.map(|()| attempt as _));
        }
    }

    let (single, (promise, resolver)) = (Rc::new(Single(Cell::new(None))), unreferenced_promise());
    let watcher = Watcher::new(Rc::clone(&single)).unlist();
    match network::current().connect(peer, watcher) {
        Ok(attempt) => single.0.set(Some((attempt, resolver))),
        Err(error) => resolver.resolve(Err(error)),
    }
    promise.cancel_on_drop(move || watcher.close())
}
