//! TCP, as a program on Linux sees it.
//!
//! A [`Connection`] has two [`End`]s. A write puts its bytes straight into the other end's buffer,
//! and sends *segments* that say only how many of them have arrived. Each segment takes its own
//! time, but it is always the oldest that arrives, so they keep their order. One that meets a
//! partition waits for its end, which is what retransmission comes to.
//!
//! One limit stands for both the sender's buffer and the receiver's. What lies beyond its first
//! half counts as not yet sent: a reset loses it, and an end that is behind it cannot be seen.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read};
use std::mem::{replace, take};
use std::net::SocketAddr;

use super::cuts::Cuts;
use super::random::Random;
use super::world::{
    Event, HostId, MICROSECOND, MILLISECOND, Registration, SECOND, SocketId, World, covers, keys,
    os_error,
};
use crate::Readiness;
use crate::table::Key;
use crate::timer::clock::Nanos;

/// Linux's defaults, which follow from `tcp_syn_retries`, `tcp_retries2`, the nine keep-alive
/// probes and `somaxconn`.
const CONNECT_TIMEOUT: Nanos = 127 * SECOND;
const DELIVERY_TIMEOUT: Nanos = 924_600 * MILLISECOND;
const KEEP_ALIVE_TIMEOUT: Nanos = 9 * 75 * SECOND;
const MAX_BACKLOG: usize = 4096;

/// Linux's least retransmission timeout, and its first one for a SYN.
const RETRANSMISSION_DELAY: Nanos = 200 * MILLISECOND;
const SYN_RETRY_DELAY: Nanos = SECOND;

const MIN_BUFFER_BYTES: u64 = 4096;
const MAX_BUFFER_BYTES: u64 = 4 << 20;

const CLIENT: usize = 0;
const SERVER: usize = 1;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct EndId {
    pub key: Key,
    pub side: usize,
}

pub(super) struct Connection {
    pub ends: [End; 2],
    latency: (Nanos, Nanos),
    /// The most that can have been written in one direction and not yet read.
    capacity: usize,
}

pub(super) struct End {
    pub host: HostId,
    pub address: SocketAddr,
    pub registration: Registration,
    /// Its bytes differ from run to run, so the journal leaves them out.
    pub is_encrypted: bool,
    /// Closing it sends a reset.
    pub resets_at_close: bool,
    stage: Stage,
    /// Whether a program or a listener's queue has it.
    is_held: bool,
    /// It is told once, to whichever call comes first.
    error: Option<ErrorKind>,
    random: Random,
    cuts: Cuts,

    /// All that the other end has written and this one has not read, and how much of it is here.
    incoming: VecDeque<u8>,
    arrived: usize,
    fin_arrived: bool,

    under_way: VecDeque<Segment>,
    /// How many of those have met a partition, and wait for its end.
    held_up: usize,
    fin_sent: bool,
    wants_room: bool,
    /// When it gives up, unless the other end can be heard by then.
    gives_up_at: Option<Nanos>,
    /// The idle time after which it probes, and when it next looks.
    keep_alive: Option<(Nanos, Nanos)>,
    last_heard: Nanos,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Connecting,
    Open,
    /// It was reset, timed out or lost its power. It answers any segment with a reset.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Segment {
    Syn,
    SynAck,
    Ack,
    Data(usize),
    /// The reader has made room.
    Window,
    Fin,
    Reset,
}

pub(super) struct Listener {
    pub host: HostId,
    pub address: SocketAddr,
    pub registration: Registration,
    backlog: usize,
    waiting: VecDeque<EndId>,
}

impl EndId {
    pub fn peer(self) -> Self {
        Self { side: 1 - self.side, ..self }
    }
}

impl End {
    fn new(host: HostId, address: SocketAddr, mut random: Random) -> Self {
        Self {
            host,
            address,
            registration: Registration::default(),
            is_encrypted: false,
            resets_at_close: false,
            stage: Stage::Connecting,
            is_held: false,
            error: None,
            cuts: Cuts::new(&mut random),
            random,
            incoming: VecDeque::new(),
            arrived: 0,
            fin_arrived: false,
            under_way: VecDeque::new(),
            held_up: 0,
            fin_sent: false,
            wants_room: false,
            gives_up_at: None,
            keep_alive: None,
            last_heard: 0,
        }
    }

    pub fn take_error(&mut self) -> Option<io::Error> {
        self.error.take().map(os_error)
    }

    /// `None` while the connection is still being made.
    pub fn outcome(&mut self) -> Option<io::Result<()>> {
        self.take_error().map(Err).or((self.stage != Stage::Connecting).then_some(Ok(())))
    }
}

impl Connection {
    /// This end, and the other.
    #[inline]
    fn sides(&mut self, side: usize) -> (&mut End, &mut End) {
        let [client, server] = &mut self.ends;
        if side == CLIENT { (client, server) } else { (server, client) }
    }

    #[inline]
    fn window(&self) -> usize {
        self.capacity.div_ceil(2)
    }

    #[inline]
    fn sees_fin(&self, side: usize) -> bool {
        self.ends[side].fin_arrived && self.ends[side].arrived <= self.window()
    }

    #[inline]
    pub fn readiness(&self, side: usize) -> Readiness {
        let (end, peer) = (&self.ends[side], &self.ends[1 - side]);
        let is_gone = end.stage == Stage::Gone;
        let read_closed = is_gone || self.sees_fin(side);
        Readiness {
            readable: end.arrived > 0 || read_closed,
            writable: is_gone || (end.stage == Stage::Open && peer.incoming.len() < self.capacity),
            read_closed,
            error: end.error.is_some(),
            priority: false,
        }
    }

    /// As Linux counts them, with one for the FIN.
    pub fn undelivered_bytes(&self, side: usize) -> usize {
        let (end, peer) = (&self.ends[side], &self.ends[1 - side]);
        let bytes = peer.incoming.len() - peer.arrived.min(self.window());
        if end.stage == Stage::Gone { 0 } else { bytes + usize::from(bytes > 0 && end.fin_sent) }
    }
}

impl Listener {
    pub fn readiness(&self) -> Readiness {
        Readiness { readable: !self.waiting.is_empty(), ..Readiness::default() }
    }
}

/// The system calls.
impl World {
    #[inline]
    pub fn end(&mut self, id: EndId) -> Option<&mut End> {
        self.connections.get_mut(id.key).map(|connection| &mut connection.ends[id.side])
    }

    pub fn listen(&mut self, local: SocketAddr, backlog: u32) -> io::Result<(Key, SocketAddr)> {
        self.new_socket()?;
        let host = self.current;
        let address = self.bind(local, |world, local| {
            let mut own = world.listeners.values().filter(|other| other.host == host);
            own.any(|other| covers(other.address, local) || covers(local, other.address))
        })?;
        let (backlog, (registration, waiting)) =
            (MAX_BACKLOG.min(backlog as usize), Default::default());
        let key = self.listeners.insert(Listener { host, address, registration, backlog, waiting });
        Ok((key, address))
    }

    pub fn accept(&mut self, listener: Key) -> Option<EndId> {
        self.listeners.get_mut(listener)?.waiting.pop_front()
    }

    pub fn stop_listening(&mut self, listener: Key) {
        for id in self.listeners.remove(listener).into_iter().flat_map(|it| it.waiting) {
            self.end(id).into_iter().for_each(|end| end.resets_at_close = true);
            self.close(id);
        }
    }

    pub fn connect(&mut self, peer: SocketAddr) -> io::Result<EndId> {
        let (from, mut random) = (self.current, self.new_socket()?);
        let (to, own_ip, peer_ip) = self.route(from, peer.ip())?;
        let own_address = (own_ip, self.machines[from].next_port()).into();
        let mut client = End::new(from, own_address, random.branch(0));
        client.is_held = true;
        let server = End::new(to, (peer_ip, peer.port()).into(), random.branch(1));

        // Linux fits its buffers to the round trip. These let through ten megabytes a second, or more.
        let latency = self.choose_latency(from == to, &mut random);
        let least = ((latency.1 / MICROSECOND + 250) * 20).min(MAX_BUFFER_BYTES / 8);
        let capacity = random.of_any_size(least.max(MIN_BUFFER_BYTES), 8 * least) as usize;
        let capacity = self.buffer_bytes.unwrap_or(capacity);

        let key = self.connections.insert(Connection { ends: [client, server], latency, capacity });
        let id = EndId { key, side: CLIENT };
        self.send(id, Segment::Syn);
        Ok(id)
    }

    #[inline]
    pub fn read(&mut self, id: EndId, buffer: &mut [u8]) -> io::Result<usize> {
        let connection = self.held_connection(id)?;
        let saw_fin = connection.sees_fin(id.side);
        let (end, peer) = connection.sides(id.side);
        if end.arrived == 0 {
            return match (end.fin_arrived, end.stage) {
                (true, _) => Ok(0),
                (_, Stage::Gone) => end.take_error().map_or(Ok(0), Err),
                _ => Err(ErrorKind::WouldBlock.into()),
            };
        }
        let available = end.arrived.min(buffer.len());
        let count = end.cuts.for_read(available, &mut end.random);
        end.incoming.read_exact(&mut buffer[..count])?;
        end.arrived -= count;
        let makes_room = end.stage == Stage::Open && take(&mut peer.wants_room);
        // To the reader, the rest of a cut read is bytes that came a moment later.
        if count < available || connection.sees_fin(id.side) != saw_fin {
            self.notify(SocketId::Stream(id));
        }
        if makes_room {
            self.send(id, Segment::Window);
        }
        self.journal.add(count as u64);
        Ok(count)
    }

    #[inline]
    pub fn write(&mut self, id: EndId, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let connection = self.held_connection(id)?;
        let capacity = connection.capacity;
        let (end, peer) = connection.sides(id.side);
        if end.stage == Stage::Gone || end.fin_sent {
            return Err(os_error(end.error.take().unwrap_or(ErrorKind::BrokenPipe)));
        }
        let before = peer.incoming.len();
        for part in parts {
            peer.incoming.extend(&part[..part.len().min(capacity - peer.incoming.len())]);
        }
        let count = peer.incoming.len() - before;
        end.wants_room = peer.incoming.len() == capacity;
        if count == 0 {
            // If the other end can no longer answer, it is the probing of its window that finds out.
            self.expect_an_answer(id);
            return Err(ErrorKind::WouldBlock.into());
        }
        if !end.is_encrypted {
            self.journal.add_bytes(parts.iter().map(|part| &**part), count);
        }
        let mut left = count;
        while left > 0
            && let Some(end) = self.end(id)
        {
            let length = end.cuts.for_segment(left, &mut end.random);
            self.send(id, Segment::Data(length));
            left -= length;
        }
        Ok(count)
    }

    pub fn shutdown(&mut self, id: EndId) -> io::Result<()> {
        let end = &mut self.held_connection(id)?.ends[id.side];
        if end.stage == Stage::Gone {
            return Err(os_error(end.error.take().unwrap_or(ErrorKind::NotConnected)));
        }
        if !replace(&mut end.fin_sent, true) {
            self.send(id, Segment::Fin);
        }
        Ok(())
    }

    pub fn close(&mut self, id: EndId) {
        let Some(end) = self.end(id).filter(|end| end.is_held) else { return };
        (end.is_held, end.registration.watcher) = (false, None);
        match end.stage {
            Stage::Connecting => self.lose(id, None),
            // Closing with bytes unread tells the peer that they were lost.
            Stage::Open if end.resets_at_close || end.arrived > 0 => {
                end.stage = Stage::Gone;
                self.send(id, Segment::Reset);
            }
            Stage::Open if !replace(&mut end.fin_sent, true) => self.send(id, Segment::Fin),
            _ => {}
        }
        self.forget_if_over(id.key);
    }

    pub fn set_keep_alive(&mut self, id: EndId, idle: Option<Nanos>) {
        let now = self.now;
        self.end(id).into_iter().for_each(|end| end.keep_alive = idle.map(|it| (it, now + it)));
        idle.inspect(|idle| self.schedule(*idle, Event::KeepAlive(id)));
    }

    /// A socket can outlast its connection only while a crashed program's values are dropped.
    #[inline]
    fn held_connection(&mut self, id: EndId) -> io::Result<&mut Connection> {
        let held = self.connections.get_mut(id.key).filter(|it| it.ends[id.side].is_held);
        held.ok_or_else(|| os_error(ErrorKind::NotConnected))
    }
}

/// What the kernels and the wire do by themselves.
impl World {
    #[inline]
    fn send(&mut self, id: EndId, segment: Segment) {
        let Some(connection) = self.connections.get_mut(id.key) else { return };
        let (least, most) = connection.latency;
        let (end, peer) = connection.sides(id.side);
        end.under_way.push_back(segment);
        let (from, to, delay) = (end.host, peer.host, end.random.between(least, most));
        self.trace.segment_sent(id, from, self.now);
        self.schedule(delay, Event::Segment(id));
        if segment != Segment::Window {
            self.maybe_inject_fault(from, to, Some(id.key));
        }
    }

    #[inline]
    pub fn deliver_segment(&mut self, id: EndId) {
        let Some(connection) = self.connections.get(id.key) else { return };
        let (from, to) = (connection.ends[id.side].host, connection.ends[1 - id.side].host);
        let Some(&segment) = connection.ends[id.side].under_way.front() else { return };
        let address = connection.ends[SERVER].address;
        let (gets_through, is_acknowledged) = (self.reaches(from, to), self.reaches(to, from));
        // A full listener ignores a SYN, and the client sends it again.
        let is_ignored = segment == Segment::Syn
            && (self.listener_at(to, address).and_then(|key| self.listeners.get(key)))
                .is_some_and(|listener| listener.waiting.len() > listener.backlog);
        if !gets_through || !is_acknowledged || is_ignored {
            self.start_giving_up(id);
        }
        let Some(end) = self.end(id) else { return };
        if !gets_through {
            end.held_up += 1;
        } else if is_ignored {
            self.schedule(SYN_RETRY_DELAY, Event::Segment(id));
        } else {
            end.under_way.pop_front();
            end.gives_up_at.take_if(|_| is_acknowledged && end.held_up == 0);
            self.trace.segment_arrived(id, to, self.now, segment);
            self.receive(id.peer(), segment);
            self.forget_if_over(id.key);
        }
    }

    #[inline]
    fn receive(&mut self, id: EndId, segment: Segment) {
        let now = self.now;
        let Some(end) = self.end(id) else { return };
        end.last_heard = now;
        let (host, address) = (end.host, end.address);
        match (segment, end.stage) {
            (Segment::Reset, _) => return self.lose(id, Some(ErrorKind::ConnectionReset)),
            (_, Stage::Gone) => return self.refuse(id),
            (Segment::Data(_), _) if !end.is_held => return self.refuse(id),
            (Segment::Data(length), _) => end.arrived += length,
            (Segment::Fin, _) => end.fin_arrived = true,
            (Segment::Window, _) => {}
            (Segment::Syn, _) => match self.listener_at(host, address) {
                Some(_) => self.send(id, Segment::SynAck),
                None => self.refuse(id),
            },
            (Segment::SynAck, _) => {
                end.stage = Stage::Open;
                self.send(id, Segment::Ack);
            }
            (Segment::Ack, _) => return self.queue_for_accept(id, host, address),
        }
        self.notify(SocketId::Stream(id));
    }

    fn queue_for_accept(&mut self, id: EndId, host: HostId, address: SocketAddr) {
        let Some(key) = self.listener_at(host, address) else { return self.refuse(id) };
        self.end(id).into_iter().for_each(|end| (end.stage, end.is_held) = (Stage::Open, true));
        self.listeners.get_mut(key).into_iter().for_each(|it| it.waiting.push_back(id));
        self.notify(SocketId::Listener(key));
    }

    fn listener_at(&self, host: HostId, address: SocketAddr) -> Option<Key> {
        let listeners = (0..).filter_map(|index| self.listeners.key_at(index));
        listeners.take(self.listeners.len()).find(|key| {
            self.listeners
                .get(*key)
                .is_some_and(|it| it.host == host && covers(it.address, address))
        })
    }

    fn refuse(&mut self, id: EndId) {
        let Some(end) = self.end(id) else { return };
        end.stage = Stage::Gone;
        if end.under_way.back() != Some(&Segment::Reset) {
            self.send(id, Segment::Reset);
        }
    }

    /// Ends the connection for this end, which tells the other nothing. What had arrived can still be read.
    fn lose(&mut self, id: EndId, error: Option<ErrorKind>) {
        let Some(connection) = self.connections.get_mut(id.key) else { return };
        let (sees_fin, window) = (connection.sees_fin(id.side), connection.window());
        let end = &mut connection.ends[id.side];
        let is_reset = error == Some(ErrorKind::ConnectionReset);
        end.error = match replace(&mut end.stage, Stage::Gone) {
            Stage::Gone => end.error,
            Stage::Connecting if is_reset => Some(ErrorKind::ConnectionRefused),
            _ if sees_fin && end.fin_sent && end.under_way.is_empty() => None,
            _ if sees_fin && is_reset => Some(ErrorKind::BrokenPipe),
            _ => error,
        };
        (end.arrived, end.fin_arrived) = (end.arrived.min(window), sees_fin);
        end.under_way.clear();
        (end.held_up, end.gives_up_at) = (0, None);
        self.trace.segments_lost(id);
        self.notify(SocketId::Stream(id));
    }

    #[inline]
    fn forget_if_over(&mut self, key: Key) {
        let is_over = |end: &End| !end.is_held && end.under_way.is_empty();
        if self.connections.get(key).is_some_and(|it| it.ends.iter().all(is_over)) {
            self.connections.remove(key);
        }
    }

    /// Whether packets pass both ways.
    fn is_connected(&self, key: Key) -> bool {
        let hosts = self.connections.get(key).map(|it| it.ends.each_ref().map(|end| end.host));
        hosts.is_some_and(|[one, other]| self.reaches(one, other) && self.reaches(other, one))
    }

    fn start_giving_up(&mut self, id: EndId) {
        let now = self.now;
        let Some(end) = self.end(id).filter(|end| end.gives_up_at.is_none()) else { return };
        let limit = if end.stage == Stage::Connecting { CONNECT_TIMEOUT } else { DELIVERY_TIMEOUT };
        end.gives_up_at = Some(now + limit);
        self.schedule(limit, Event::RetransmissionLimit(id));
    }

    /// An end with bytes that it cannot send keeps asking for room, and one whose SYN has had no answer
    /// sends it again. So both learn of a lost peer.
    fn expect_an_answer(&mut self, id: EndId) {
        let Some(connection) = self.connections.get(id.key) else { return };
        let (end, peer) = (&connection.ends[id.side], &connection.ends[1 - id.side]);
        let is_asking = match end.stage {
            Stage::Open => connection.undelivered_bytes(id.side) > 0,
            Stage::Connecting => end.under_way.is_empty() && peer.under_way.is_empty(),
            _ => false,
        };
        if !is_asking {
            return;
        }
        if !self.is_connected(id.key) {
            self.start_giving_up(id);
        } else if peer.stage == Stage::Gone {
            self.refuse(id.peer());
        }
    }

    pub fn give_up_if_due(&mut self, id: EndId) {
        let now = self.now;
        if self.end(id).is_some_and(|end| end.gives_up_at == Some(now)) {
            self.lose(id, Some(ErrorKind::TimedOut));
            self.expect_an_answer(id.peer());
            self.forget_if_over(id.key);
        }
    }

    pub fn probe_if_idle(&mut self, id: EndId) {
        let (now, is_connected) = (self.now, self.is_connected(id.key));
        let Some(connection) = self.connections.get_mut(id.key) else { return };
        let (end, peer) = connection.sides(id.side);
        let is_probing = end.is_held && end.stage == Stage::Open;
        let Some((idle, _)) = end.keep_alive.filter(|(_, at)| is_probing && *at == now) else {
            return;
        };
        let silence = now - end.last_heard;
        let delay = match is_connected {
            _ if silence < idle => idle - silence,
            true if peer.stage == Stage::Gone || !peer.is_held => return self.refuse(id.peer()),
            true => {
                end.last_heard = now;
                idle
            }
            false if silence < idle + KEEP_ALIVE_TIMEOUT => KEEP_ALIVE_TIMEOUT / 9,
            false => return self.lose(id, Some(ErrorKind::TimedOut)),
        };
        end.keep_alive = Some((idle, now + delay));
        self.schedule(delay, Event::KeepAlive(id));
    }

    /// To be called when a partition has begun or ended, or a machine's power has gone or come back.
    pub fn review_connections(&mut self) {
        for id in self.all_ends() {
            let is_connected = self.is_connected(id.key);
            let Some(end) = self.end(id) else { continue };
            end.gives_up_at.take_if(|_| is_connected);
            let delay = end.random.between(MILLISECOND, RETRANSMISSION_DELAY);
            (0..take(&mut end.held_up)).for_each(|_| self.schedule(delay, Event::Segment(id)));
            self.expect_an_answer(id);
        }
    }

    /// Both ends get a reset at once, as from a firewall between them. What is under way is lost.
    pub fn reset_connection(&mut self, key: Key) {
        for side in [CLIENT, SERVER] {
            self.lose(EndId { key, side }, Some(ErrorKind::ConnectionReset));
        }
        self.forget_if_over(key);
    }

    /// Closes what a program has left open, as its kernel does. Without power, no word goes out.
    pub fn close_tcp_sockets(&mut self, host: HostId) {
        for key in keys(&self.listeners) {
            if self.listeners.get(key).is_some_and(|listener| listener.host == host) {
                self.stop_listening(key);
            }
        }
        for id in self.all_ends() {
            let Some(end) = self.end(id).filter(|end| end.host == host) else { continue };
            // A client that is still knocking has left nothing here that could be lost.
            let is_unborn = end.stage == Stage::Connecting && id.side == SERVER;
            if !self.machines[host].has_power && !is_unborn {
                self.lose(id, None);
            }
            self.close(id);
            self.forget_if_over(id.key);
        }
    }

    fn all_ends(&self) -> impl Iterator<Item = EndId> + use<> {
        let both = |key| [CLIENT, SERVER].map(|side| EndId { key, side });
        keys(&self.connections).into_iter().flat_map(both)
    }
}
