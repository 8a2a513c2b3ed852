//! Node is a JavaScript engine wrapped around an event loop. This is QuickJS wrapped around
//! tidewheel.
//!
//! Read `engine.rs` first, then `bindings/timers.rs` beside `js/timers.js`. All that JavaScript can
//! ask of Rust is listed in `js/native.d.ts`.

mod bindings;
mod engine;
mod loader;
mod repl;
mod values;

use std::process::ExitCode;
use std::time::Duration;

use tidewheel::{EventLoop, OnPanic};

/// With `RUST_LOG=warn`, a callback is reported once it has held the loop this long.
const STUCK: Duration = Duration::from_secs(1);

fn main() -> ExitCode {
    env_logger::init();
    // As Node does. If it is refused, the limit only stays as it was.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let status = run();
    repl::terminal::restore();
    status.unwrap_or_else(|error| {
        eprintln!("mini-node: {error}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode, Box<dyn std::error::Error>> {
    // A script's mistakes are exceptions. A panic is a fault of ours, and nothing to go on after.
    let event_loop = EventLoop::builder().on_panic(OnPanic::Unwind).build()?;
    if log::log_enabled!(target: "tidewheel", log::Level::Warn) {
        tidewheel::inspect::watchdog(STUCK)?;
    }
    engine::start()?;
    event_loop.enter(|| engine::call_hook("main"));
    event_loop.run()?;
    let status = engine::enter(|ctx| engine::hook(ctx, "finish")?.call::<_, i32>(()));
    Ok(ExitCode::from(status.unwrap_or(1) as u8))
}
