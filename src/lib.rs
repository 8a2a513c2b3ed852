//! Node's event loop, in Rust you can read.
//!
//! [`run`] runs a main script, and then turns a single-threaded loop until nothing is left to do.
//! No function takes a loop argument, and handles are `Copy`, so a program reads as it does in Node.
//!
//! ```
//! use std::time::Duration;
//! use tidewheel::{next_tick, set_immediate, set_timeout};
//!
//! tidewheel::run(|| {
//!     set_timeout(Duration::from_millis(10), || println!("fourth"));
//!     set_immediate(|| println!("third"));
//!     next_tick(|| println!("second"));
//!     println!("first");
//!     Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```
//!
//! # The rules
//!
//! - **The loop owns everything.** Dropping a handle does nothing, and a stale one is harmless.
//! - **No callback runs inside a call that you made**, unless that call drives or [`extend`]s the
//!   loop. So any call is legal from any callback.
//! - **A one-shot operation returns a [`Promise`]**: give it a callback, or `await` it.
//! - **A panic in a callback** closes its socket, interval or task, and the loop goes on.
//! - **Nothing fails in silence.** An error that nobody observes is logged, with your line.
//! - Creating something on a thread that has no loop panics. Using or dropping a handle never does.
//!
//! # Features
//!
//! A module or item that needs a Cargo feature says so in its summary. `net`, `process` and `http`
//! are on by default. `trace` adds no items: see [`inspect`].
//!
//! # Reading the source
//!
//! 1. The loop, in 1,800 lines. In `event_loop/`: `mod.rs`, `turn.rs`, `state.rs`, `scope.rs`,
//!    `observer.rs`, `ticks.rs` and `immediate.rs`. Then `table.rs`; `timer/wheel.rs`, `clock.rs` and
//!    `mod.rs`; and back in `event_loop/`, `timers.rs`, `watcher.rs` and `inbox.rs`.
//! 2. `task/`: promises and futures; `thread/`: other threads.
//! 3. `stream/`, starting at `driver.rs`; then `net/`, `fs/` and `process/`.
//! 4. `tls/`, `pipeline/` and `group/`.
//! 5. `http/`, starting at `server/http1/connection.rs`; then `websocket/`.
//!
//! From 3 on, the code uses only what any crate could: see [`extend`]. `inspect/` stands beside it
//! all, as the loop's observer. `speed/` holds faster stand-ins for obvious code, and the table in
//! its `mod.rs` is all that a reader needs of it.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod builder;
mod context;
mod embedding;
mod emitter;
mod error;
mod event_loop;
pub mod extend;
pub mod fs;
#[cfg(feature = "net")]
pub mod group;
mod hooks;
#[cfg(feature = "http")]
pub mod http;
pub mod inspect;
mod lock;
#[cfg(feature = "net")]
pub mod net;
mod on_drop;
#[cfg(feature = "net")]
pub mod pipeline;
#[cfg(feature = "process")]
pub mod process;
#[cfg(feature = "sim")]
pub mod sim;
mod speed;
#[cfg(feature = "net")]
pub mod stream;
mod table;
mod task;
mod teardown;
mod thread;
mod time_slice;
mod timer;
#[cfg(feature = "tls")]
pub mod tls;
#[cfg(feature = "tokio-compat")]
pub mod tokio_compat;
mod watch;
#[cfg(feature = "websocket")]
pub mod websocket;

pub use builder::{Builder, run};
pub use context::ContextKey;
pub use emitter::{Emitter, ListenerId};
pub use event_loop::immediate::{Immediate, set_immediate};
pub use event_loop::scope::OnPanic;
pub use event_loop::ticks::{next_tick, queue_microtask};
pub use event_loop::timers::{
    Timer, now, set_interval, set_rearmable_timeout, set_timeout, set_timeout_at,
    set_timeout_at_date,
};
pub use event_loop::watcher::{Watch, Watcher};
pub use event_loop::{EventLoop, stop};
pub use extend::callback_scope;
pub use hooks::{Hook, on_check, on_prepare};
pub use mio;
pub use task::outcome::Abandoned;
pub use task::promise::{Promise, Resolver, promise};
pub use task::sendable::spawn_sendable;
pub use task::spawn::{TaskHandle, spawn, spawn_cancellable};
pub use task::time::{sleep, timeout};
pub use thread::handoff::{RemoteResolver, remote_promise};
pub use thread::loop_thread::LoopThread;
pub use thread::pool::{BlockingPool, JobHandle, spawn_blocking};
pub use thread::remote::{Remote, RemoteTimer, remote};
pub use time_slice::TimeSlice;
pub use watch::{Readiness, watch};

/// The source location at which a callback was registered or a handle was made.
pub type Origin = &'static std::panic::Location<'static>;

/// The code in the manual is compiled and run with the doc tests.
#[cfg(all(
    doctest,
    feature = "compression",
    feature = "json",
    feature = "process",
    feature = "self-signed",
    feature = "websocket"
))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/architecture.md")]
    struct Architecture;
    #[doc = include_str!("../docs/production.md")]
    struct Production;
    #[doc = include_str!("../docs/promises-and-tasks.md")]
    struct PromisesAndTasks;
    #[doc = include_str!("../docs/threads-and-os.md")]
    struct ThreadsAndOs;
    #[doc = include_str!("../docs/clients-and-tls.md")]
    struct ClientsAndTls;
    #[doc = include_str!("../docs/pipelines-and-groups.md")]
    struct PipelinesAndGroups;
    #[doc = include_str!("../docs/inspecting.md")]
    struct Inspecting;
    #[doc = include_str!("../docs/web-services.md")]
    struct WebServices;
    #[doc = include_str!("../docs/files.md")]
    struct Files;
    #[doc = include_str!("../docs/http2.md")]
    struct Http2;
    #[cfg(feature = "sim")]
    #[doc = include_str!("../docs/simulation.md")]
    struct Simulation;
}
