//! The cache of a process that has its database to itself.
//!
//! Entries all live equally long, so one queue tells both which expire next and which to drop for
//! room. A lease is the count of evictions so far: any delete ends them all, which costs a few
//! fills and needs no record of who is reading.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use tidewheel::now;

use super::{LIFETIME, Lease, Lookup};
use crate::comment::Id;

/// The bound on the in-process cache: some hundred thousand ordinary comments.
pub const MAX_BYTES: usize = 32 * 1024 * 1024;
/// About what an entry costs in the map and the queue, so that tiny ones are bounded too.
const ENTRY_OVERHEAD: usize = 128;

#[derive(Default)]
pub struct Memory {
    entries: HashMap<Id, String>,
    /// Oldest first. An evicted entry keeps its place, and its cost, until its turn comes.
    fills: VecDeque<Fill>,
    bytes: usize,
    evictions: u64,
}

struct Fill {
    id: Id,
    bytes: usize,
    expires: Instant,
}

impl Memory {
    pub fn look_up(&mut self, id: Id) -> Lookup {
        self.trim();
        match self.entries.get(&id) {
            Some(json) => Lookup::Hit(json.clone()),
            None => Lookup::Miss(Some(Lease(self.evictions.to_string()))),
        }
    }

    pub fn fill(&mut self, id: Id, Lease(evictions_then): &Lease, json: &str) {
        if evictions_then.parse() == Ok(self.evictions) && !self.entries.contains_key(&id) {
            let bytes = json.len() + ENTRY_OVERHEAD;
            self.entries.insert(id, json.to_owned());
            self.fills.push_back(Fill { id, bytes, expires: now() + LIFETIME });
            self.bytes += bytes;
            self.trim();
        }
    }

    pub fn evict(&mut self, id: Id) {
        self.entries.remove(&id);
        self.evictions += 1;
    }

    fn trim(&mut self) {
        let now = now();
        while let Some(oldest) =
            self.fills.pop_front_if(|oldest| self.bytes > MAX_BYTES || oldest.expires <= now)
        {
            self.entries.remove(&oldest.id);
            self.bytes -= oldest.bytes;
        }
    }
}
