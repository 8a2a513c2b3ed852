//! The system's UDP sockets.

use std::io;
use std::net::SocketAddr;

use mio::Interest;
use mio::net::UdpSocket;
use socket2::{Domain, SockRef, Type};

use super::network::{Datagrams, UdpOption};
use crate::Watcher;

pub(super) fn bind(local: SocketAddr, is_shared: bool) -> io::Result<std::net::UdpSocket> {
    let socket = socket2::Socket::new(Domain::for_address(local), Type::DGRAM, None)?;
    socket.set_reuse_address(is_shared)?;
    #[cfg(target_vendor = "apple")]
    socket.set_reuse_port(is_shared)?;
    socket.bind(&local.into())?;
    Ok(socket.into())
}

pub(super) fn adopt(socket: std::net::UdpSocket) -> io::Result<Box<dyn Datagrams>> {
    socket.set_nonblocking(true)?;
    Ok(Box::new(UdpSocket::from_std(socket)))
}

impl Datagrams for UdpSocket {
    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        watcher.register(self, Interest::READABLE | Interest::WRITABLE)
    }

    fn close(&mut self, watcher: Watcher) {
        let _ = watcher.deregister(self); // It is dropped next, whatever happens.
    }

    fn send_to(&self, message: &[u8], target: SocketAddr) -> io::Result<()> {
        UdpSocket::send_to(self, message, target).map(drop)
    }

    fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        UdpSocket::recv_from(self, buffer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        UdpSocket::local_addr(self)
    }

    fn set_option(&self, option: UdpOption) -> io::Result<()> {
        let (socket, is_ipv6) = (SockRef::from(self), UdpSocket::local_addr(self)?.is_ipv6());
        match option {
            UdpOption::Broadcast(allow) => socket.set_broadcast(allow),
            UdpOption::MembershipV4(group, on, true) => socket.join_multicast_v4(&group, &on),
            UdpOption::MembershipV4(group, on, false) => socket.leave_multicast_v4(&group, &on),
            UdpOption::MembershipV6(group, on, true) => socket.join_multicast_v6(&group, on),
            UdpOption::MembershipV6(group, on, false) => socket.leave_multicast_v6(&group, on),
            UdpOption::InterfaceV4(interface) => socket.set_multicast_if_v4(&interface),
            UdpOption::InterfaceV6(interface) => socket.set_multicast_if_v6(interface),
            UdpOption::Hops(hops) if is_ipv6 => socket.set_multicast_hops_v6(hops),
            UdpOption::Hops(hops) => socket.set_multicast_ttl_v4(hops),
            UdpOption::MulticastLoop(on) if is_ipv6 => socket.set_multicast_loop_v6(on),
            UdpOption::MulticastLoop(on) => socket.set_multicast_loop_v4(on),
        }
    }
}
