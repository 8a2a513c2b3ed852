//! The simulated side of the seam in `net`: sockets whose system calls go to the [`World`].

use std::io::{self, ErrorKind, IoSlice};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;

use super::current;
use super::tcp::EndId;
use super::world::{Shared, SocketId, World};
use crate::Watcher;
use crate::net::acceptor::Incoming;
use crate::net::network::{
    Attempt, Datagrams, LookUp, Network, Resolve, TcpOption, UdpOption, lowest,
};
use crate::stream::Transport;
use crate::table::Key;
use crate::timer::clock::nanos;

/// The network of whichever host is running.
pub(crate) struct Simulated;

fn world() -> Shared {
    current::world().expect("this network is in use only while a host runs")
}

impl Network for Simulated {
    fn connect(&self, peer: SocketAddr, watcher: Watcher) -> io::Result<Box<dyn Attempt>> {
        let world = world();
        let id = world.borrow_mut().connect(peer)?;
        let mut stream = Stream::new(world, id);
        stream.open(watcher)?;
        Ok(Box::new(stream))
    }

    fn set_option(&self, transport: &dyn Transport, option: TcpOption) -> Option<io::Result<()>> {
        let stream = lowest::<Stream>(transport)?;
        if let TcpOption::KeepAlive(idle) = option {
            stream.world.borrow_mut().set_keep_alive(stream.id, idle.map(nanos));
        }
        Some(Ok(()))
    }

    fn listen(&self, local: SocketAddr, backlog: u32) -> io::Result<Box<dyn Incoming>> {
        let world = world();
        let (key, address) = world.borrow_mut().listen(local, backlog)?;
        Ok(Box::new(Listener { world, key, address }))
    }

    fn bind(&self, local: SocketAddr, is_shared: bool) -> io::Result<Box<dyn Datagrams>> {
        let world = world();
        let (key, address) = world.borrow_mut().bind_udp(local, is_shared)?;
        Ok(Box::new(Udp { world, key, address }))
    }

    fn look_up(&self, name: &str) -> LookUp {
        let world = world();
        let world = world.borrow();
        if let Some(resolve) = world.machines[world.current].resolver.clone() {
            let name = name.to_owned();
            return Box::new(move || resolve(&name));
        }
        let found = address_of(&world, name.strip_suffix('.').unwrap_or(name));
        let missing = || io::Error::new(ErrorKind::NotFound, "no simulated host has this name");
        Box::new(move || Ok(vec![(found.ok_or_else(missing)?, 0).into()]))
    }

    fn set_resolver(&self, resolve: Resolve) {
        let world = world();
        let host = world.borrow().current;
        let earlier = world.borrow_mut().machines[host].resolver.replace(resolve);
        drop(earlier);
    }
}

fn address_of(world: &World, name: &str) -> Option<IpAddr> {
    let of_host = world.find(name).map(|host| world.machines[host].ip);
    let local = name.eq_ignore_ascii_case("localhost").then_some(Ipv4Addr::LOCALHOST);
    local.or(of_host).map(IpAddr::from).or_else(|| name.parse().ok())
}

pub(super) struct Stream {
    pub world: Shared,
    pub id: EndId,
    local: SocketAddr,
    peer: SocketAddr,
}

impl Stream {
    fn new(world: Shared, id: EndId) -> Self {
        let address = |id| world.borrow_mut().end(id).expect("it has just been opened").address;
        Self { local: address(id), peer: address(id.peer()), world, id }
    }
}

impl Attempt for Stream {
    fn outcome(&mut self) -> Option<io::Result<()>> {
        self.world.borrow_mut().end(self.id)?.outcome()
    }
}

impl Transport for Stream {
    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        self.world.borrow_mut().register(SocketId::Stream(self.id), Some(watcher));
        Ok(())
    }

    fn close(&mut self, _: Watcher) {
        self.world.borrow_mut().register(SocketId::Stream(self.id), None);
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.world.borrow_mut().read(self.id, buffer)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.world.borrow_mut().write(self.id, parts)
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.world.borrow_mut().shutdown(self.id)
    }

    fn reset(&mut self) {
        self.world.borrow_mut().end(self.id).into_iter().for_each(|end| end.resets_at_close = true);
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.world.borrow_mut().end(self.id)?.take_error()
    }

    fn short_read_drains(&self) -> bool {
        true
    }

    fn undelivered_bytes(&self) -> usize {
        let world = self.world.borrow();
        world.connections.get(self.id.key).map_or(0, |it| it.undelivered_bytes(self.id.side))
    }

    fn peer_addr(&self) -> Option<SocketAddr> {
        Some(self.peer)
    }

    fn local_addr(&self) -> Option<SocketAddr> {
        Some(self.local)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.world.borrow_mut().close(self.id);
    }
}

struct Listener {
    world: Shared,
    key: Key,
    address: SocketAddr,
}

impl Incoming for Listener {
    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        self.world.borrow_mut().register(SocketId::Listener(self.key), Some(watcher));
        Ok(())
    }

    fn close(&mut self, _: Watcher) {
        self.world.borrow_mut().register(SocketId::Listener(self.key), None);
    }

    fn accept(&self) -> io::Result<Box<dyn Transport>> {
        let id = self.world.borrow_mut().accept(self.key).ok_or(ErrorKind::WouldBlock)?;
        Ok(Box::new(Stream::new(Rc::clone(&self.world), id)))
    }

    fn local_addr(&self) -> Option<SocketAddr> {
        Some(self.address)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.world.borrow_mut().stop_listening(self.key);
    }
}

struct Udp {
    world: Shared,
    key: Key,
    address: SocketAddr,
}

impl Datagrams for Udp {
    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        self.world.borrow_mut().register(SocketId::Udp(self.key), Some(watcher));
        Ok(())
    }

    fn close(&mut self, _: Watcher) {
        self.world.borrow_mut().register(SocketId::Udp(self.key), None);
    }

    fn send_to(&self, message: &[u8], target: SocketAddr) -> io::Result<()> {
        self.world.borrow_mut().send_datagram(self.key, message, target)
    }

    fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.world.borrow_mut().udp_port(self.key)?.receive(buffer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }

    fn set_option(&self, option: UdpOption) -> io::Result<()> {
        self.world.borrow_mut().udp_port(self.key)?.set_option(option)
    }
}

impl Drop for Udp {
    fn drop(&mut self) {
        self.world.borrow_mut().udp_ports.remove(self.key);
    }
}
