//! The process: its arguments and environment, its output, signals and its end.

use std::collections::HashMap;
use std::ffi::OsString;

use rquickjs::{Ctx, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};
use tidewheel::process::{Signal, SignalListener, on_signal};

use super::Native;
use crate::engine::callback;
use crate::repl::terminal;
use crate::values::{Failure, Handle, with_bytes};

pub fn add_to<'js>(native: &Native<'js>) -> Result<()> {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    native.add("pid", std::process::id)?;
    native.add("args", move || std::env::args_os().map(text).collect::<Vec<_>>())?;
    native.add("env", move || {
        HashMap::<_, _>::from_iter(
            std::env::vars_os().map(|(name, value)| (text(name), text(value))),
        )
    })?;
    native.add("print", |is_error: bool, data| with_bytes(data, |data| print(is_error, data)))?;
    native.add("exit", |status: i32| -> () { exit(status) })?;

    native.add("onSignal", |ctx: Ctx<'js>, number: i32, function| {
        let run = callback(function);
        let listen = |signal| on_signal(signal, move |_| run()).map(Handle);
        Signal::from_number(number)
            .map(listen)
            .transpose()
            .map_err(|error| Failure(&error).throw(&ctx))
    })?;
    native.add("offSignal", |Handle::<SignalListener>(listener)| listener.cancel())
}

/// Writes before it returns, so that no way out of the process can lose what was printed.
pub fn print(is_error: bool, bytes: &[u8]) {
    let output = if is_error { stderr() } else { stdout() };
    terminal::above_prompt(bytes, |mut bytes| {
        while !bytes.is_empty() {
            match rustix::io::write(output, bytes) {
                Ok(written) => bytes = &bytes[written..],
                // Another program that shares the pipe has made it non-blocking.
                Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&output, PollFlags::OUT)], None)),
                Err(Errno::INTR) => {}
                Err(_) => return, // As in Node, a server outlives the reader of its log.
            }
        }
    });
}

/// Ends the process from inside a callback.
pub fn exit(status: i32) -> ! {
    super::net::flush_and_close_sockets();
    terminal::restore();
    std::process::exit(status)
}
