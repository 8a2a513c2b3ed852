//! A server: its listeners, the connections that it has accepted, and closing down gracefully.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

#[cfg(unix)]
use super::Address;
use super::acceptor::{Acceptor, Admit, Incoming};
use super::connect::{Dialling, socket_for};
use super::{Limits, Socket, ToAddress, network, tcp};
use crate::error::explain;
use crate::extend::{Scope, has_loop, loop_local, unreferenced_promise};
use crate::stream::listener_list::CallbackList;
use crate::stream::outcomes::Outcomes;
use crate::stream::sweep::Sweep;
use crate::stream::{Endpoint, Settings, Transport};
use crate::{Promise, Resolver, Timer, Watch, Watcher, set_timeout};

/// How long `close` waits for connections to finish: as long as orchestrators wait before they kill.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Creates a server that calls `on_connection` with each new socket, once it is told to
/// [`listen`](Server::listen). A panic in `on_connection` closes that socket alone.
#[track_caller]
pub fn create_server(on_connection: impl FnMut(Socket) + 'static) -> Server {
    let scope = Scope::capture();
    let watcher = Watcher::new_with(|watcher| {
        let report_close: Rc<dyn Fn(Socket)> =
            Rc::new(move |socket| Server(watcher).forget(socket));
        let settings = Rc::new(Settings {
            faces_a_client: true,
            report_close: Some(report_close),
            sweep: Some(Sweep::new(move || Server(watcher).sockets())),
            ..Settings::default()
        });
        Rc::new(RefCell::new(State {
            scope,
            listeners: Rc::default(),
            acceptors: Vec::new(),
            local_addr: None,
            referenced: true,
            settings,
            handshake: None,
            backlog: u32::MAX, // The system lowers it to its own maximum.
            max_connections: usize::MAX,
            connections: BTreeSet::new(),
            held_places: 0,
            close_one_idle: None,
            report_room: None,
            closing: None,
        }))
    });
    // It is the acceptors that keep the loop alive, so a server that never listens does not.
    let server = Server(watcher.unlist());
    server.on_connection(on_connection);
    server
}

/// A handle to a server, which keeps the loop alive while it listens. Dropping it does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Server(Watcher);

/// How a graceful close went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloseReport {
    /// The connections that were still open at the deadline, and were cut off.
    pub cut: usize,
}

/// What an accepted connection must go through before it is announced.
pub(crate) type Handshake = Rc<dyn Fn(Box<dyn Transport>) -> Dialling>;

type History = Outcomes<CloseReport, 4096>;
type ConnectionListeners = CallbackList<dyn FnMut(Socket)>;

struct State {
    scope: Scope,
    listeners: Rc<ConnectionListeners>,
    /// Each with whether its clients must first go through a handshake.
    acceptors: Vec<(Watcher, bool)>,
    local_addr: Option<SocketAddr>,
    referenced: bool,
    settings: Rc<Settings>,
    handshake: Option<Handshake>,
    backlog: u32,
    max_connections: usize,
    connections: BTreeSet<Socket>,
    /// How many [`Place`]s there are.
    held_places: usize,
    /// A protocol's way to make room at the cap.
    close_one_idle: Option<Rc<dyn Fn()>>,
    /// Tells a group's boss how many more connections would fit.
    report_room: Option<Box<dyn Fn(usize)>>,
    closing: Option<Closing>,
}

impl State {
    fn room(&self) -> usize {
        self.max_connections.saturating_sub(self.connections.len() + self.held_places)
    }

    /// Makes a change that may alter the room, and tells those who accept for this server.
    fn change_room(&mut self, change: impl FnOnce(&mut Self)) {
        let was_full = self.room() == 0;
        change(self);
        if was_full && self.room() > 0 {
            self.acceptors.iter().for_each(|(acceptor, _)| acceptor.run_again());
        }
        self.report_room.as_ref().inspect(|report| report(self.room()));
    }
}

/// Counts against a server's cap until it is dropped, as a handler does whose client has left.
#[cfg(feature = "http")]
pub(crate) struct Place(Server);

#[cfg(feature = "http")]
impl Drop for Place {
    fn drop(&mut self) {
        self.0.with_state(|state| state.change_room(|state| state.held_places -= 1));
    }
}

#[derive(Default)]
struct Closing {
    waiting: Vec<(Resolver<CloseReport>, Timer)>,
    report: CloseReport,
    done: bool,
}

impl Watch for RefCell<State> {
    fn kind(&self) -> &'static str {
        "server"
    }

    fn on_close(&self, watcher: Watcher) {
        let done = Closing { done: true, ..Closing::default() };
        let Closing { waiting, report, .. } =
            self.borrow_mut().closing.replace(done).unwrap_or_default();
        loop_local::<History>().remember(watcher, report);
        for (resolver, deadline) in waiting {
            deadline.cancel();
            resolver.resolve(report);
        }
    }
}

impl Server {
    /// Starts accepting connections at `address`. Port 0 picks a free port. Call it again to
    /// listen in several places. A Unix socket's file is removed at the close, and on Linux one that a dead
    /// server left behind is replaced. A host name is looked up inside this call.
    ///
    /// # Errors
    ///
    /// If the address is malformed, taken or not allowed. The error names it.
    #[track_caller]
    pub fn listen(&self, address: impl ToAddress) -> io::Result<Self> {
        self.listen_through(address, None)
    }

    #[track_caller]
    pub(crate) fn listen_through(
        &self,
        address: impl ToAddress,
        handshake: Option<Handshake>,
    ) -> io::Result<Self> {
        let address = address.to_address()?;
        let backlog = self.with_state(|state| state.backlog).unwrap_or(0);
        let incoming = match &address {
            #[cfg(unix)]
            Address::Unix(path) => super::unix::bind(path, backlog),
            _ => address.to_local().and_then(|local| network::current().listen(local, backlog)),
        };
        let incoming =
            incoming.map_err(|error| explain(format_args!("cannot listen on {address}"), error))?;
        self.accept_from(incoming, handshake)
    }

    /// Starts accepting from a socket that is already listening, such as an inherited one.
    #[track_caller]
    pub fn listen_std(&self, listener: std::net::TcpListener) -> io::Result<Self> {
        self.accept_from(tcp::incoming(listener)?, None)
    }

    /// Calls `listener` too with each new socket, after those added before it.
    #[track_caller]
    pub fn on_connection(&self, listener: impl FnMut(Socket) + 'static) {
        if let Some(listeners) = self.with_state(|state| Rc::clone(&state.listeners)) {
            listeners.push(Rc::new(RefCell::new(listener)));
        }
    }

    /// Serves `socket` as if this server had accepted it, but as it is: no TLS is added. A closed
    /// server closes it.
    pub fn accept(&self, socket: Socket) {
        let server = *self;
        if has_loop() {
            crate::set_immediate(move || match server.settings_if_open() {
                Some(settings) if !socket.is_closed() => {
                    socket.replace_settings(settings);
                    server.announce(socket);
                }
                _ => socket.destroy(),
            });
        }
    }

    /// The first IP address that it listens on, with the port that was picked.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.with_state(|state| state.local_addr)?
    }

    /// How many of its connections are open.
    pub fn connections(&self) -> usize {
        self.with_state(|state| state.connections.len()).unwrap_or(0)
    }

    /// Its open connections.
    pub fn sockets(&self) -> Vec<Socket> {
        self.with_state(|state| state.connections.iter().copied().collect()).unwrap_or_default()
    }

    /// Sets the limits of the sockets accepted from now on.
    pub fn set_limits(&self, limits: Limits) -> Self {
        self.configure(|state| Rc::make_mut(&mut state.settings).limits = limits)
    }

    /// Serves at most `count` connections at once. Further clients wait in the listen backlog.
    pub fn set_max_connections(&self, count: usize) -> Self {
        self.configure(|state| state.change_room(|state| state.max_connections = count))
    }

    /// Sets how many connections may wait to be accepted, for later calls of
    /// [`listen`](Self::listen). The default is the system's maximum.
    pub fn set_listen_backlog(&self, count: u32) -> Self {
        self.configure(|state| state.backlog = count)
    }

    /// Stops accepting, and resolves when the last connection has closed. Clients that had connected
    /// and were waiting to be accepted are still served. Connections that are open after
    /// [`CLOSE_TIMEOUT`] are cut off. The close goes on whether or not the promise is kept.
    pub fn close(&self) -> Promise<CloseReport> {
        self.close_within(CLOSE_TIMEOUT)
    }

    /// [`close`](Self::close) with a deadline of your own. `Duration::MAX` is none, as in Node:
    /// only the connections keep the loop alive, so unref'd ones do not.
    pub fn close_within(&self, limit: Duration) -> Promise<CloseReport> {
        let server = *self;
        let closing = self.with_state(|state| {
            if state.closing.as_ref().is_some_and(|closing| closing.done) {
                return None;
            }
            for (acceptor, has_handshake) in std::mem::take(&mut state.acceptors) {
                let waiting = Acceptor::stop(acceptor);
                if !has_handshake && state.handshake.is_none() {
                    waiting
                        .into_iter()
                        .for_each(|transport| server.announce_later(state, transport));
                }
            }
            state.local_addr = None;
            // Those still in their handshake have asked for nothing yet.
            state
                .connections
                .iter()
                .filter(|socket| socket.is_connecting())
                .for_each(Socket::destroy);
            let (promise, resolver) = unreferenced_promise();
            let deadline = set_timeout(limit, move || server.cut_connections());
            if limit == Duration::MAX {
                deadline.unref();
            }
            state.closing.get_or_insert_default().waiting.push((resolver, deadline));
            if state.connections.is_empty() {
                self.0.close();
            }
            Some(promise)
        });
        let remembered = || has_loop().then(loop_local::<History>)?.find(self.0, |report| *report);
        closing.flatten().unwrap_or_else(|| Promise::resolved(remembered().unwrap_or_default()))
    }

    /// Lets the loop end while this server listens. Its connections still keep the loop alive.
    pub fn unref(&self) -> Self {
        self.set_referenced(false)
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.set_referenced(true)
    }

    #[cfg(feature = "tls")]
    pub(crate) fn set_handshake(&self, handshake: Handshake) -> Self {
        self.configure(|state| state.handshake = Some(handshake))
    }

    #[cfg(feature = "http")]
    pub(crate) fn set_protocol(
        &self,
        protocol: Rc<dyn crate::stream::protocol::Protocol>,
        close_one_idle: impl Fn() + 'static,
    ) {
        self.configure(|state| {
            Rc::make_mut(&mut state.settings).protocol = Some(protocol);
            state.close_one_idle = Some(Rc::new(close_one_idle));
        });
    }

    pub(crate) fn make_room(&self) {
        let close_one_idle =
            self.with_state(|state| state.close_one_idle.clone().filter(|_| state.room() == 0));
        close_one_idle.flatten().inspect(|close_one_idle| close_one_idle());
    }

    /// `report` is called now, and whenever the room for more connections may have changed.
    pub(crate) fn report_room_to(&self, report: impl Fn(usize) + 'static) {
        self.configure(|state| {
            state.change_room(|state| state.report_room = Some(Box::new(report)))
        });
    }

    #[cfg(feature = "http")]
    pub(crate) fn hold_a_place(&self) -> Place {
        Place(self.configure(|state| state.change_room(|state| state.held_places += 1)))
    }

    pub(crate) fn set_referenced(&self, referenced: bool) -> Self {
        self.configure(|state| {
            state.referenced = referenced;
            for (acceptor, _) in &state.acceptors {
                acceptor.set_referenced(referenced);
            }
        })
    }

    #[track_caller]
    fn accept_from(
        &self,
        incoming: Box<dyn Incoming>,
        handshake: Option<Handshake>,
    ) -> io::Result<Self> {
        self.settings_if_open()
            .ok_or_else(|| io::Error::other("a closed server cannot listen: create a new one"))?;
        let local_addr = incoming.local_addr();
        let has_handshake = handshake.is_some();
        let acceptor = Acceptor::start(incoming, Box::new((*self, handshake)))?;
        Ok(self.configure(|state| {
            state.acceptors.push((acceptor.set_referenced(state.referenced), has_handshake));
            state.local_addr = state.local_addr.or(local_addr);
        }))
    }

    pub(crate) fn accept_transport(
        &self,
        transport: Box<dyn Transport>,
        handshake: Option<&Handshake>,
    ) {
        let (server, Some(settings)) = (*self, self.settings_if_open()) else { return };
        let for_all = self.with_state(|state| state.handshake.clone()).flatten();
        let Some(handshake) = handshake.or(for_all.as_ref()) else {
            return self.announce(Socket::with_settings(transport, settings));
        };
        // It counts as a connection from now on, so that the cap and the close apply to it.
        let peer = transport.peer_addr();
        let socket = socket_for(handshake(transport).map(move |shaken| {
            shaken.inspect_err(|error| log::debug!("the handshake with {peer:?} failed: {error}"))
        }));
        socket.replace_settings(settings);
        self.with_state(|state| state.change_room(|state| _ = state.connections.insert(socket)));
        socket.on_connect(move || server.announce(socket));
    }

    /// For inside a user's call, where no listener may run.
    fn announce_later(&self, state: &mut State, transport: Box<dyn Transport>) {
        let (server, socket) =
            (*self, Socket::with_settings(transport, Rc::clone(&state.settings)));
        state.connections.insert(socket);
        crate::set_immediate(move || _ = (!socket.is_closed()).then(|| server.announce(socket)));
    }

    fn announce(&self, socket: Socket) {
        let listeners = self.with_state(|state| {
            state.scope.adopt(socket.0);
            state.change_room(|state| _ = state.connections.insert(socket));
            Rc::clone(&state.listeners)
        });
        if !listeners.is_some_and(|listeners| {
            listeners.call_each("on_connection", |listener| listener(socket))
        }) {
            socket.abort(io::Error::other("the connection listener panicked"));
        }
    }

    fn forget(&self, socket: Socket) {
        self.with_state(|state| {
            state.change_room(|state| _ = state.connections.remove(&socket));
            if state.closing.is_some() && state.connections.is_empty() {
                self.0.close();
            }
        });
    }

    fn cut_connections(&self) {
        for socket in self.sockets().into_iter().filter(|socket| !socket.is_closed()) {
            socket.abort(io::Error::new(
                io::ErrorKind::TimedOut,
                "the server closed, and its deadline passed",
            ));
            self.with_state(|state| state.closing.get_or_insert_default().report.cut += 1);
        }
    }

    fn settings_if_open(&self) -> Option<Rc<Settings>> {
        self.with_state(|state| state.closing.is_none().then(|| Rc::clone(&state.settings)))?
    }

    fn configure(&self, change: impl FnOnce(&mut State)) -> Self {
        self.with_state(change);
        *self
    }

    fn with_state<R>(&self, action: impl FnOnce(&mut State) -> R) -> Option<R> {
        self.0.get::<RefCell<State>>().map(|state| action(&mut state.borrow_mut()))
    }
}

impl Admit for (Server, Option<Handshake>) {
    fn admit(&self, transport: Box<dyn Transport>) {
        self.0.accept_transport(transport, self.1.as_ref());
    }

    fn is_full(&self) -> bool {
        self.0.with_state(|state| state.room() == 0).unwrap_or(true)
    }

    fn make_room(&self) {
        self.0.make_room();
    }
}
