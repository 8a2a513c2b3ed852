//! What is remembered of a socket after its close.

use std::io;

use super::Socket;
use super::driver::State;
use super::outcomes::{Outcomes, forgotten};
use super::reading::Past;
use crate::error::copy_error;
use crate::extend::{has_loop, loop_local};

pub(super) struct Closed {
    pub outcome: io::Result<()>,
    pub input: Past,
}

/// Clients have a list of their own, so that no crowd of them can push out the program's own streams.
#[derive(Default)]
struct History {
    own: Outcomes<Closed, 16_384>,
    clients: Outcomes<Closed, 4096>,
}

impl Closed {
    pub fn remember(state: &State) {
        let outcome = state.error.as_ref().map(copy_error).map_or(Ok(()), Err);
        let closed = Self { outcome, input: state.past(true).unwrap_or(Past::Empty) };
        let history = loop_local::<History>();
        match state.settings.faces_a_client {
            true => history.clients.remember(state.watcher, closed),
            false => history.own.remember(state.watcher, closed),
        }
    }

    pub fn of(Socket(watcher): Socket) -> Self {
        let copy = |it: &Self| Self {
            outcome: it.outcome.as_ref().copied().map_err(copy_error),
            input: it.input.copy(),
        };
        let history = has_loop().then(loop_local::<History>);
        let found = history
            .and_then(|it| it.own.find(watcher, copy).or_else(|| it.clients.find(watcher, copy)));
        found.unwrap_or_else(|| Self {
            outcome: Err(forgotten("socket")),
            input: Past::Lost(forgotten("socket")),
        })
    }
}
