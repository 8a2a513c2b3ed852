//! Sharing the rooms with other processes, through one Redis channel.
//!
//! Nothing is stored in Redis, so it can restart at any time. Each process publishes what its
//! users say, and its whole roster: after a change, when asked, and every few seconds. A process
//! whose roster stops coming is forgotten.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::time::{Duration, Instant};

use redis_link::{Event, Frame, Link, Server};
use serde::{Deserialize, Serialize};
use tidewheel::{now, set_interval, set_timeout};

use crate::rooms::{Change, Presence, Rooms};
use crate::text::{is_name, printable};

const CHANNEL: &str = "chat-rooms";
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Three missed heartbeats, for a process and for a connection alike.
const SILENCE_LIMIT: Duration = Duration::from_secs(15);
/// Lets a crowd's arrival make one roster and not one each.
const ROSTER_DELAY: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
struct Packet {
    process: u64,
    news: News,
}

#[derive(Serialize, Deserialize)]
enum News {
    Said { room: String, line: String },
    Roster { members: Vec<Presence>, wants_yours: bool },
}

struct Cluster {
    process: u64,
    rooms: Rc<Rooms>,
    /// A subscribed connection can do nothing else, so publishing takes a second one.
    publisher: OnceCell<Rc<Link>>,
    last_heard: RefCell<HashMap<u64, Instant>>,
    roster_booked: Cell<bool>,
}

pub fn join(server: Server, rooms: &Rc<Rooms>) {
    let cluster = Rc::new(Cluster {
        process: RandomState::new().hash_one(std::process::id()),
        rooms: Rc::clone(rooms),
        publisher: OnceCell::new(),
        last_heard: RefCell::default(),
        roster_booked: Cell::new(false),
    });
    let [publishing, subscribed, changed] = [(); 3].map(|()| Rc::clone(&cluster));
    cluster.publisher.get_or_init(|| {
        Link::open(server.clone(), &["PING"], SILENCE_LIMIT, move |event| {
            publishing.on_event("publisher", event)
        })
    });
    Link::open(server, &["SUBSCRIBE", CHANNEL], SILENCE_LIMIT, move |event| {
        subscribed.on_event("subscriber", event)
    });
    rooms.changes.on(move |change| match change {
        Change::Said { room, line } => {
            changed.publish(News::Said { room: room.clone(), line: line.clone() })
        }
        Change::Membership => changed.book_roster(),
    });
    set_interval(HEARTBEAT, move |_| cluster.beat()).unref();
}

impl Cluster {
    fn on_event(self: &Rc<Self>, link: &str, event: Event) {
        match event {
            // Whichever of the two connections comes up last, asking then gets through.
            Event::Ready(_) => {
                log::info!("the Redis {link} is connected");
                self.publish_roster(true);
            }
            Event::Lost(why) => {
                log::warn!("the Redis {link} is away, and local chat goes on: {why}")
            }
            Event::Frame(Frame::Error(refusal)) => {
                log::warn!("Redis refuses the {link}: {refusal}")
            }
            Event::Frame(Frame::Array(parts)) => {
                if let [_, _, Frame::BulkString(payload)] = &parts[..] {
                    match serde_json::from_slice(payload) {
                        Ok(packet) => self.on_packet(packet),
                        Err(error) => log::debug!("ignoring a message from Redis: {error}"),
                    }
                }
            }
            Event::Frame(_) => {}
        }
    }

    /// Anyone who can reach Redis can publish, so its text is trusted no more than a user's.
    fn on_packet(self: &Rc<Self>, Packet { process, news }: Packet) {
        match news {
            _ if process == self.process => {}
            News::Said { room, line } => self.rooms.show(&room, &printable(&line), None),
            News::Roster { mut members, wants_yours } => {
                members.retain(|who| is_name(&who.nickname) && is_name(&who.room));
                self.rooms.remote.borrow_mut().insert(process, members);
                self.last_heard.borrow_mut().insert(process, now());
                if wants_yours {
                    self.book_roster();
                }
            }
        }
    }

    fn beat(&self) {
        let mut last_heard = self.last_heard.borrow_mut();
        last_heard.retain(|_, heard| now() - *heard < SILENCE_LIMIT);
        self.rooms.remote.borrow_mut().retain(|process, _| last_heard.contains_key(process));
        self.publish_roster(false);
    }

    fn book_roster(self: &Rc<Self>) {
        if !self.roster_booked.replace(true) {
            let cluster = Rc::clone(self);
            set_timeout(ROSTER_DELAY, move || {
                cluster.roster_booked.set(false);
                cluster.publish_roster(false);
            });
        }
    }

    fn publish_roster(&self, wants_yours: bool) {
        self.publish(News::Roster { members: self.rooms.local_presences(), wants_yours });
    }

    fn publish(&self, news: News) {
        let packet = serde_json::to_string(&Packet { process: self.process, news })
            .expect("a packet is plain data");
        self.publisher.get().inspect(|publisher| {
            _ = publisher.send(vec!["PUBLISH".into(), CHANNEL.into(), packet])
        });
    }
}
