//! The cache that several processes share.
//!
//! A comment's key holds its JSON or a lease, so one `DEL` evicts the one and ends the other. The
//! safe state is an absent key: whatever Redis forgets, by expiry, flush or want of memory, can
//! only stop a fill.
//!
//! What Redis *remembers* is the danger, when it starts from a snapshot taken before a delete. So
//! each value begins with a stamp, which has the `run_id` that Redis draws anew at each start. A
//! value with another stamp counts as absent.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use redis_link::{Client, Command, Frame, Server, command};
use tidewheel::Promise;

use super::{LIFETIME, Lease, Lookup};
use crate::comment::Id;
use crate::health::Health;
use crate::store::migrations::Format;

/// The longest that a request waits for a Redis that hangs. Later ones do not wait at all.
const SILENCE_LIMIT: Duration = Duration::from_secs(1);
/// Longer than a read of the database may take.
const LEASE_SECONDS: &str = "5";
/// Follows the stamp in a lease, where an entry has the `{` of its JSON.
const LEASE_MARK: char = '?';

/// Returns the key's value, after putting a new lease there unless it has the stamp. Readers share
/// a lease: if each replaced the last one's, a popular comment would never be filled.
const CLAIM: &str = "
    local stamp, lease, seconds = unpack(ARGV)
    local value = redis.call('GET', KEYS[1])
    if value and value:sub(1, #stamp) == stamp then return value end
    redis.call('SET', KEYS[1], lease, 'EX', seconds)
    return lease";
const FILL: &str = "
    local lease, entry, seconds = unpack(ARGV)
    if redis.call('GET', KEYS[1]) == lease then redis.call('SET', KEYS[1], entry, 'EX', seconds) end";

pub struct Redis {
    client: Client,
    /// Keeps apart the databases that share a Redis.
    key_prefix: String,
    /// That of the connection that is up, if one is.
    stamp: Rc<RefCell<Option<Rc<str>>>>,
    /// These two make each lease unlike any other.
    process: u64,
    leases: Cell<u64>,
    /// A Redis that is up can refuse some of these and not others, as it does when it is full.
    reading: Rc<Health>,
    filling: Rc<Health>,
    evicting: Rc<Health>,
}

impl Redis {
    pub async fn open(server: Server, database: &str, format: &Format) -> Self {
        let stamp = Rc::<RefCell<_>>::default();
        let (first_try, resolver) = tidewheel::promise();
        let (current, resolver) = (Rc::clone(&stamp), Cell::new(Some(resolver)));
        // A rollback that drops comments raises this, which disowns their entries as well.
        let retired_id = format.retired_id;
        let client = Client::open(server, &["INFO", "server"], SILENCE_LIMIT, move |info| {
            let run_id = info.and_then(|info| run_id(info).ok_or("INFO has no run_id".to_owned()));
            match &run_id {
                Ok(_) => log::info!("Redis is connected"),
                Err(why) => log::warn!(
                    "Redis is away, so nothing is cached and deletes are refused: {why}; \
                     check REDIS_HOST, REDIS_PORT, REDIS_PASSWORD, REDIS_TLS and REDIS_TLS_CA"
                ),
            }
            current.replace(run_id.ok().map(|run_id| format!("{run_id}/{retired_id}/").into()));
            if let Some(resolver) = resolver.take() {
                resolver.resolve(());
            }
        });
        first_try.await;
        Self {
            client,
            key_prefix: format!("comments:{database}:{}:", format.identity),
            stamp,
            process: RandomState::new().hash_one(std::process::id()),
            leases: Cell::new(0),
            reading: Rc::new(Health::new("reading from Redis")),
            filling: Rc::new(Health::new("caching in Redis")),
            evicting: Rc::new(Health::new("evicting from Redis, which each delete needs,")),
        }
    }

    /// `None` if Redis cannot say.
    pub async fn look_up(&self, id: Id) -> Option<Lookup> {
        let stamp = self.stamp()?;
        let value = self.ask(&self.reading, vec!["GET".into(), self.key(id)]).await.ok()?;
        if let Some(found) = read(value, &stamp) {
            return Some(found);
        }
        // Read again for each command, so that it is the stamp of the Redis that answers.
        let stamp = self.stamp()?;
        self.leases.update(|count| count + 1);
        let lease = format!("{stamp}{LEASE_MARK}{:x}-{}", self.process, self.leases.get());
        let claim = command(&["EVAL", CLAIM, "1", &self.key(id), &stamp, &lease, LEASE_SECONDS]);
        read(self.ask(&self.filling, claim).await.ok()?, &stamp)
    }

    pub fn fill(&self, id: Id, Lease(lease): &Lease, json: &str) {
        // The lease's stamp, not today's: a snapshot can bring back a lease that a delete had ended.
        let Some((stamp, _)) = lease.split_once(LEASE_MARK) else { return };
        let (entry, seconds) = (format!("{stamp}{json}"), LIFETIME.as_secs().to_string());
        let fill = command(&["EVAL", FILL, "1", &self.key(id), lease, &entry, &seconds]);
        self.ask(&self.filling, fill).then(drop);
    }

    pub async fn evict(&self, id: Id) -> io::Result<()> {
        self.ask(&self.evicting, vec!["DEL".into(), self.key(id)]).await.map(drop)
    }

    fn ask(&self, health: &Rc<Health>, command: Command) -> Promise<io::Result<Frame>> {
        let (health, stamp) = (Rc::clone(health), Rc::clone(&self.stamp));
        self.client.ask(command).map(move |reply| {
            // A lost connection has been logged already.
            if stamp.borrow().is_some() {
                health.record(&reply);
            }
            reply
        })
    }

    fn stamp(&self) -> Option<Rc<str>> {
        self.stamp.borrow().clone()
    }

    fn key(&self, id: Id) -> String {
        format!("{}{id}", self.key_prefix)
    }
}

/// `None` if the value is absent or has another stamp.
fn read(value: Frame, stamp: &str) -> Option<Lookup> {
    let mut value = text(value)?;
    if value.strip_prefix(stamp)?.starts_with(LEASE_MARK) {
        return Some(Lookup::Miss(Some(Lease(value))));
    }
    value.drain(..stamp.len());
    Some(Lookup::Hit(value))
}

fn run_id(info: Frame) -> Option<String> {
    text(info)?.lines().find_map(|line| line.strip_prefix("run_id:")).map(str::to_owned)
}

fn text(frame: Frame) -> Option<String> {
    let Frame::BulkString(bytes) = frame else { return None };
    String::from_utf8(bytes).ok()
}
