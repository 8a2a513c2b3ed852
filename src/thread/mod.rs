//! Other threads. Everything here is built on one thing: posting a job to a loop's inbox.
//!
//! Handles never cross threads. A closure or a result does, and meets its handles on the loop.

pub(crate) mod handoff;
pub(crate) mod loop_thread;
pub(crate) mod pool;
pub(crate) mod remote;
pub(crate) mod workers;
