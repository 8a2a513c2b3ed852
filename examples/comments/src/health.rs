//! Telling the log of an outage once, and not for each request that meets it.

use std::cell::Cell;
use std::io;

/// Whether one kind of work, such as evicting from Redis, failed when it was last tried.
pub struct Health {
    work: &'static str,
    is_failing: Cell<bool>,
}

impl Health {
    pub fn new(work: &'static str) -> Self {
        Self { work, is_failing: Cell::new(false) }
    }

    /// Logs `outcome` if it is the first failure after a success, or the reverse.
    pub fn record<T>(&self, outcome: &io::Result<T>) {
        match (outcome, self.is_failing.replace(outcome.is_err())) {
            (Err(cause), false) => log::error!("{} is failing: {cause}", self.work),
            (Ok(_), true) => log::info!("{} is working again", self.work),
            _ => {}
        }
    }
}
