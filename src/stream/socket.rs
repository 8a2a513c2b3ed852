//! The handle that users hold. Every method only changes state; `driver` does the work.

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use super::budget::shed_backlogs;
use super::closed::Closed;
use super::collect::{Collectable, MAX_COLLECTED_BYTES, collect};
use super::driver::{Link, State, Stream};
use super::endpoint::{listen, listen_once, sink_methods, source_methods};
use super::output::Ending;
use super::reading::{Past, Readable};
use super::write_queue::WriteQueue;
use super::{Endpoint, Events, Limits, Listener, Settings, Sink, Source, Transport};
use crate::{Promise, Watcher};

/// A stream of bytes: a TCP or Unix connection, or one way only, a pipe or a file.
///
/// The loop owns the socket, and this is a handle to it: copy it freely. Dropping it does
/// nothing, and once the socket has closed, so do its methods. No listener runs inside a method.
///
/// Events come in this order: connect; any number of data, drain and timeout; at most one end;
/// and exactly one close. A panic in a listener closes the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Socket(pub(crate) Watcher);

/// # Reading
impl Socket {
    source_methods!();

    /// [`bytes_up_to`](Self::bytes_up_to) with the limit [`MAX_COLLECTED_BYTES`].
    #[track_caller]
    pub fn bytes(&self) -> Promise<io::Result<Vec<u8>>> {
        self.bytes_up_to(MAX_COLLECTED_BYTES)
    }

    /// Collects everything up to the end, or fails past `max_bytes` and closes the socket.
    #[track_caller]
    pub fn bytes_up_to(&self, max_bytes: usize) -> Promise<io::Result<Vec<u8>>> {
        let socket = *self;
        collect(self, max_bytes, move |error| socket.abort(error))
    }

    /// Whether the peer has finished sending. Even a paused socket knows, if the end has arrived.
    pub fn peer_has_finished(&self) -> bool {
        self.with_state(|state| state.input.peer_finished || state.input.ended).unwrap_or(true)
    }

    /// Whether the peer's end leaves this side open for writing. By default it ends this side too.
    pub fn set_allow_half_open(&self, allow: bool) {
        self.change(|state| state.input.allow_half_open = allow);
    }
}

/// # Writing
impl Socket {
    sink_methods!();

    /// Queues `data`, all of it. Returns false when it is time to wait for
    /// [`on_drain`](Self::on_drain), and when the socket has ended or closed, which drops the data.
    #[inline]
    pub fn write(&self, data: impl AsRef<[u8]>) -> bool {
        self.write_parts(&[data.as_ref()])
    }

    /// [`write`](Self::write) for several pieces at once, such as a header and a payload.
    #[inline]
    pub fn write_parts(&self, parts: &[&[u8]]) -> bool {
        self.with_state(|state| state.write(parts)).unwrap_or(false) || self.note_lack_of_room()
    }

    /// [`write`](Self::write) without a copy, for a large `Vec` or `String`, or for [`Bytes`] that
    /// many sockets share.
    pub fn write_shared(&self, data: impl Into<Bytes>) -> bool {
        let data = data.into();
        self.with_state(|state| state.write_shared(data)).unwrap_or(false)
            || self.note_lack_of_room()
    }

    /// Writes what `fill` puts into an empty buffer, which is reused, so nothing is allocated.
    pub fn write_with(&self, fill: impl FnOnce(&mut Vec<u8>)) -> bool {
        WriteQueue::with_scratch(|buffer| {
            fill(buffer);
            self.write(buffer)
        })
    }

    /// How many written bytes the system has yet to take.
    pub fn queued_bytes(&self) -> usize {
        self.with_state(|state| state.queued_bytes()).unwrap_or(0)
    }

    /// Whether a write would be taken: the socket has not ended, failed or closed.
    pub fn is_writable(&self) -> bool {
        self.with_state(|state| state.is_writable()).unwrap_or(false)
    }

    /// Calls `listener` whenever the queue has emptied after a write returned false.
    #[track_caller]
    pub fn on_drain(&self, mut listener: impl FnMut() + 'static) {
        listen(self, Events::DRAIN, move |_| listener());
    }

    /// Calls `listener` once, when the queue is next empty. Never, if bytes are lost first.
    #[track_caller]
    pub fn on_flushed(&self, listener: impl FnOnce() + 'static) {
        listen_once(self, Events::FLUSHED, |_| listener());
    }

    /// Sends every queued byte and then the end of the stream. Reading goes on, and the socket
    /// closes when the peer has ended too. With no data listener, input is now discarded, and the
    /// peer has [`Limits::linger`] to finish.
    pub fn end(&self) {
        self.with_state(State::end);
    }
}

/// # Life and death
impl Socket {
    /// Makes a socket of any transport.
    #[track_caller]
    pub fn new(transport: impl Transport) -> Self {
        Self::with_settings(Box::new(transport), Rc::default())
    }

    #[track_caller]
    pub(crate) fn with_settings(transport: Box<dyn Transport>, settings: Rc<Settings>) -> Self {
        let socket = Stream::create(settings);
        socket.with_state(|state| state.open(transport));
        socket
    }

    /// Calls `listener` when an outgoing connection has been made. A failure is a close instead.
    #[track_caller]
    pub fn on_connect(&self, listener: impl FnOnce() + 'static) {
        listen_once(self, Events::CONNECT, |_| listener());
    }

    /// Raises the timeout event whenever no byte has moved either way for `limit`. With no
    /// listener for it, the socket closes with an error instead. Zero turns it off.
    pub fn set_timeout(&self, limit: Duration) {
        self.set_timeout_exactly(if limit.is_zero() { Duration::MAX } else { limit });
    }

    /// Calls `listener` when the time given to [`set_timeout`](Self::set_timeout) has passed. What
    /// to do about it is then up to the listener: the socket stays open.
    #[track_caller]
    pub fn on_timeout(&self, mut listener: impl FnMut() + 'static) {
        listen(self, Events::TIMEOUT, move |_| listener());
    }

    /// Sends every queued byte and closes, without waiting for the peer's end. That is quicker than
    /// [`end`](Self::end), but if the peer sends anything more, the reset can destroy those bytes.
    pub fn destroy_soon(&self) {
        self.change(|state| {
            state.input.ended = true;
            state.end();
        });
    }

    /// Closes the socket now. Queued bytes that the system will not take at once are lost.
    pub fn destroy(&self) {
        self.with_state(|state| state.destroy_unless_permanent(None));
    }

    /// Closes the socket now, so that the peer sees an error and not an end.
    pub fn reset(&self) {
        self.with_state(|state| {
            if let Link::Open(transport) = &mut state.link {
                transport.reset();
            }
            state.destroy(None);
        });
    }

    /// Whether the connection is still being made.
    pub fn is_connecting(&self) -> bool {
        self.with_state(|state| matches!(state.link, Link::Connecting(_))).unwrap_or(false)
    }

    /// Whether the socket has closed. Its close event may be yet to come.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Lets the loop end while this socket is open, once its queued bytes are sent.
    pub fn unref(&self) -> Self {
        Self(self.0.unref())
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        Self(self.0.reref())
    }
}

/// # Addresses and limits
impl Socket {
    /// The peer's address, from when the socket is connected until its close listeners have run.
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        self.with_state(|state| match &state.link {
            Link::Connecting(_) => None,
            Link::Open(transport) => transport.peer_addr(),
            Link::Closed(peer) => peer.as_deref().copied(),
        })?
    }

    /// This end's address, while the socket is open.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.with_transport(|transport| transport.local_addr())?
    }

    /// This socket's limits.
    pub fn limits(&self) -> Limits {
        self.with_state(|state| state.settings.limits).unwrap_or_default()
    }

    /// Replaces this socket's limits.
    pub fn set_limits(&self, limits: Limits) {
        self.change(|state| Rc::make_mut(&mut state.settings).limits = limits);
    }

    /// Sets [`Limits::max_backlog`] alone.
    pub fn set_max_backlog(&self, bytes: usize) {
        self.set_limits(Limits { max_backlog: bytes, ..self.limits() });
    }
}

/// # For writing a protocol or a transport
impl Socket {
    /// Puts `data` back, to arrive again before anything else. A protocol that has been given
    /// more than it can use yet does this, and pauses until it can.
    pub fn unshift(&self, data: impl AsRef<[u8]>) {
        let data = data.as_ref();
        self.change(|state| state.input.stash(0, data));
    }

    /// [`pause`](Self::pause) for a listener that can buffer. A reset closes even a paused socket;
    /// after this, the bytes that had arrived before it are delivered first.
    pub fn pause_until_failure(&self) {
        self.pause();
        self.with_state(|state| state.input.reads_after_failure = true);
    }

    /// [`set_timeout`](Self::set_timeout) for a computed limit, where zero means that time is up.
    /// Even then, the socket gets one more look first.
    pub fn set_timeout_exactly(&self, limit: Duration) {
        self.with_state(|state| state.set_idle_limit(limit, false));
    }

    /// A socket that takes writes and listeners now, and gets its transport through
    /// [`attach`](Self::attach) later.
    #[track_caller]
    pub fn connecting() -> Self {
        Stream::create(Rc::default())
    }

    /// Gives a [`connecting`](Self::connecting) socket its transport, and raises the connect event.
    /// Any other socket drops it.
    pub fn attach(&self, transport: Box<dyn Transport>) {
        self.change(|state| {
            let connecting = matches!(state.link, Link::Connecting(_));
            state.input.just_connected |= connecting;
            state.input.made_progress |= connecting;
            state.open(transport);
        });
    }

    /// [`attach`](Self::attach) for a transport that is on its way. Closing the socket gives up on it.
    pub(crate) fn await_transport(&self, transport: Promise<io::Result<Box<dyn Transport>>>) {
        let socket = *self;
        let attempt = transport.map(move |connected| match connected {
            Ok(transport) => socket.attach(transport),
            Err(error) => socket.abort(error),
        });
        self.with_state(|state| state.link = Link::Connecting(Some(Box::new(attempt))));
    }

    /// [`set_timeout`](Self::set_timeout) for a protocol that decides for itself what counts as a sign
    /// of life. The time starts again only at [`restart_timeout`](Self::restart_timeout).
    pub fn set_manual_timeout(&self, limit: Duration) {
        self.with_state(|state| state.set_idle_limit(limit, true));
    }

    /// Starts the time of the idle limit again from now.
    pub fn restart_timeout(&self) {
        self.with_state(State::restart_idle_time);
    }

    /// [`queued_bytes`](Self::queued_bytes), and those that the system has taken but the peer has not
    /// yet acknowledged. The latter are known only for TCP on Linux, and asking takes some microseconds.
    pub fn undelivered_bytes(&self) -> usize {
        self.with_state(|state| state.queued_bytes() + state.bytes_in_the_kernel()).unwrap_or(0)
    }

    /// Drops all the listeners, to hand the socket to another protocol. Input waits for new ones.
    pub fn remove_listeners(&self) {
        self.set_claimed(false);
        self.take_from_protocol();
        self.retain_listeners(|_, _| Events::default());
    }

    /// Drops the listeners of type `L`.
    pub fn remove_listener<L: Listener>(&self) {
        self.stop_listening_for::<L>(Events::ALL);
    }

    /// Keeps the listeners of type `L`, but tells them of `events` no more.
    pub fn stop_listening_for<L: Listener>(&self, events: Events) {
        self.retain_listeners(|listener, kinds| match (&**listener as &dyn Any).is::<L>() {
            true => kinds.without(events),
            false => kinds,
        });
    }

    /// The first listener of type `L`. This is how a protocol finds its state from a socket.
    pub fn listener<L: Listener>(&self) -> Option<Rc<L>> {
        self.0.get::<Stream>()?.listeners.get()?.find()
    }

    /// Passes the socket to another owner. The one that it had lets go, as if it had closed.
    pub(crate) fn replace_settings(&self, mut settings: Rc<Settings>) {
        self.take_from_protocol();
        self.change(|state| std::mem::swap(&mut state.settings, &mut settings));
        settings.report_close.as_ref().inspect(|report_close| report_close(*self));
    }

    #[cfg(feature = "http")]
    pub(crate) fn idle_time(&self) -> Duration {
        self.with_state(|state| state.idle_time()).unwrap_or_default()
    }

    pub(crate) fn with_transport<R>(
        &self,
        action: impl FnOnce(&mut dyn Transport) -> R,
    ) -> Option<R> {
        self.with_state(|state| match &mut state.link {
            Link::Open(transport) => Some(action(&mut **transport)),
            _ => None,
        })?
    }

    fn retain_listeners(&self, keep: impl Fn(&Rc<dyn Listener>, Events) -> Events) {
        self.0.get::<Stream>().map(|stream| stream.listeners.get().map(|list| list.retain(keep)));
        self.change(|_| {});
    }

    /// For a write that has filled the queue or has come too late, which is why it always returns false.
    #[cold]
    fn note_lack_of_room(&self) -> bool {
        self.with_state(|state| {
            state.input.has_dropped_a_write = state.output.ending != Ending::No
        });
        if self.with_state(State::count_backlog) == Some(true) {
            shed_backlogs();
        }
        false
    }

    #[inline]
    pub(super) fn with_state<R>(&self, action: impl FnOnce(&mut State) -> R) -> Option<R> {
        self.0.get::<Stream>().map(|stream| action(&mut stream.state.borrow_mut()))
    }

    /// For a change that may give the socket something to do.
    pub(super) fn change(&self, action: impl FnOnce(&mut State)) {
        self.with_state(|state| {
            action(state);
            state.request_settle();
        });
    }
}

impl Endpoint for Socket {
    fn faces_a_client(&self) -> bool {
        self.with_state(|state| state.settings.faces_a_client).unwrap_or(false)
    }

    fn add_listener(&self, events: Events, listener: Rc<dyn Listener>) -> bool {
        let stream =
            self.0.get::<Stream>().filter(|stream| !stream.state.borrow().input.close_announced);
        let Some(stream) = stream else { return false };
        stream.listeners.get_or_init(Box::default).add(events, listener);
        stream.state.borrow_mut().request_settle();
        true
    }

    fn off(&self, listener: &Rc<dyn Listener>) {
        self.0
            .get::<Stream>()
            .map(|stream| stream.listeners.get().map(|list| list.remove(listener)));
        self.change(|_| {});
    }

    fn outcome(&self) -> Option<io::Result<()>> {
        let is_over = self.with_state(|state| state.input.close_announced).unwrap_or(true);
        is_over.then(|| Closed::of(*self).outcome)
    }

    fn abort(&self, error: io::Error) {
        self.with_state(|state| state.destroy_unless_permanent(Some(error)));
    }
}

impl Source for Socket {
    fn pause(&self) {
        self.with_state(|state| state.input.pause = state.input.pause.with_user(true));
    }

    fn resume(&self) {
        self.change(|state| {
            state.input.pause = state.input.pause.with_user(false);
            state.input.reads_after_failure = false;
        });
    }

    fn set_held(&self, held: bool) {
        self.change(|state| state.input.pause = state.input.pause.with_pipe(held));
    }

    /// A socket that is sending its last bytes, as one side of a proxy does, must finish first.
    fn abandon(&self, error: io::Error) {
        match self.with_state(|state| matches!(state.output.ending, Ending::Asked | Ending::Done)) {
            Some(true) => self.retain_listeners(|_, events| {
                if events.has(Events::DATA) { Events::default() } else { events }
            }),
            _ => self.abort(error),
        }
    }

    fn has_ended(&self) -> bool {
        self.with_state(|state| state.input.ended)
            .unwrap_or_else(|| matches!(Closed::of(*self).input, Past::Empty))
    }
}

impl Readable for Socket {
    fn past(&self) -> Option<Past> {
        let open = self.with_state(|state| state.past(state.input.close_announced));
        open.unwrap_or_else(|| Some(Closed::of(*self).input))
    }

    fn put_back(&self, bytes: Bytes) {
        self.unshift(bytes);
    }

    fn set_claimed(&self, is_claimed: bool) {
        self.change(|state| state.input.is_claimed = is_claimed);
    }
}

impl Collectable for Socket {}

impl Sink for Socket {
    fn write(&self, data: &[u8]) -> bool {
        Socket::write(self, data)
    }

    fn has_room(&self) -> bool {
        self.with_state(|state| {
            !state.output.owes_drain && state.error.is_none() && !state.is_closed()
        })
        .unwrap_or(false)
    }

    fn has_dropped_a_write(&self) -> bool {
        self.with_state(|state| state.input.has_dropped_a_write).unwrap_or(false)
    }

    fn end(&self) {
        Socket::end(self);
    }
}

impl From<&Socket> for Box<dyn Sink> {
    fn from(socket: &Socket) -> Self {
        Box::new(*socket)
    }
}
