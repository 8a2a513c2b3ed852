//! A pipeline at work: one listener on a socket.
//!
//! It decodes one message at a time and looks up between them, so a pause, a close or a switch
//! takes effect at once. What it has not decoded goes back into the socket.

use std::cell::{Cell, RefCell};
use std::io;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use super::{Channel, FrameDecoder, FrameEncoder, Handler, Pipeline};
use crate::extend::Scope;
use crate::extend::has_loop;
use crate::net::Socket;
use crate::stream::decode::decode_all;
use crate::stream::{Endpoint, Event, Events, Listener, Source};

/// What a handler is told, besides messages.
pub(super) enum Notice<'a> {
    Active,
    Drain,
    Idle,
    Ended,
    Error(&'a io::Error),
    Inactive,
}

/// The decoders and the handler, with the type of what passes between them hidden.
pub(super) trait Middle<M> {
    /// Decodes `input`, or with `None` the end, and hands on one message. Returns whether there was one.
    fn advance(&self, channel: Channel<M>, input: Option<&mut &[u8]>) -> io::Result<bool>;
    fn tell(&self, channel: Channel<M>, notice: Notice<'_>);
    fn take_buffered(&self) -> Vec<u8>;
}

/// In two cells, because a handler that switches protocol reaches the decoder.
pub(super) struct Parts<D, H>(RefCell<D>, RefCell<H>);

impl<D, H> Parts<D, H> {
    pub fn new(decoder: D, handler: H) -> Self {
        Self(RefCell::new(decoder), RefCell::new(handler))
    }
}

impl<D: FrameDecoder, H: Handler<D::Out>> Middle<H::Out> for Parts<D, H> {
    fn advance(&self, channel: Channel<H::Out>, input: Option<&mut &[u8]>) -> io::Result<bool> {
        let mut decoder = self.0.borrow_mut();
        let decoded = match input {
            Some(input) => decoder.decode(input),
            None => decoder.finish(),
        };
        decoder.take_reply().map(|reply| channel.0.write(reply));
        drop(decoder);
        Ok(decoded?.map(|message| self.1.borrow_mut().message(channel, message)).is_some())
    }

    fn tell(&self, channel: Channel<H::Out>, notice: Notice<'_>) {
        let mut handler = self.1.borrow_mut();
        match notice {
            Notice::Active => handler.active(channel),
            Notice::Drain => handler.drain(channel),
            Notice::Idle => handler.idle(channel),
            Notice::Ended => handler.ended(channel),
            Notice::Error(error) => handler.error(channel, error),
            Notice::Inactive => handler.inactive(channel),
        }
    }

    fn take_buffered(&self) -> Vec<u8> {
        self.0.borrow_mut().take_buffered()
    }
}

pub(super) struct Running<M> {
    channel: Channel<M>,
    scope: Scope,
    middle: Box<dyn Middle<M>>,
    encoder: RefCell<Box<dyn FrameEncoder<M>>>,
    pub pushes_back: bool,
    life: Cell<Life>,
    paused: Cell<bool>,
    /// A write has returned false since the last drain.
    filled_queue: Cell<bool>,
    awaiting_drain: Cell<bool>,
    has_idle_limit: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    New,
    Active,
    Closing,
    Detached,
}

#[track_caller]
pub(super) fn attach<M: 'static>(
    pipeline: Pipeline<M>,
    socket: Socket,
    pushes_back: bool,
) -> Channel<M> {
    let channel = Channel(socket, PhantomData);
    let running = Rc::new(Running {
        channel,
        scope: Scope::capture(),
        middle: pipeline.middle,
        encoder: RefCell::new(pipeline.encoder),
        pushes_back,
        life: Cell::new(Life::New),
        paused: Cell::new(false),
        filled_queue: Cell::new(false),
        awaiting_drain: Cell::new(false),
        has_idle_limit: pipeline.idle.is_some(),
    });
    let events = Events::CONNECT | Events::DATA | Events::END | Events::DRAIN | Events::CLOSE;
    let events = if running.has_idle_limit { events | Events::TIMEOUT } else { events };
    if !has_loop() || !socket.add_listener(events, Rc::clone(&running) as _) {
        return channel;
    }
    socket.set_allow_half_open(true);
    if let Some(limit) = pipeline.idle {
        socket.set_manual_timeout(limit);
    }
    if !socket.is_connecting() {
        crate::queue_microtask(move || running.activate());
    }
    channel
}

impl<M: 'static> Running<M> {
    pub fn write(&self, message: M) -> bool {
        let (socket, mut encoded) = (self.channel.0, Ok(()));
        let Ok(mut encoder) = self.encoder.try_borrow_mut() else {
            socket.abort(io::Error::other("an encoder wrote to its own channel"));
            return false;
        };
        let has_room = socket.write_with(|output| {
            encoded = encoder.encode(message, output).inspect_err(|_| output.clear())
        });
        match encoded {
            Err(error) => socket.abort(error),
            Ok(()) if encoder.is_finished() => self.close(),
            Ok(()) if has_room => return true,
            Ok(()) => self.filled_queue.set(socket.is_writable()),
        }
        false
    }

    pub fn close(&self) {
        if self.life.replace(Life::Closing) != Life::Closing {
            self.end_idle_limit();
            // With no data listener, the socket discards the rest for a bounded time.
            self.channel.0.stop_listening_for::<Self>(Events::DATA | Events::END);
            self.channel.0.end();
        }
    }

    pub fn detach(&self) {
        let socket = self.channel.0;
        self.life.set(Life::Detached);
        self.end_idle_limit();
        socket.unshift(self.middle.take_buffered());
        socket.remove_listener::<Self>();
        socket.set_allow_half_open(false);
        socket.resume();
    }

    pub fn set_paused(&self, paused: bool) {
        self.paused.set(paused);
        self.adjust_flow();
    }

    fn is_held(&self) -> bool {
        self.paused.get() || self.awaiting_drain.get()
    }

    fn adjust_flow(&self) {
        if self.is_held() { self.channel.0.pause() } else { self.channel.0.resume() }
    }

    fn activate(&self) {
        if self.life.get() == Life::New {
            self.life.set(Life::Active);
            self.tell(Notice::Active);
            // After a switch at the very last byte, the end has been announced to the old pipeline.
            if self.channel.0.has_ended() {
                self.tell_if_active(Notice::Ended);
            }
        }
    }

    fn read(&self, input: &[u8]) {
        let mut heard = false;
        decode_all(self.channel.0, input, |input| {
            if self.life.get() != Life::Active || self.is_held() {
                return ControlFlow::Break(());
            }
            heard |= self.advance(Some(input));
            if self.filled_queue.get() && self.pushes_back && self.life.get() == Life::Active {
                self.awaiting_drain.set(true);
                self.adjust_flow();
            }
            ControlFlow::Continue(())
        });
        if heard && self.has_idle_limit {
            self.channel.0.restart_timeout();
        }
    }

    fn advance(&self, input: Option<&mut &[u8]>) -> bool {
        let mut outcome = Ok(false);
        self.in_scope(|| outcome = self.middle.advance(self.channel, input));
        outcome.unwrap_or_else(|error| {
            self.tell(Notice::Error(&error));
            if self.life.get() != Life::Detached {
                self.close();
            }
            false
        })
    }

    fn end_idle_limit(&self) {
        if self.has_idle_limit {
            self.channel.0.set_timeout(Duration::ZERO);
        }
    }

    fn tell_if_active(&self, notice: Notice<'_>) {
        if self.life.get() == Life::Active {
            self.tell(notice);
        }
    }

    fn tell(&self, notice: Notice<'_>) {
        self.in_scope(|| self.middle.tell(self.channel, notice));
    }

    fn in_scope(&self, call: impl FnOnce()) {
        if !self.scope.call("pipeline", call) {
            self.channel.0.abort(io::Error::other("a stage panicked"));
        }
    }
}

impl<M: 'static> Listener for Running<M> {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        match event {
            Event::Connect => self.activate(),
            Event::Data(input) => self.read(input),
            Event::End => {
                self.advance(None);
                self.tell_if_active(Notice::Ended);
            }
            Event::Drain => {
                self.filled_queue.set(false);
                self.awaiting_drain.set(false);
                self.adjust_flow();
                self.tell_if_active(Notice::Drain);
            }
            // A handler hears nothing until it is active, so the decision cannot be left to it.
            Event::Timeout if self.channel.0.is_connecting() => {
                let message = "connecting has timed out";
                self.channel.0.abort(io::Error::new(io::ErrorKind::TimedOut, message));
            }
            Event::Timeout => {
                self.channel.0.restart_timeout();
                if !self.is_held() {
                    self.tell_if_active(Notice::Idle);
                }
            }
            Event::Close(error) => {
                self.life.set(Life::Closing);
                error.inspect(|error| self.tell(Notice::Error(error)));
                self.tell(Notice::Inactive);
            }
            _ => {}
        }
    }
}
