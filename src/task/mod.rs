//! One-shot results, for callbacks and for `async` code alike.
//!
//! A [`Promise`](promise::Promise) carries a result to one observer. A task is a future that the
//! loop polls, as a microtask, whenever it is woken. The loop knows of neither: they are built
//! from its microtask queue, a watcher and the inbox.
//!
//! Read `promise.rs`, `spawn.rs` and `waker.rs`, in that order. The rest is built on those three.

mod block_on;
mod combinators;
pub(crate) mod outcome;
pub(crate) mod promise;
mod release;
pub(crate) mod sendable;
pub(crate) mod spawn;
pub(crate) mod time;
pub(crate) mod waker;
