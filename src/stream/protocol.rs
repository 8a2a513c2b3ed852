//! One listener for all the sockets of a server.
//!
//! A listener of its own costs a socket about 130 bytes: the object, and the list that holds it. An
//! idle HTTP connection has no state to put in such an object, and a server may have a million of
//! them. So a server's sockets can share one listener, which is told which socket each event is for.

use super::{Event, Events, Socket};

/// It hears each event after the socket's own listeners.
pub(crate) trait Protocol {
    fn on_event(&self, socket: Socket, event: Event<'_>);

    /// The socket has been taken away, and no more events will come. This is called inside a user's
    /// call, so it must run no listener.
    fn forget(&self, socket: Socket);
}

#[cfg(feature = "http")]
impl Socket {
    /// Sends `events` to the protocol of the socket's server, in place of those sent so far.
    pub(crate) fn send_to_protocol(&self, events: Events) {
        self.change(|state| state.input.protocol_wants = events);
    }

    pub(crate) fn is_with_protocol(&self) -> bool {
        self.with_state(|state| state.input.protocol_wants != Events::default()).unwrap_or(false)
    }

    /// Whether any data event has come before the current one.
    #[inline]
    pub(crate) fn has_delivered(&self) -> bool {
        self.with_state(|state| state.input.has_delivered).unwrap_or(false)
    }
}

impl Socket {
    pub(super) fn take_from_protocol(&self) {
        let protocol = self.with_state(|state| {
            let was_listening =
                std::mem::take(&mut state.input.protocol_wants) != Events::default();
            state.settings.protocol.clone().filter(|_| was_listening)
        });
        protocol.flatten().inspect(|protocol| protocol.forget(*self));
    }
}
