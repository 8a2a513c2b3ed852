//! Other threads. Everything here is built on one thing: posting a job to a loop's inbox.
//!
//! Handles never cross threads. A closure or a result does, and meets its handles on the loop.

pub(crate) mod handoff;
pub(crate) mod loop_thread;
pub(crate) mod pool;
pub(crate) mod remote;
pub(crate) mod sendable;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No user code runs under any of our locks, so a poisoned one still holds sound data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
