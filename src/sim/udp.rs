//! UDP. Unless faults are asked for, a socket's datagrams arrive once each, and in order.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use super::faults::Fault;
use super::random::Random;
use super::world::{
    Event, HostId, MILLISECOND, Registration, SocketId, World, covers, keys, os_error,
};
use crate::Readiness;
use crate::net::network::UdpOption;
use crate::table::Key;
use crate::timer::clock::Nanos;

const MAX_DATAGRAM_BYTES: usize = 65_507;

/// Linux's default receive buffer, and about what it charges for each datagram beyond its bytes.
const BUFFER_BYTES: usize = 208 * 1024;
const OVERHEAD_BYTES: usize = 768;

/// The share of all datagrams that meets each fault.
#[derive(Clone, Copy, Default)]
pub(super) struct DatagramFaults {
    pub lost: f64,
    pub doubled: f64,
    pub reordered: f64,
}

pub(super) struct UdpPort {
    pub host: HostId,
    pub registration: Registration,
    address: SocketAddr,
    is_shared: bool,
    may_broadcast: bool,
    hears_own_multicast: bool,
    groups: Vec<IpAddr>,
    received: VecDeque<Datagram>,
    buffered_bytes: usize,
    random: Random,
    latency: (Nanos, Nanos),
    /// When the latest of its datagrams arrives, which the next must not overtake.
    last_arrival: Nanos,
}

#[derive(Clone)]
pub(super) struct Datagram {
    from: HostId,
    to: HostId,
    source: SocketAddr,
    target: SocketAddr,
    bytes: Vec<u8>,
    sent_at: Nanos,
}

impl UdpPort {
    pub fn readiness(&self) -> Readiness {
        Readiness { readable: !self.received.is_empty(), writable: true, ..Readiness::default() }
    }

    pub fn set_option(&mut self, option: UdpOption) -> io::Result<()> {
        match option {
            UdpOption::MembershipV4(group, _, joins) => self.set_membership(group.into(), joins)?,
            UdpOption::MembershipV6(group, _, joins) => self.set_membership(group.into(), joins)?,
            UdpOption::Broadcast(allow) => self.may_broadcast = allow,
            UdpOption::MulticastLoop(on) => self.hears_own_multicast = on,
            // There is one network, with no router in it.
            UdpOption::InterfaceV4(_) | UdpOption::InterfaceV6(_) | UdpOption::Hops(_) => {}
        }
        Ok(())
    }

    fn set_membership(&mut self, group: IpAddr, joins: bool) -> io::Result<()> {
        match (joins, self.groups.contains(&group)) {
            _ if !group.is_multicast() => return Err(ErrorKind::InvalidInput.into()),
            (true, true) => return Err(os_error(ErrorKind::AddrInUse)),
            (false, false) => return Err(os_error(ErrorKind::AddrNotAvailable)),
            (true, false) => self.groups.push(group),
            (false, true) => self.groups.retain(|other| *other != group),
        }
        Ok(())
    }

    pub fn receive(&mut self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let Datagram { bytes, mut source, .. } =
            self.received.pop_front().ok_or(ErrorKind::WouldBlock)?;
        self.buffered_bytes -= bytes.len() + OVERHEAD_BYTES;
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        if let (IpAddr::V4(ip), true) = (source.ip(), self.address.is_ipv6()) {
            source.set_ip(ip.to_ipv6_mapped().into());
        }
        Ok((length, source))
    }
}

fn is_for_many(ip: IpAddr) -> bool {
    ip.is_multicast() || matches!(ip, IpAddr::V4(ip) if ip.is_broadcast())
}

impl World {
    pub fn bind_udp(
        &mut self,
        local: SocketAddr,
        is_shared: bool,
    ) -> io::Result<(Key, SocketAddr)> {
        let (host, mut random) = (self.current, self.new_socket()?);
        let may_share = is_shared && local.port() != 0;
        let address = self.bind(local, |world, local| {
            let mut rivals = (world.udp_ports.values())
                .filter(|other| other.host == host && !(may_share && other.is_shared));
            rivals.any(|other| covers(other.address, local) || covers(local, other.address))
        })?;
        let port = UdpPort {
            host,
            registration: Registration::default(),
            address,
            is_shared,
            may_broadcast: false,
            hears_own_multicast: true,
            groups: Vec::new(),
            received: VecDeque::new(),
            buffered_bytes: 0,
            latency: self.choose_latency(false, &mut random),
            random,
            last_arrival: 0,
        };
        Ok((self.udp_ports.insert(port), address))
    }

    pub fn udp_port(&mut self, key: Key) -> io::Result<&mut UdpPort> {
        self.udp_ports.get_mut(key).ok_or_else(|| os_error(ErrorKind::NotConnected))
    }

    pub fn send_datagram(&mut self, key: Key, bytes: &[u8], target: SocketAddr) -> io::Result<()> {
        let &mut UdpPort { host: from, address, may_broadcast, hears_own_multicast, .. } =
            self.udp_port(key)?;
        if bytes.len() > MAX_DATAGRAM_BYTES {
            return Err(cfg_select! {
                unix => io::Error::from_raw_os_error(libc::EMSGSIZE),
                _ => io::Error::other("the message is too long"),
            });
        }
        let (hosts, own_ip, target_ip) = match target.ip() {
            ip if !is_for_many(ip) => {
                self.route(from, ip).map(|(to, own_ip, ip)| (to..to + 1, own_ip, ip))?
            }
            ip if ip.is_multicast() || may_broadcast => {
                (0..self.machines.len(), self.machines[from].ip.into(), ip)
            }
            _ => return Err(os_error(ErrorKind::PermissionDenied)),
        };
        let own_ip = if address.ip().is_unspecified() { own_ip } else { address.ip() };
        if own_ip.is_loopback() && hosts != (from..from + 1) {
            let message = "a socket on the loopback address cannot reach another host";
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        self.journal.add_bytes([bytes].into_iter(), bytes.len());
        let (source, target) = ((own_ip, address.port()).into(), (target_ip, target.port()).into());
        for to in hosts.filter(|to| *to != from || hears_own_multicast || !target_ip.is_multicast())
        {
            let (bytes, sent_at) = (bytes.to_vec(), self.now);
            self.launch(key, Datagram { from, to, source, target, bytes, sent_at })?;
        }
        Ok(())
    }

    fn launch(&mut self, key: Key, datagram: Datagram) -> io::Result<()> {
        let is_local = datagram.from == datagram.to;
        let shares = if is_local { DatagramFaults::default() } else { self.datagram_faults };
        let (now, fault) = (self.now, self.maybe_inject_fault(datagram.from, datagram.to, None));
        let UdpPort { random, latency: (least, most), last_arrival, .. } = self.udp_port(key)?;
        let [is_lost, is_doubled, is_reordered] = [
            (shares.lost, Fault::LostDatagram),
            (shares.doubled, Fault::DoubledDatagram),
            (shares.reordered, Fault::ReorderedDatagram),
        ]
        .map(|(share, kind)| random.chance(share) || fault == Some(kind));
        *last_arrival = (*last_arrival).max(now.saturating_add(random.between(*least, *most)));
        let on_time = *last_arrival - now;
        let late =
            on_time.saturating_add(*most) + random.of_any_size(MILLISECOND, 200 * MILLISECOND);

        if is_lost {
            self.trace.datagram(datagram.from, datagram.to, (now, now + on_time), None);
            return Ok(());
        }
        if is_doubled {
            self.schedule(late, Event::Datagram(Box::new(datagram.clone())));
        }
        let delay = if is_reordered { late } else { on_time };
        self.schedule(delay, Event::Datagram(Box::new(datagram)));
        Ok(())
    }

    pub fn deliver_datagram(&mut self, datagram: &Datagram) {
        let &Datagram { from, to, target, sent_at, .. } = datagram;
        let arrives = self.reaches(from, to);
        self.trace.datagram(from, to, (sent_at, self.now), arrives.then_some(datagram.bytes.len()));
        let own = || self.udp_ports.values().filter(|port| port.host == to);
        // As on Linux, it is the machine that is a group's member, and not the one socket.
        let is_member = own().any(|port| port.groups.contains(&target.ip()));
        if !arrives || (target.ip().is_multicast() && !is_member) {
            return;
        }
        for key in keys(&self.udp_ports).into_iter().rev() {
            let port = self.udp_ports.get_mut(key);
            let Some(port) = port.filter(|it| it.host == to && covers(it.address, target)) else {
                continue;
            };
            if port.buffered_bytes < BUFFER_BYTES {
                port.buffered_bytes += datagram.bytes.len() + OVERHEAD_BYTES;
                port.received.push_back(datagram.clone());
                self.notify(SocketId::Udp(key));
            }
            if !is_for_many(target.ip()) {
                return;
            }
        }
    }

    pub fn close_udp_sockets(&mut self, host: HostId) {
        for key in keys(&self.udp_ports) {
            if self.udp_ports.get(key).is_some_and(|port| port.host == host) {
                self.udp_ports.remove(key);
            }
        }
    }
}
