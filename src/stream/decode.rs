//! The loop that turns one read into messages, for as long as its protocol can take them.

use std::ops::ControlFlow;

use super::Socket;
use crate::TimeSlice;

/// Calls `step` until it has used all of `input` or breaks, the socket closes, or the socket's share
/// of the turn is spent. What is left is put back, to arrive again. Returns whether there was any.
#[inline]
pub(crate) fn decode_all(
    socket: Socket,
    mut input: &[u8],
    mut step: impl FnMut(&mut &[u8]) -> ControlFlow<()>,
) -> bool {
    let mut slice = TimeSlice::new();
    while step(&mut input).is_continue() && !input.is_empty() {
        if socket.is_closed() || slice.is_spent() {
            break;
        }
    }
    if !input.is_empty() {
        socket.unshift(input);
    }
    !input.is_empty()
}
