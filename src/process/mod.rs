//! The process's own standard streams and, on Unix, signals and child processes.
//! *(feature `process`)*

#[cfg(unix)]
mod child;
#[cfg(unix)]
mod input;
#[cfg(unix)]
mod output;
#[cfg(unix)]
mod reaper;
#[cfg(unix)]
mod signal;
mod stdio;

#[cfg(unix)]
pub use child::{Child, MAX_OUTPUT_BYTES, output, spawn};
#[cfg(unix)]
pub use signal::{Signal, SignalListener, on_signal};
pub use stdio::{stderr, stdin, stdout};
