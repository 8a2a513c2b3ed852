//! All that lies outside the hosts' programs: the time, the machines, the network between them, and
//! the queue of what is going to happen.
//!
//! Nothing here runs or drops a program's code, so a socket can always borrow the world.

use std::cell::RefCell;
use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BinaryHeap};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::faults::{Action, RandomFaults};
use super::journal::Journal;
use super::random::Random;
use super::tcp::{Connection, EndId, Listener};
use super::trace::Trace;
use super::udp::{Datagram, DatagramFaults, UdpPort};
use crate::net::network::Resolve;
use crate::table::{Key, Table};
use crate::thread::workers::Job;
use crate::timer::clock::{NEVER, Nanos};
use crate::{Readiness, Watcher};

pub(super) const MICROSECOND: Nanos = 1000;
pub(super) const MILLISECOND: Nanos = 1000 * MICROSECOND;
pub(super) const SECOND: Nanos = 1000 * MILLISECOND;

/// Linux's range for the ports that it picks.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;

pub(super) type Shared = Rc<RefCell<World>>;

/// A host's position in the order that they were added.
pub(super) type HostId = usize;

pub(super) struct World {
    /// The time since the simulation began.
    pub now: Nanos,
    queue: BinaryHeap<Reverse<Scheduled>>,
    scheduled_so_far: u64,
    pub machines: Vec<Machine>,
    /// The host whose code is running.
    pub current: HostId,
    pub connections: Table<Connection>,
    pub listeners: Table<Listener>,
    pub udp_ports: Table<UdpPort>,
    /// For each direction that is cut, the number of partitions that cut it.
    pub partitions: BTreeMap<(HostId, HostId), u32>,
    pub latency: Option<(Nanos, Nanos)>,
    pub buffer_bytes: Option<usize>,
    pub datagram_faults: DatagramFaults,
    pub random_faults: RandomFaults,
    pub journal: Journal,
    pub trace: Trace,
}

/// A host as the network sees it. It outlasts the crashes of its program.
pub(super) struct Machine {
    pub name: String,
    pub ip: Ipv4Addr,
    pub program: Program,
    pub has_power: bool,
    pub stalled_until: Nanos,
    /// How far its wall clock is ahead, in nanoseconds.
    pub skew: i64,
    /// For the moments at which it runs.
    pub random: Random,
    /// Each socket gets a branch of this, and the program gets the next numbers of a further one.
    sockets_random: Random,
    sockets_so_far: u64,
    pub program_random: Random,
    next_port: u16,
    /// The sockets that have an event for its next poll.
    pub ready: Vec<SocketId>,
    pub has_turn_coming: bool,
    /// When it is next woken for a timer.
    pub alarm: Nanos,
    /// Its pool jobs, with when each runs, the earliest first.
    pub jobs: Vec<(Nanos, Job)>,
    pub resolver: Option<Resolve>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Program {
    StartsAt(Nanos),
    Running,
    /// Its loop has ended by itself, and its values are being dropped.
    Exiting,
    Over,
}

pub(super) enum Event {
    Start(HostId),
    Turn(HostId),
    Alarm(HostId),
    Job(HostId),
    /// The oldest of the segments that this end has sent reaches the other.
    Segment(EndId),
    RetransmissionLimit(EndId),
    KeepAlive(EndId),
    Datagram(Box<Datagram>),
    Fault(Action),
}

struct Scheduled {
    /// The time, and then the order in which they were scheduled.
    order: (Nanos, u64),
    event: Event,
}

#[derive(Clone, Copy)]
pub(super) enum SocketId {
    Stream(EndId),
    Listener(Key),
    Udp(Key),
}

/// Where a socket's events go.
#[derive(Default)]
pub(super) struct Registration {
    pub watcher: Option<Watcher>,
    is_in_ready_list: bool,
}

impl World {
    pub fn new(seed: u64, trace: Trace) -> Self {
        Self {
            now: 0,
            queue: BinaryHeap::with_capacity(32),
            scheduled_so_far: 0,
            machines: Vec::new(),
            current: 0,
            connections: Table::default(),
            listeners: Table::default(),
            udp_ports: Table::default(),
            partitions: BTreeMap::new(),
            latency: None,
            buffer_bytes: None,
            datagram_faults: DatagramFaults::default(),
            random_faults: RandomFaults::new(Random::new(seed).branch(u64::MAX)),
            journal: Journal::default(),
            trace,
        }
    }

    pub fn add_machine(&mut self, name: &str, seed: u64) -> HostId {
        let host = self.machines.len();
        let numbered = (host as u32..).map(|number| Ipv4Addr::from_bits(0x0a00_0001 + number));
        let mut addresses = name.parse().into_iter().chain(numbered);
        let ip = addresses.find(|ip| self.machines.iter().all(|other| other.ip != *ip));
        self.trace.add_host(name, seed);
        let mut random = Random::new(seed).branch(host as u64);
        self.machines.push(Machine {
            name: name.to_owned(),
            ip: ip.expect("there are more addresses than hosts"),
            program: Program::Over,
            has_power: true,
            stalled_until: 0,
            skew: 0,
            sockets_random: random.branch(0),
            sockets_so_far: 0,
            program_random: random.branch(1),
            next_port: EPHEMERAL_PORTS.start() + random.below(20_000) as u16,
            random,
            ready: Vec::new(),
            has_turn_coming: false,
            alarm: NEVER,
            jobs: Vec::new(),
            resolver: None,
        });
        host
    }

    pub fn find(&self, name: &str) -> Option<HostId> {
        self.machines.iter().position(|machine| machine.name.eq_ignore_ascii_case(name))
    }

    #[inline]
    pub fn schedule(&mut self, delay: Nanos, event: Event) {
        self.scheduled_so_far += 1;
        let order = (self.now.saturating_add(delay), self.scheduled_so_far);
        self.queue.push(Reverse(Scheduled { order, event }));
    }

    /// Moves the time on to the next event, unless that comes after `deadline`.
    #[inline]
    pub fn next_event(&mut self, deadline: Nanos) -> Option<Event> {
        self.queue.peek().filter(|next| next.0.order.0 <= deadline)?;
        let Reverse(Scheduled { order: (at, _), event }) = self.queue.pop()?;
        self.now = at;
        Some(event)
    }

    pub fn has_events(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Whether a packet gets through now.
    #[inline]
    pub fn reaches(&self, from: HostId, to: HostId) -> bool {
        self.machines[to].has_power && !self.partitions.contains_key(&(from, to))
    }

    /// The host that has `ip`, as `from` sees it, and the addresses that packets then travel between.
    pub fn route(&self, from: HostId, ip: IpAddr) -> io::Result<(HostId, IpAddr, IpAddr)> {
        match ip.to_canonical() {
            IpAddr::V4(ip) if ip.is_loopback() || ip.is_unspecified() => {
                let target = if ip.is_loopback() { ip } else { Ipv4Addr::LOCALHOST };
                Ok((from, Ipv4Addr::LOCALHOST.into(), target.into()))
            }
            ip if ip.is_loopback() || ip.is_unspecified() => {
                Ok((from, Ipv6Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()))
            }
            ip => match self.machines.iter().position(|machine| machine.ip == ip) {
                Some(to) => Ok((to, self.machines[from].ip.into(), ip)),
                None => Err(io::Error::new(
                    ErrorKind::NetworkUnreachable,
                    "no simulated host has this address",
                )),
            },
        }
    }

    /// The least and the most time that the packets of a new socket take.
    pub fn choose_latency(&self, is_local: bool, random: &mut Random) -> (Nanos, Nanos) {
        let most = random.of_any_size(100 * MICROSECOND, 5 * MILLISECOND);
        match is_local {
            true => (5 * MICROSECOND, 50 * MICROSECOND),
            false => self.latency.unwrap_or((most / 4, most)),
        }
    }

    /// The generator for a new socket of the running host. One that is being killed gets no sockets.
    pub fn new_socket(&mut self) -> io::Result<Random> {
        let machine = &mut self.machines[self.current];
        if machine.program == Program::Over {
            return Err(io::Error::other("the host has crashed"));
        }
        machine.sockets_so_far += 1;
        Ok(machine.sockets_random.branch(machine.sockets_so_far))
    }

    /// Checks `local` for the running host, and picks a port if it has none.
    pub fn bind(
        &mut self,
        mut local: SocketAddr,
        is_taken: impl Fn(&Self, SocketAddr) -> bool,
    ) -> io::Result<SocketAddr> {
        let ip = local.ip().to_canonical();
        let is_own =
            ip.is_unspecified() || ip.is_loopback() || ip == self.machines[self.current].ip;
        if !is_own && !ip.is_multicast() {
            return Err(os_error(ErrorKind::AddrNotAvailable));
        }
        let picks = local.port() == 0;
        for _ in 0..if picks { EPHEMERAL_PORTS.len() } else { 1 } {
            if picks {
                local.set_port(self.machines[self.current].next_port());
            }
            if !is_taken(self, local) {
                return Ok(local);
            }
        }
        Err(os_error(ErrorKind::AddrInUse))
    }

    /// As with `epoll`, a socket that is ready already raises an event at once.
    pub fn register(&mut self, socket: SocketId, watcher: Option<Watcher>) {
        if let Some((_, registration)) = self.registration(socket) {
            registration.watcher = watcher;
        }
        if self.readiness(socket) != Readiness::default() {
            self.notify(socket);
        }
    }

    /// Gives the socket's host an event for its next poll.
    #[inline]
    pub fn notify(&mut self, socket: SocketId) {
        if let Some((host, registration)) = self.registration(socket)
            && registration.watcher.is_some()
            && !std::mem::replace(&mut registration.is_in_ready_list, true)
        {
            self.machines[host].ready.push(socket);
            self.wake(host, 0);
        }
    }

    /// Now and then a host is slow to wake, so that several events are waiting when it does.
    #[inline]
    pub fn wake(&mut self, host: HostId, least_delay: Nanos) {
        let Machine { has_turn_coming, random, .. } = &mut self.machines[host];
        if !std::mem::replace(has_turn_coming, true) {
            let lateness = if random.one_in(4) { random.below(MILLISECOND) } else { 0 };
            self.schedule(least_delay + lateness, Event::Turn(host));
        }
    }

    /// The poll of the running host: its events, in any order.
    #[inline]
    pub fn poll(&mut self, events: &mut Vec<(Watcher, Readiness)>) {
        while let Some(socket) = self.machines[self.current].ready.pop() {
            let readiness = self.readiness(socket);
            if let Some((_, registration)) = self.registration(socket) {
                registration.is_in_ready_list = false;
                let watcher = registration.watcher.filter(|_| readiness != Readiness::default());
                events.extend(watcher.map(|watcher| (watcher, readiness)));
            }
        }
        self.machines[self.current].random.shuffle(events);
    }

    #[inline]
    fn registration(&mut self, socket: SocketId) -> Option<(HostId, &mut Registration)> {
        match socket {
            SocketId::Stream(id) => self.end(id).map(|it| (it.host, &mut it.registration)),
            SocketId::Listener(key) => {
                self.listeners.get_mut(key).map(|it| (it.host, &mut it.registration))
            }
            SocketId::Udp(key) => {
                self.udp_ports.get_mut(key).map(|it| (it.host, &mut it.registration))
            }
        }
    }

    #[inline]
    fn readiness(&self, socket: SocketId) -> Readiness {
        let readiness = match socket {
            SocketId::Stream(id) => self.connections.get(id.key).map(|it| it.readiness(id.side)),
            SocketId::Listener(key) => self.listeners.get(key).map(Listener::readiness),
            SocketId::Udp(key) => self.udp_ports.get(key).map(UdpPort::readiness),
        };
        readiness.unwrap_or_default()
    }
}

impl Machine {
    pub fn next_port(&mut self) -> u16 {
        let port = self.next_port;
        self.next_port =
            if port == *EPHEMERAL_PORTS.end() { *EPHEMERAL_PORTS.start() } else { port + 1 };
        port
    }
}

/// Whether a socket that is bound to `local` gets what is sent to `target`. `[::]` takes IPv4 too.
pub(super) fn covers(local: SocketAddr, target: SocketAddr) -> bool {
    let (own, wanted) = (local.ip().to_canonical(), target.ip().to_canonical());
    let is_any = own.is_unspecified() && (own.is_ipv6() || wanted.is_ipv4());
    local.port() == target.port() && (own == wanted || is_any)
}

pub(super) fn keys<T>(table: &Table<T>) -> Vec<Key> {
    (0..).filter_map(|index| table.key_at(index)).take(table.len()).collect()
}

/// The error as the system gives it, with its code and its wording.
pub(super) fn os_error(kind: ErrorKind) -> io::Error {
    #[cfg(unix)]
    return io::Error::from_raw_os_error(match kind {
        ErrorKind::AddrInUse => libc::EADDRINUSE,
        ErrorKind::AddrNotAvailable => libc::EADDRNOTAVAIL,
        ErrorKind::BrokenPipe => libc::EPIPE,
        ErrorKind::ConnectionRefused => libc::ECONNREFUSED,
        ErrorKind::ConnectionReset => libc::ECONNRESET,
        ErrorKind::NotConnected => libc::ENOTCONN,
        ErrorKind::PermissionDenied => libc::EACCES,
        ErrorKind::TimedOut => libc::ETIMEDOUT,
        _ => return kind.into(),
    });
    #[cfg(not(unix))]
    kind.into()
}

impl Ord for Scheduled {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.order.cmp(&other.order)
    }
}

impl PartialOrd for Scheduled {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scheduled {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Scheduled {}
