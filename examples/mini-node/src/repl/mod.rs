//! Where the REPL's lines come from. What is done with them is in `js/repl.js`.
//!
//! The two take turns: JavaScript asks for a line, and gets one [`Input`] as a callback of the
//! loop. In between, the loop turns as it does for any script.

pub mod terminal;

use std::io::IsTerminal;

use rquickjs::{Ctx, Result};
use tidewheel::inspect;
use tidewheel::net::Socket;
use tidewheel::process::stdin;

use crate::bindings::Native;
use crate::engine::{enter, hook};
use crate::values::{Failure, Handle};

/// What the user did.
enum Input {
    /// A line, or several that were pasted at once.
    Line(String),
    /// Ctrl-C at the prompt, and what had been typed.
    Cancel(String),
    /// Ctrl-C while JavaScript was running or being awaited.
    Interrupt,
    End,
}

impl Input {
    fn deliver(self) {
        let arguments = match self {
            Self::Line(text) => ("line", text),
            Self::Cancel(text) => ("cancel", text),
            Self::Interrupt => ("interrupt", String::new()),
            Self::End => ("end", String::new()),
        };
        enter(|ctx| hook(ctx, "onInput")?.call::<_, ()>(arguments));
    }
}

pub fn add_to<'js>(native: &Native<'js>) -> Result<()> {
    native.add("stdinIsTerminal", || std::io::stdin().is_terminal())?;
    native.add("openTerminal", |ctx: Ctx<'js>| {
        terminal::open().map_err(|error| Failure(&error).throw(&ctx))
    })?;
    native.add("prompt", terminal::prompt)?;
    native.add("openPipe", open_pipe)?;
    native.add("handles", || inspect::handles().to_string())?;
    native.add("stats", || inspect::load().to_string())
}

/// Standard input, which pauses after each line.
fn open_pipe() -> Handle<Socket> {
    let input = stdin();
    input.pause();
    input.on_line_up_to(usize::MAX, move |line| {
        input.pause();
        Input::Line(line.text().into_owned()).deliver();
    });
    input.on_close(|_| Input::End.deliver());
    Handle(input)
}
