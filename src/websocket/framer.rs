//! tungstenite, over a slice of input and a socket's write queue.
//!
//! Its context has buffers that only grow, but between messages it has no other state. So a
//! connection borrows one only while it is in the middle of something.

use std::cell::Cell;
use std::io::{self, Read, Write};

use tungstenite::protocol::{Role, WebSocketConfig, WebSocketContext};
use tungstenite::{Error, Message};

use super::frame_cursor::FrameCursor;
use crate::net::Socket;

/// tungstenite clears this much room before each read, so it is kept small.
const READ_BYTES: usize = 4096;

/// A context that has carried more than this at once is dropped, to free its buffers.
const MAX_REUSED_BYTES: usize = 256 * 1024;

thread_local! {
    /// One for each role.
    static SPARE: [Cell<Option<Box<WebSocketContext>>>; 2] = const { [Cell::new(None), Cell::new(None)] };
}

pub(super) struct Framer {
    socket: Socket,
    role: Role,
    pub cursor: FrameCursor,
    pub max_message: usize,
    context: Option<Box<WebSocketContext>>,
    /// The bytes that have passed through the context since it was borrowed.
    carried: usize,
}

impl Framer {
    pub fn new(socket: Socket, role: Role) -> Self {
        Self {
            socket,
            role,
            cursor: FrameCursor::default(),
            max_message: super::MAX_MESSAGE_BYTES,
            context: None,
            carried: 0,
        }
    }

    /// Takes frames off `input` up to the end of one message, and answers a ping or a close.
    pub fn read(&mut self, input: &mut &[u8]) -> Result<Option<Message>, Error> {
        let read = self.with_context(input, |context, wire| {
            let message = context.read(wire)?;
            match context.flush(wire) {
                Ok(()) | Err(Error::ConnectionClosed) => Ok(message),
                Err(error) => Err(error),
            }
        });
        match read.0 {
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            read => read.map(Some),
        }
    }

    /// Returns whether it was taken and there is room for more.
    pub fn write(&mut self, message: Message) -> bool {
        let (written, has_room) =
            self.with_context(&mut &[][..], |context, wire| context.write(wire, message));
        written.is_ok() && has_room
    }

    /// Also returns whether the socket has room for more.
    fn with_context<T>(
        &mut self,
        input: &mut &[u8],
        action: impl FnOnce(&mut WebSocketContext, &mut Wire<'_, '_>) -> Result<T, Error>,
    ) -> (Result<T, Error>, bool) {
        let spare_slot = usize::from(self.role == Role::Client);
        let mut context = self
            .context
            .take()
            .or_else(|| SPARE.with(|spare| spare[spare_slot].take()))
            .unwrap_or_else(|| {
                // With no write buffer of its own, each frame goes straight to the socket's queue.
                let config =
                    WebSocketConfig::default().read_buffer_size(READ_BYTES).write_buffer_size(0);
                Box::new(WebSocketContext::new(self.role, Some(config)))
            });
        let limit = Some(self.max_message);
        context
            .set_config(|config| (config.max_frame_size, config.max_message_size) = (limit, limit));

        let mut wire = Wire {
            input,
            cursor: &mut self.cursor,
            socket: self.socket,
            has_room: true,
            carried: &mut self.carried,
        };
        let result = action(&mut context, &mut wire);
        let has_room = wire.has_room;

        if result.is_err() || !context.can_write() || !self.cursor.is_between_messages() {
            self.context = Some(context);
        } else if std::mem::take(&mut self.carried) <= MAX_REUSED_BYTES {
            SPARE.with(|spare| spare[spare_slot].set(Some(context)));
        }
        (result, has_room)
    }
}

/// What tungstenite takes for its stream.
struct Wire<'a, 'input> {
    input: &'a mut &'input [u8],
    cursor: &'a mut FrameCursor,
    socket: Socket,
    has_room: bool,
    carried: &'a mut usize,
}

impl Read for Wire<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.input.is_empty() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let count = self.cursor.advance(&self.input[..self.input.len().min(buffer.len())]);
        *self.carried += count;
        self.input.read(&mut buffer[..count])
    }
}

impl Write for Wire<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.has_room &= self.socket.write(bytes);
        *self.carried += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
