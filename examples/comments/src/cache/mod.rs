//! Copies of comments, as JSON: in this process beside SQLite, and in Redis beside MySQL.
//!
//! Both keep one promise. A miss comes with a lease, and a fill does nothing if its comment has
//! been evicted since the lease was given.

mod memory;
mod redis;

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use crate::comment::Id;
use crate::store::migrations::Format;
use memory::Memory;
use redis::Redis;

pub use memory::MAX_BYTES;

/// How long an entry lasts, and so how long a change made straight in the database can go unseen.
pub const LIFETIME: Duration = Duration::from_secs(60);

pub struct Cache(Place);

enum Place {
    Memory(RefCell<Memory>),
    Redis(Redis),
}

pub enum Lookup {
    Hit(String),
    /// There is no lease while the cache is away.
    Miss(Option<Lease>),
}

/// The right to fill one entry. Only the cache that gave it can read it.
pub struct Lease(String);

impl Cache {
    pub fn in_process() -> Self {
        Self(Place::Memory(RefCell::default()))
    }

    /// Waits for the first try at connecting, and goes on whichever way that ends.
    pub async fn in_redis(server: redis_link::Server, database: &str, format: &Format) -> Self {
        Self(Place::Redis(Redis::open(server, database, format).await))
    }

    pub async fn look_up(&self, id: Id) -> Lookup {
        match &self.0 {
            Place::Memory(memory) => memory.borrow_mut().look_up(id),
            Place::Redis(redis) => redis.look_up(id).await.unwrap_or(Lookup::Miss(None)),
        }
    }

    /// Nobody waits for it: a fill that is lost costs only another miss.
    pub fn fill(&self, id: Id, lease: Lease, json: &str) {
        match &self.0 {
            Place::Memory(memory) => memory.borrow_mut().fill(id, &lease, json),
            Place::Redis(redis) => redis.fill(id, &lease, json),
        }
    }

    /// Once this succeeds, the entry has gone and every lease on it has ended.
    pub async fn evict(&self, id: Id) -> io::Result<()> {
        match &self.0 {
            Place::Memory(memory) => memory.borrow_mut().evict(id),
            Place::Redis(redis) => redis.evict(id).await?,
        }
        Ok(())
    }
}
