//! Where sockets come from: the one seam between the real network and a simulated one.
//!
//! It is crossed when a socket is opened. After that the socket is a [`Transport`] like any other,
//! so reading and writing pay nothing for it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use super::acceptor::Incoming;
use super::{dns, tcp, udp_system};
use crate::Watcher;
use crate::stream::Transport;

/// It gives socket addresses, with port 0, since only those can carry an IPv6 address's scope.
pub(crate) type Resolve = Arc<dyn Fn(&str) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

/// A look-up that any thread can run, and that may block.
pub(crate) type LookUp = Box<dyn FnOnce() -> io::Result<Vec<SocketAddr>> + Send>;

pub(crate) trait Network {
    /// Starts to connect. `watcher` gets an event when there is an outcome.
    fn connect(&self, peer: SocketAddr, watcher: Watcher) -> io::Result<Box<dyn Attempt>>;

    /// `None` unless `transport` is, or is layered on, one of this network's TCP connections.
    fn set_option(&self, transport: &dyn Transport, option: TcpOption) -> Option<io::Result<()>>;

    fn listen(&self, local: SocketAddr, backlog: u32) -> io::Result<Box<dyn Incoming>>;

    fn bind(&self, local: SocketAddr, is_shared: bool) -> io::Result<Box<dyn Datagrams>>;

    fn look_up(&self, name: &str) -> LookUp;

    fn set_resolver(&self, resolve: Resolve);
}

/// A TCP connection that is being made.
pub(crate) trait Attempt: Transport {
    /// `None` until it has connected or failed.
    fn outcome(&mut self) -> Option<io::Result<()>>;
}

/// A UDP socket. No method blocks.
pub(crate) trait Datagrams {
    fn open(&mut self, watcher: Watcher) -> io::Result<()>;
    fn close(&mut self, watcher: Watcher);
    fn send_to(&self, message: &[u8], target: SocketAddr) -> io::Result<()>;
    fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)>;
    fn local_addr(&self) -> io::Result<SocketAddr>;
    fn set_option(&self, option: UdpOption) -> io::Result<()>;
}

#[derive(Clone, Copy)]
pub(crate) enum TcpOption {
    NoDelay(bool),
    KeepAlive(Option<Duration>),
}

#[derive(Clone, Copy)]
pub(crate) enum UdpOption {
    Broadcast(bool),
    /// A group, an interface, and whether to join or to leave.
    MembershipV4(Ipv4Addr, Ipv4Addr, bool),
    MembershipV6(Ipv6Addr, u32, bool),
    InterfaceV4(Ipv4Addr),
    InterfaceV6(u32),
    Hops(u32),
    MulticastLoop(bool),
}

/// The network of the code that is running.
pub(super) fn current() -> &'static dyn Network {
    #[cfg(feature = "sim")]
    if crate::extend::is_simulated() {
        return &crate::sim::sockets::Simulated;
    }
    &System
}

/// What `transport` is, or is layered on, if that is a `T`.
pub(crate) fn lowest<T: Transport>(transport: &dyn Transport) -> Option<&T> {
    let lowest = std::iter::successors(Some(transport), |layer| layer.inner()).last()?;
    (lowest as &dyn std::any::Any).downcast_ref()
}

struct System;

impl Network for System {
    fn connect(&self, peer: SocketAddr, watcher: Watcher) -> io::Result<Box<dyn Attempt>> {
        Ok(Box::new(tcp::connect(peer, watcher)?))
    }

    fn set_option(&self, transport: &dyn Transport, option: TcpOption) -> Option<io::Result<()>> {
        tcp::set_option(transport, option)
    }

    fn listen(&self, local: SocketAddr, backlog: u32) -> io::Result<Box<dyn Incoming>> {
        tcp::incoming(tcp::bind(local, backlog, false)?)
    }

    fn bind(&self, local: SocketAddr, is_shared: bool) -> io::Result<Box<dyn Datagrams>> {
        udp_system::adopt(udp_system::bind(local, is_shared)?)
    }

    fn look_up(&self, name: &str) -> LookUp {
        let (name, resolve) = (name.to_owned(), dns::RESOLVER.with_borrow(Arc::clone));
        Box::new(move || resolve(&name))
    }

    fn set_resolver(&self, resolve: Resolve) {
        dns::RESOLVER.set(resolve);
    }
}
