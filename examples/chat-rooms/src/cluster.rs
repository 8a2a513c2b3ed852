//! Sharing the rooms with other processes, through one Redis channel.
//!
//! Nothing is stored in Redis, so it can restart at any time, and lines can be lost. What matters is
//! that users are told. Redis loses a message only by closing a connection or refusing a command, so
//! a process counts those breaks, and the time between two is a *term*. Within a term it misses
//! nothing, and what it publishes has no gaps. So there are only three signs of a loss:
//!
//! - Our own term ends. We are cut off until a packet of the next term has come back to us.
//! - A peer's packets bear a new term.
//! - A peer falls silent.
//!
//! Peers exchange whole rosters when they meet, and from then on only changes.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use redis_link::{Frame, Link, Server};
use serde::{Deserialize, Serialize};
use tidewheel::{now, set_interval, set_timeout};

use crate::directory::Presence;
use crate::event::Event;
use crate::rooms::{Change, Rooms};

const CHANNEL: &str = "chat-rooms";
const HEARTBEAT: Duration = Duration::from_secs(2);
/// Three missed heartbeats, for a process and for a connection alike.
const SILENCE_LIMIT: Duration = Duration::from_secs(7);
/// Lets one roster answer all the processes that come back together.
const ROSTER_DELAY: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
struct Packet {
    process: u64,
    term: u64,
    body: Body,
}

#[derive(Serialize, Deserialize)]
enum Body {
    /// All that a process sends while it is cut off.
    Probe,
    Heartbeat,
    Roster {
        members: Vec<Presence>,
        wants_yours: bool,
    },
    Change(Change),
}

struct Peer {
    term: u64,
    last_heard: Instant,
    members: BTreeSet<Presence>,
}

struct Cluster {
    process: u64,
    term: Cell<u64>,
    rooms: Rc<Rooms>,
    /// A subscribed connection can do nothing else, so publishing takes a second one.
    publisher: RefCell<Option<Rc<Link>>>,
    /// By process.
    peers: RefCell<BTreeMap<u64, Peer>>,
    /// While our roster is about to go out, whether it will ask for the others'.
    roster_due: Cell<Option<bool>>,
    /// The last one that was logged, since Redis may refuse every probe in the same words.
    trouble: RefCell<String>,
}

pub fn join(server: Server, process: u64, rooms: &Rc<Rooms>) {
    rooms.set_cut_off(true);
    let cluster = Rc::new(Cluster {
        process,
        term: Cell::new(0),
        rooms: Rc::clone(rooms),
        publisher: RefCell::default(),
        peers: RefCell::default(),
        roster_due: Cell::new(None),
        trouble: RefCell::default(),
    });
    let open = |greeting: &[&str]| {
        let cluster = Rc::clone(&cluster);
        Link::open(server.clone(), greeting, SILENCE_LIMIT, move |event| cluster.on_event(event))
    };
    cluster.publisher.replace(Some(open(&["PING"])));
    open(&["SUBSCRIBE", CHANNEL]);
    let beating = Rc::clone(&cluster);
    set_interval(HEARTBEAT, move |_| beating.beat()).unref();
    rooms.changes.on(move |change| {
        cluster.publish(Body::Change(change.clone()));
        if matches!(change, Change::Closed) {
            // The last connections may take a while to close, and a packet now would look like a return.
            cluster.publisher.take();
        }
    });
}

impl Cluster {
    fn on_event(self: &Rc<Self>, event: redis_link::Event) {
        match event {
            // Whichever of the two connections comes up last, its probe gets through.
            redis_link::Event::Ready(_) => self.publish(Body::Probe),
            redis_link::Event::Lost(why) | redis_link::Event::Frame(Frame::Error(why)) => {
                self.end_term(why)
            }
            redis_link::Event::Frame(Frame::Array(parts)) => {
                if let [_, _, Frame::BulkString(payload)] = &parts[..] {
                    match serde_json::from_slice(payload) {
                        Ok(packet) => self.on_packet(packet),
                        Err(error) => log::warn!("ignoring a message from Redis: {error}"),
                    }
                }
            }
            redis_link::Event::Frame(_) => {}
        }
    }

    fn end_term(&self, why: String) {
        if self.trouble.replace(why.clone()) != why {
            log::warn!("cut off from Redis, and local chat goes on: {why}");
        }
        self.term.update(|term| term + 1);
        self.rooms.set_cut_off(true);
        for peer in self.peers.take().into_values() {
            peer.members.iter().for_each(|who| self.rooms.unlist(who));
        }
    }

    fn begin_term(&self) {
        log::info!("linked to Redis");
        self.trouble.take();
        self.rooms.set_cut_off(false);
        self.publish_roster(true);
    }

    fn on_packet(self: &Rc<Self>, Packet { process, term, body }: Packet) {
        if self.rooms.is_cut_off() {
            if (process, term) == (self.process, self.term.get()) {
                self.begin_term();
            }
            return;
        }
        let known_term = self.peers.borrow().get(&process).map(|peer| peer.term);
        match known_term {
            _ if process == self.process => return,
            // It was held up on a connection that has been given up, and its loss is announced.
            Some(known) if term < known => return,
            Some(known) if term > known => self.lose(process),
            _ => {}
        }
        let is_known = known_term == Some(term);
        match body {
            Body::Probe => {}
            Body::Heartbeat if is_known => {}
            // We had given it up, and it has not noticed.
            Body::Heartbeat => self.publish_roster_soon(true),
            Body::Roster { members, wants_yours } => {
                if !is_known {
                    self.meet(process, term, members);
                }
                if wants_yours {
                    self.publish_roster_soon(false);
                }
            }
            Body::Change(change) => self.on_change(process, change),
        }
        self.peers.borrow_mut().entry(process).and_modify(|peer| peer.last_heard = now());
    }

    fn on_change(&self, process: u64, change: Change) {
        let mut peers = self.peers.borrow_mut();
        match (peers.get_mut(&process), &change) {
            (_, Change::Said(..)) => {}
            // The roster that is yet to come will have this change in it.
            (None, _) => return,
            (Some(peer), Change::Joined(who)) => _ = peer.members.insert(who.clone()),
            (Some(peer), Change::Left(who)) => _ = peer.members.remove(who),
            (Some(_), Change::Closed) => _ = peers.remove(&process),
        }
        drop(peers);
        self.rooms.apply(&change);
    }

    fn meet(&self, process: u64, term: u64, members: Vec<Presence>) {
        let text = &format!("In touch with another server, which has {}.", users(members.len()));
        self.rooms.show_everyone(Event::Notice { text });
        members.iter().for_each(|who| self.rooms.list(who));
        let peer = Peer { term, last_heard: now(), members: BTreeSet::from_iter(members) };
        self.peers.borrow_mut().insert(process, peer);
    }

    fn lose(&self, process: u64) {
        let Some(Peer { members, .. }) = self.peers.borrow_mut().remove(&process) else { return };
        members.iter().for_each(|who| self.rooms.unlist(who));
        let text = &format!(
            "Lost touch with another server, which had {}. Lines to and from it may be missing.",
            users(members.len())
        );
        log::warn!("lost touch with another process");
        self.rooms.show_everyone(Event::Warning { text });
    }

    fn beat(&self) {
        let silent = Vec::from_iter(self.peers.borrow().iter().filter_map(|(process, peer)| {
            (now() - peer.last_heard >= SILENCE_LIMIT).then_some(*process)
        }));
        silent.into_iter().for_each(|process| self.lose(process));
        self.publish(if self.rooms.is_cut_off() { Body::Probe } else { Body::Heartbeat });
    }

    fn publish_roster_soon(self: &Rc<Self>, wants_yours: bool) {
        let due = self.roster_due.get();
        self.roster_due.set(Some(wants_yours || due == Some(true)));
        if due.is_none() {
            let cluster = Rc::clone(self);
            let publish = move || cluster.publish_roster(cluster.roster_due.take() == Some(true));
            set_timeout(ROSTER_DELAY, publish).unref();
        }
    }

    fn publish_roster(&self, wants_yours: bool) {
        self.publish(Body::Roster { members: self.rooms.local_presences(), wants_yours });
    }

    fn publish(&self, body: Body) {
        if let Some(publisher) = &*self.publisher.borrow()
            && (!self.rooms.is_cut_off() || matches!(body, Body::Probe))
        {
            let packet = Packet { process: self.process, term: self.term.get(), body };
            let packet = serde_json::to_string(&packet).expect("a packet is plain data");
            publisher.send(vec!["PUBLISH".into(), CHANNEL.into(), packet]);
        }
    }
}

fn users(count: usize) -> String {
    if count == 1 { "1 user".to_owned() } else { format!("{count} users") }
}
