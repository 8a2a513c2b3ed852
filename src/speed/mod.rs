//! Faster stand-ins for obvious code. Nothing in here changes what the loop does.
//!
//! | Read this | As |
//! |---|---|
//! | [`Callback`] | `Box<dyn FnOnce()>`, with the source location that registered it. A `repeating` one can be cloned |
//! | [`Queue`], [`SendQueue`] | `VecDeque<Box<dyn FnOnce()>>`, and the same with `Send`. Each closure gets a rising number |
//! | [`ShrinkingSlab`] | `slab::Slab` |
//! | [`spin::until`] | `false` |
//!
//! Each file's header says what it buys, as measured with and without it.

mod closures;
mod shrinking_slab;
pub(crate) mod spin;

pub(crate) use closures::{Callback, Queue, SendQueue};
pub(crate) use shrinking_slab::ShrinkingSlab;

/// How many items an emptied queue keeps room for. What a burst needed beyond this is freed.
pub(crate) const SPARE_CAPACITY: usize = 1024;

/// Pulls values that are about to be used into the processor's cache.
///
/// Timers that are due together lie far apart in memory, and fetching each one as it runs would leave
/// the processor waiting. Among a million timers, this takes one that fires from 337 ns to 170.
pub(crate) trait Prefetch: 'static {
    fn prefetch<'a>(_values: impl Iterator<Item = &'a Self>) {}
}
