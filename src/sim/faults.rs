//! Faults, and choosing them at random.
//!
//! A random fault is set off by a packet, and strikes that packet's connection or hosts. Faults at
//! random *times* would mostly fall between the few milliseconds in which a program is vulnerable.
//! So a [`Choice`] names a packet, and a list of choices says all that there is to say about a run's
//! faults. Shrinking tries shorter lists, and a replay is given one.

use std::collections::BTreeMap;
use std::time::Duration;

use super::random::Random;
use super::world::{Event, HostId, MICROSECOND, MILLISECOND, SECOND, World};
use crate::table::Key;
use crate::timer::clock::Nanos;

/// Few enough that a program which retries gets through in the end.
const DEFAULT_MAX_FAULTS: usize = 8;

/// Longer than most time limits, so that those get their turn.
const LONGEST_FAULT: Nanos = 100 * SECOND;

/// A kind of fault, for [`Sim::random_faults`](super::Sim::random_faults). Each ends by itself, after
/// anything from a millisecond to 100 seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// Two hosts cannot reach each other.
    Partition,
    /// One host cannot reach another, which can still reach it.
    OneWayPartition,
    /// A connection is reset at both ends.
    Reset,
    /// A host's program is killed, and later started again.
    Crash,
    /// A host loses its power, and later starts again.
    PowerLoss,
    /// A host's program does not run for a while.
    Stall,
    /// A host's wall clock is set forward or back, and stays so.
    ClockSkew,
    /// A datagram never arrives.
    LostDatagram,
    /// A datagram arrives twice.
    DoubledDatagram,
    /// A datagram arrives after later ones.
    ReorderedDatagram,
}

impl Fault {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Partition,
        Self::OneWayPartition,
        Self::Reset,
        Self::Crash,
        Self::PowerLoss,
        Self::Stall,
        Self::ClockSkew,
        Self::LostDatagram,
        Self::DoubledDatagram,
        Self::ReorderedDatagram,
    ];

    /// The kinds that leave the hosts alone.
    pub const NETWORK: &[Self] = &[
        Self::Partition,
        Self::OneWayPartition,
        Self::Reset,
        Self::LostDatagram,
        Self::DoubledDatagram,
        Self::ReorderedDatagram,
    ];

    fn is_for_datagrams(self) -> bool {
        matches!(self, Self::LostDatagram | Self::DoubledDatagram | Self::ReorderedDatagram)
    }
}

/// A fault, or the end of one.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Cut(HostId, HostId),
    Mend(HostId, HostId),
    Reset(Key),
    Kill { host: HostId, cuts_power: bool, restarts_in: Option<Nanos> },
    Stall(HostId, Nanos),
    Skew(HostId, i64),
}

/// One random fault: the packet that sets it off, and the number that decides the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Choice {
    pub from: HostId,
    pub to: HostId,
    /// Which of the packets from the one host to the other.
    pub packet: u64,
    pub draw: u16,
}

pub(super) struct RandomFaults {
    pub kinds: Vec<Fault>,
    pub spared: Vec<HostId>,
    pub most: usize,
    /// If there is a list, these faults happen and no others.
    pub only: Option<Vec<Choice>>,
    /// Those that have happened, each with its description.
    pub injected: Vec<(Choice, String)>,
    packets: BTreeMap<(HostId, HostId), u64>,
    /// One in this many packets sets off a fault.
    rarity: u64,
    random: Random,
}

impl RandomFaults {
    pub fn new(mut random: Random) -> Self {
        let (kinds, spared, injected, packets) = Default::default();
        let rarity = random.of_any_size(4, 511);
        Self {
            kinds,
            spared,
            most: DEFAULT_MAX_FAULTS,
            only: None,
            injected,
            packets,
            rarity,
            random,
        }
    }

    fn choose(&mut self, from: HostId, to: HostId) -> Option<Choice> {
        let count = self.packets.entry((from, to)).or_default();
        *count += 1;
        let packet = *count;
        if let Some(only) = &self.only {
            return only
                .iter()
                .find(|it| (it.from, it.to, it.packet) == (from, to, packet))
                .copied();
        }
        let mut random = self.random.branch(from as u64).branch(to as u64).branch(packet);
        (self.injected.len() < self.most && random.one_in(self.rarity)).then(|| Choice {
            from,
            to,
            packet,
            draw: random.next() as u16,
        })
    }
}

impl World {
    /// To be called for each packet, with its connection unless it is a datagram. A fault that
    /// concerns only the datagram is left to the caller.
    #[inline]
    pub fn maybe_inject_fault(
        &mut self,
        from: HostId,
        to: HostId,
        connection: Option<Key>,
    ) -> Option<Fault> {
        if self.random_faults.kinds.is_empty() || from == to {
            return None;
        }
        let choice = self.random_faults.choose(from, to)?;
        self.inject(choice, connection)
    }

    /// Puts a fault into the journal and the trace, just before it takes effect.
    pub fn record_fault(&mut self, action: Action) {
        let (host, other, what) = match action {
            Action::Cut(from, to) => (from, Some(to), "cannot reach"),
            Action::Mend(from, to) => (from, Some(to), "can reach again"),
            Action::Reset(key) => {
                let Some(connection) = self.connections.get(key) else { return };
                (connection.ends[0].host, Some(connection.ends[1].host), "has a reset with")
            }
            Action::Kill { host, cuts_power: false, .. } => (host, None, "crashes"),
            Action::Kill { host, .. } => (host, None, "loses its power"),
            Action::Stall(host, _) => (host, None, "stalls"),
            Action::Skew(host, _) => (host, None, "has its clock set"),
        };
        self.journal.add(self.now ^ ((host as u64) << 48) ^ ((other.unwrap_or(host) as u64) << 56));
        self.journal.add_bytes([what.as_bytes()].into_iter(), what.len());
        self.trace.fault(host, other, what, self.now);
    }

    fn inject(&mut self, choice: Choice, connection: Option<Key>) -> Option<Fault> {
        let (Choice { from, to, .. }, faults) = (choice, &self.random_faults);
        let mut random = Random::new(choice.draw.into());
        let hosts = if random.one_in(2) { [from, to] } else { [to, from] };
        let victim = hosts.into_iter().find(|host| !faults.spared.contains(host));
        let applies = |kind: &Fault| match kind {
            Fault::Partition | Fault::OneWayPartition => true,
            Fault::Reset => connection.is_some(),
            _ if kind.is_for_datagrams() => connection.is_none(),
            _ => victim.is_some(),
        };
        let kinds: Vec<_> = faults.kinds.iter().copied().filter(applies).collect();
        let kind = *kinds.get(random.below(kinds.len() as u64) as usize)?;

        // Most strike while the packet is under way, and the others catch what it sets in motion.
        let is_at_once = !random.one_in(3) || kind.is_for_datagrams();
        let delay = if is_at_once { 0 } else { random.of_any_size(10 * MICROSECOND, SECOND) };
        let length = random.of_any_size(1, LONGEST_FAULT / MILLISECOND) * MILLISECOND;
        let (host, [one, other]) = (victim.unwrap_or(to), hosts);
        let skew = if random.one_in(2) { length as i64 } else { -(length as i64) };
        let mut plan = |after, action| self.schedule(delay + after, Event::Fault(action));
        match kind {
            Fault::Partition | Fault::OneWayPartition => {
                let ways = if kind == Fault::Partition { 2 } else { 1 };
                for (from, to) in [(one, other), (other, one)].into_iter().take(ways) {
                    plan(0, Action::Cut(from, to));
                    plan(length, Action::Mend(from, to));
                }
            }
            Fault::Reset => plan(0, Action::Reset(connection?)),
            Fault::Crash | Fault::PowerLoss => {
                let cuts_power = kind == Fault::PowerLoss;
                plan(0, Action::Kill { host, cuts_power, restarts_in: Some(length) });
            }
            Fault::Stall => plan(0, Action::Stall(host, length)),
            Fault::ClockSkew => plan(0, Action::Skew(host, skew)),
            Fault::LostDatagram | Fault::DoubledDatagram | Fault::ReorderedDatagram => {}
        }

        let [from, to, host, one, other] =
            [from, to, host, one, other].map(|host| &self.machines[host].name);
        let length = Duration::from_nanos(length);
        let what = match kind {
            Fault::Partition => {
                format!("{from} and {to} are cut off from each other for {length:?}")
            }
            Fault::OneWayPartition => format!("{one} cannot reach {other} for {length:?}"),
            Fault::Reset if is_at_once => {
                format!("a connection is reset, with a packet from {from} to {to} under way")
            }
            Fault::Reset => format!("a connection between {from} and {to} is reset"),
            Fault::Crash => format!("{host} crashes, and restarts after {length:?}"),
            Fault::PowerLoss => format!("{host} loses its power, and restarts after {length:?}"),
            Fault::Stall => format!("{host} stalls for {length:?}"),
            Fault::ClockSkew if skew > 0 => format!("{host}'s clock is set {length:?} forward"),
            Fault::ClockSkew => format!("{host}'s clock is set {length:?} back"),
            Fault::LostDatagram => format!("a datagram from {from} to {to} is lost"),
            Fault::DoubledDatagram => format!("a datagram from {from} to {to} arrives twice"),
            Fault::ReorderedDatagram => format!("a datagram from {from} to {to} is held back"),
        };
        let at = Duration::from_nanos(self.now + delay);
        self.random_faults.injected.push((choice, format!("at {at:.3?}, {what}")));
        Some(kind)
    }
}
