//! Putting a pipeline together. Each step's type allows only what may come next.

use std::marker::PhantomData;
use std::time::Duration;

use super::running::{Middle, Parts};
use super::stages::{Then, Unchanged};
use super::{Channel, Decoder, Encoder, FrameDecoder, FrameEncoder, Handler};
use crate::net::Socket;

/// Begins a pipeline with the stage that cuts bytes into messages.
pub fn from_bytes<D: FrameDecoder>(decoder: D) -> Inbound<D> {
    Inbound { decoder, idle: None }
}

/// A pipeline that has no handler yet.
#[must_use]
pub struct Inbound<D> {
    decoder: D,
    idle: Option<Duration>,
}

impl<D: FrameDecoder> Inbound<D> {
    /// Adds a stage on the way in.
    pub fn decode<S: Decoder<D::Out>>(self, stage: S) -> Inbound<Then<D, S>> {
        Inbound { decoder: Then(self.decoder, stage), idle: self.idle }
    }

    /// Adds the idle stage: [`Handler::idle`] is called whenever no message has reached the handler
    /// for `limit`. It counts messages and not bytes, so trickling does not hold a connection.
    pub fn idle(self, limit: Duration) -> Self {
        Self { idle: Some(limit), ..self }
    }

    /// Adds the handler.
    pub fn handle<H: Handler<D::Out>>(self, handler: H) -> Outbound<H::Out, Unchanged> {
        Outbound {
            middle: Box::new(Parts::new(self.decoder, handler)),
            idle: self.idle,
            encoder: Unchanged,
        }
    }

    /// Adds a handler that wants only the messages.
    pub fn handle_with<M: 'static>(
        self,
        on_message: impl FnMut(Channel<M>, D::Out) + 'static,
    ) -> Outbound<M, Unchanged> {
        self.handle(OnMessage(on_message, PhantomData))
    }
}

struct OnMessage<F, M>(F, PhantomData<M>);

impl<In, M: 'static, F: FnMut(Channel<M>, In) + 'static> Handler<In> for OnMessage<F, M> {
    type Out = M;

    fn message(&mut self, channel: Channel<M>, message: In) {
        (self.0)(channel, message);
    }
}

/// A pipeline whose handler writes `M`s, which do not reach bytes yet.
#[must_use]
pub struct Outbound<M, E> {
    middle: Box<dyn Middle<M>>,
    idle: Option<Duration>,
    encoder: E,
}

impl<M, E: Encoder<M>> Outbound<M, E> {
    /// Adds a stage on the way out.
    pub fn encode<S: Encoder<E::Out>>(self, stage: S) -> Outbound<M, Then<E, S>> {
        Outbound { middle: self.middle, idle: self.idle, encoder: Then(self.encoder, stage) }
    }

    /// Ends the pipeline with the stage that makes bytes.
    pub fn to_bytes(self, stage: impl FrameEncoder<E::Out>) -> Pipeline<M> {
        Pipeline {
            middle: self.middle,
            idle: self.idle,
            encoder: Box::new(Then(self.encoder, stage)),
        }
    }
}

/// A whole pipeline for one connection, whose handler writes `M`s.
#[must_use = "a pipeline does nothing until it is attached"]
pub struct Pipeline<M> {
    pub(super) middle: Box<dyn Middle<M>>,
    pub(super) idle: Option<Duration>,
    pub(super) encoder: Box<dyn FrameEncoder<M>>,
}

impl<M: 'static> Pipeline<M> {
    /// Runs the pipeline on `socket`, of any transport, open or still connecting.
    ///
    /// On an open socket, as a server has, reading stops while the handler's replies fill the
    /// queue. On a connecting one it does not, since two ends that both did so could deadlock.
    #[track_caller]
    pub fn attach(self, socket: Socket) -> Channel<M> {
        super::running::attach(self, socket, !socket.is_connecting())
    }
}
