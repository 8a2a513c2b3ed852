//! Node's event loop, in Rust you can read.

mod emitter;
mod event_loop;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "net")]
pub mod net;
#[cfg(feature = "net")]
pub mod stream;
mod task;
mod timer;

pub use emitter::{Emitter, ListenerId};
pub use event_loop::hooks::{Hook, on_check, on_prepare};
pub use event_loop::immediate::{Immediate, set_immediate};
pub use event_loop::scope::{OnPanic, Origin, callback_scope};
pub use event_loop::source::watch;
pub use event_loop::ticks::{next_tick, queue_microtask};
pub use event_loop::time_slice::TimeSlice;
pub use event_loop::watcher::{Readiness, Watch, Watcher};
pub use event_loop::{Builder, EventLoop, run, stop};
pub use mio;
pub use task::promise::{Promise, Resolver, promise};
pub use task::sleep;
pub use task::spawn::spawn;
pub use timer::{Timer, now, set_interval, set_timeout, set_timeout_at, set_timeout_at_date};
