//! A simulation in the trace: a track for each host, with the messages and faults between them.
//!
//! As in the rest of the trace, no bytes are recorded: only how many there were.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::rc::Rc;

use serde_json::json;

use super::tcp::{EndId, Segment};
use super::world::HostId;
use crate::inspect::inspector::Inspector;
use crate::inspect::trace::file::Track;
use crate::table::Key;
use crate::timer::clock::Nanos;

#[derive(Default)]
pub(super) struct Trace(Option<Box<Tracks>>);

#[derive(Default)]
struct Tracks {
    /// All the tracks read this, and each of their events moves it on a little.
    clock: Rc<Cell<Nanos>>,
    hosts: Vec<(String, Rc<Track>)>,
    /// For each end of a connection, its host and when each of its segments was sent.
    under_way: BTreeMap<(Key, usize), VecDeque<(HostId, Nanos)>>,
}

impl Trace {
    /// It does nothing unless the environment asks for a trace.
    pub fn from_environment() -> io::Result<Self> {
        Ok(Self(Track::is_wanted()?.then(Box::default)))
    }

    pub fn add_host(&mut self, name: &str, seed: u64) {
        let Some(tracks) = &mut self.0 else { return };
        let track = Track::for_host(&format!("{name} (seed {seed})"), Rc::clone(&tracks.clock));
        tracks.hosts.extend(track.map(|track| (name.to_owned(), Rc::new(track))));
    }

    pub fn inspector_for(&self, host: HostId) -> Inspector {
        Inspector::on_track(self.0.as_ref().map(|tracks| Rc::clone(&tracks.hosts[host].1)))
    }

    #[inline]
    pub fn set_time(&self, now: Nanos) {
        self.0.as_ref().inspect(|tracks| _ = tracks.time(now));
    }

    #[inline]
    pub fn segment_sent(&mut self, id: EndId, from: HostId, now: Nanos) {
        if let Some(tracks) = &mut self.0 {
            let sent = (from, tracks.time(now));
            tracks.under_way.entry((id.key, id.side)).or_default().push_back(sent);
        }
    }

    #[inline]
    pub fn segment_arrived(&mut self, id: EndId, to: HostId, now: Nanos, segment: Segment) {
        if let Some(tracks) = &mut self.0
            && let Some(sent) = tracks.under_way.get_mut(&(id.key, id.side))
            && let Some(from) = sent.pop_front()
        {
            let name = match segment {
                Segment::Syn => "SYN",
                Segment::SynAck => "SYN-ACK",
                Segment::Ack => "ACK",
                Segment::Data(length) => &format!("{length} B"),
                Segment::Window => "window",
                Segment::Fin => "FIN",
                Segment::Reset => "RST",
            };
            tracks.message(name, from, (to, tracks.time(now)));
        }
    }

    pub fn segments_lost(&mut self, id: EndId) {
        self.0.as_mut().map(|tracks| tracks.under_way.remove(&(id.key, id.side)));
    }

    /// `length` is `None` if it is lost.
    pub fn datagram(&self, from: HostId, to: HostId, times: (Nanos, Nanos), length: Option<usize>) {
        match (&self.0, length) {
            (None, _) => {}
            (_, None) => self.fault(from, Some(to), "loses a datagram to", times.0),
            (Some(tracks), Some(length)) => {
                let name = format!("datagram, {length} B");
                tracks.message(&name, (from, times.0), (to, tracks.time(times.1)));
            }
        }
    }

    /// Also for the start and the end of a host's program.
    pub fn fault(&self, host: HostId, other: Option<HostId>, what: &str, now: Nanos) {
        let Some(tracks) = &self.0 else { return };
        let (name, track) = &tracks.hosts[host];
        let other = other.map_or("", |other| &tracks.hosts[other].0);
        let category = if matches!(what, "starts" | "ends") { "program" } else { "fault" };
        tracks.time(now);
        track.instant(category, format!("{name} {what} {other}").trim_end(), json!({}));
    }
}

impl Tracks {
    fn time(&self, now: Nanos) -> Nanos {
        self.clock.update(|time| time.max(now));
        self.clock.get()
    }

    fn message(&self, name: &str, (from, sent): (HostId, Nanos), (to, arrived): (HostId, Nanos)) {
        self.hosts[from].1.arrow(name, sent, &self.hosts[to].1, arrived);
    }
}
