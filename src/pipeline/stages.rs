//! The kinds of stage, and how two in a row make one.
//!
//! No stage owns a socket or a clock. An error from any of them goes to the handler, and closes
//! the connection.

use std::io;

use super::Channel;

/// The first stage: cuts a stream of bytes into messages.
pub trait FrameDecoder: 'static {
    /// What it makes.
    type Out;

    /// Takes bytes off `input` up to the end of one message. If none ends there, it must take all
    /// of `input`, keep what it needs, and return `None`.
    fn decode(&mut self, input: &mut &[u8]) -> io::Result<Option<Self::Out>>;

    /// The stream has ended: gives a last message, or an error if one was cut off.
    fn finish(&mut self) -> io::Result<Option<Self::Out>> {
        Ok(None)
    }

    /// Gives up the bytes of an unfinished message, when the connection changes protocol.
    fn take_buffered(&mut self) -> Vec<u8> {
        Vec::new()
    }

    /// Bytes that the protocol itself owes the peer, such as a refusal. Asked after each call.
    fn take_reply(&mut self) -> Option<Vec<u8>> {
        None
    }
}

/// A stage on the way in.
pub trait Decoder<In>: 'static {
    /// What it makes.
    type Out;

    /// Converts one message, or with `None` keeps it from the later stages.
    fn decode(&mut self, message: In) -> io::Result<Option<Self::Out>>;
}

/// The stage in the middle. Each call runs in a callback scope, and a panic closes the connection.
#[allow(unused_variables)]
pub trait Handler<In>: 'static {
    /// What it writes.
    type Out: 'static;

    /// The connection is open, and no message has come yet.
    fn active(&mut self, channel: Channel<Self::Out>) {}

    /// A message has come.
    fn message(&mut self, channel: Channel<Self::Out>, message: In);

    /// The queue has emptied after a write returned false.
    fn drain(&mut self, channel: Channel<Self::Out>) {}

    /// No message has come for the time given to [`Inbound::idle`](super::Inbound::idle).
    fn idle(&mut self, channel: Channel<Self::Out>) {
        channel.close();
    }

    /// The peer has finished sending. Override this to answer it later.
    fn ended(&mut self, channel: Channel<Self::Out>) {
        channel.close();
    }

    /// A stage or the connection has failed, and it closes next. After a decoder's error, a last
    /// message can still be written.
    fn error(&mut self, channel: Channel<Self::Out>, error: &io::Error) {
        log::debug!("the connection with {:?} failed: {error}", channel.socket().peer_addr());
    }

    /// The connection has closed, or could not be made.
    fn inactive(&mut self, channel: Channel<Self::Out>) {}
}

/// A stage on the way out.
pub trait Encoder<In>: 'static {
    /// What it makes.
    type Out;

    /// Converts one message.
    fn encode(&mut self, message: In) -> io::Result<Self::Out>;
}

/// The last stage: turns a message into bytes.
pub trait FrameEncoder<In>: 'static {
    /// Appends the message to `output`.
    fn encode(&mut self, message: In, output: &mut Vec<u8>) -> io::Result<()>;

    /// Whether the protocol ends the connection after what has been encoded.
    fn is_finished(&self) -> bool {
        false
    }
}

/// Two stages in a row.
pub struct Then<A, B>(pub(super) A, pub(super) B);

/// Where the way out begins.
pub struct Unchanged;

impl<A: FrameDecoder, B: Decoder<A::Out>> FrameDecoder for Then<A, B> {
    type Out = B::Out;

    fn decode(&mut self, input: &mut &[u8]) -> io::Result<Option<B::Out>> {
        // A message that the second stage keeps may leave input behind. The caller comes again.
        self.0.decode(input)?.map_or(Ok(None), |message| self.1.decode(message))
    }

    fn finish(&mut self) -> io::Result<Option<B::Out>> {
        self.0.finish()?.map_or(Ok(None), |message| self.1.decode(message))
    }

    fn take_buffered(&mut self) -> Vec<u8> {
        self.0.take_buffered()
    }

    fn take_reply(&mut self) -> Option<Vec<u8>> {
        self.0.take_reply()
    }
}

impl<M> Encoder<M> for Unchanged {
    type Out = M;

    fn encode(&mut self, message: M) -> io::Result<M> {
        Ok(message)
    }
}

impl<M, A: Encoder<M>, B: Encoder<A::Out>> Encoder<M> for Then<A, B> {
    type Out = B::Out;

    fn encode(&mut self, message: M) -> io::Result<B::Out> {
        self.1.encode(self.0.encode(message)?)
    }
}

impl<M, A: Encoder<M>, B: FrameEncoder<A::Out>> FrameEncoder<M> for Then<A, B> {
    fn encode(&mut self, message: M, output: &mut Vec<u8>) -> io::Result<()> {
        self.1.encode(self.0.encode(message)?, output)
    }

    fn is_finished(&self) -> bool {
        self.1.is_finished()
    }
}
