//! The HTTP server: a `net` server whose sockets each get a `Connection`.

use std::cell::{Cell, OnceCell, RefCell};
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use super::connection::Connection;
use super::date::DateCache;
use super::exchange::{Exchange, Shared};
use super::{CloseReport, Limits, Request, Response};
use crate::error::report;
use crate::extend::Scope;
use crate::net::{self, Socket, ToAddress};
use crate::on_drop::OnDrop;
use crate::stream::listener_list::CallbackList;
use crate::stream::pool::Pool;
use crate::{Promise, Watch, Watcher};

/// How long a closing server waits for a client that has its answer to hang up: a few round trips.
const CLOSING_LINGER: Duration = Duration::from_secs(1);

/// Creates a server that calls `handler` with each request, once it is told to
/// [`listen`](Server::listen). A panic in the handler is answered with 500.
#[track_caller]
pub fn create_server(handler: impl FnMut(Request, Response) + 'static) -> Server {
    let scope = Scope::capture();
    let watcher = Watcher::new_with(|service| {
        let shared = Shared {
            service,
            server: OnceCell::new(),
            woken: RefCell::default(),
            limits: Cell::default(),
            closing: Cell::new(false),
            date: DateCache::default(),
        };
        Rc::new(Service {
            handler: RefCell::new(Box::new(handler)),
            scope,
            observers: CallbackList::default(),
            shared: Rc::new(shared),
            spare: RefCell::new(Pool::new()),
        })
    });
    // The service lives for as long as this listener, and so for as long as the `net` server.
    watcher.unlist();
    let owner = OnDrop(move || watcher.close());
    let net = net::create_server(move |socket| {
        let _kept = &owner;
        watcher.get::<Service>().inspect(|service| Connection::attach(service, socket));
    });
    net.make_room_with(Connection::close_longest_idle);
    watcher.get::<Service>().map(|service| service.shared.server.set(net));
    Server { net, service: watcher }
}

/// [`create_server`] for an `async` handler, which runs as a task. An error from it is logged,
/// and answered with 500 if the response has not started.
#[track_caller]
pub fn create_async_server<F>(mut handler: impl FnMut(Request, Response) -> F + 'static) -> Server
where
    F: Future<Output = Result<(), Box<dyn Error>>> + 'static,
{
    let origin = Scope::capture().origin();
    create_server(move |request, response| {
        let exchange = FailOnPanic(Rc::clone(&request.0));
        let work = handler(request, response);
        crate::spawn(async move {
            let FailOnPanic(exchange) = &exchange;
            if let Err(error) = work.await {
                let (method, path) = (exchange.head.method(), exchange.head.path());
                if exchange.outgoing.aborted.get() && comes_from_the_client(&*error) {
                    log::debug!("{method} {path}: {error}");
                } else {
                    report!(
                        "{method} {path}: the handler failed: {error} (registered at {origin})"
                    );
                }
                exchange.fail_response(500, io::Error::other(error.to_string()));
            }
        });
    })
}

/// Whether `error` is what reading or writing gives once a client has left or has been refused.
fn comes_from_the_client(error: &(dyn Error + 'static)) -> bool {
    use io::ErrorKind::*;
    error.downcast_ref::<io::Error>().is_some_and(|error| {
        let has_left = matches!(
            error.kind(),
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
        );
        has_left || matches!(error.kind(), FileTooLarge | InvalidData | OutOfMemory | TimedOut)
    })
}

/// A panic unwinds the task, and a clone of its `Response` may live on elsewhere.
struct FailOnPanic(Rc<Exchange>);

impl Drop for FailOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail_after_panic();
        }
    }
}

/// A handle to an HTTP server, which keeps the loop alive while it listens. Dropping it does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Server {
    net: net::Server,
    service: Watcher,
}

impl Server {
    /// Starts accepting connections at `address`, as [`net::Server::listen`] does.
    #[track_caller]
    pub fn listen(&self, address: impl ToAddress) -> io::Result<Self> {
        self.net.listen(address).map(|_| *self)
    }

    /// [`listen`](Self::listen) for HTTPS.
    /// *(feature `tls`)*
    #[cfg(feature = "tls")]
    #[track_caller]
    pub fn listen_tls(
        &self,
        address: impl ToAddress,
        config: &crate::tls::ServerConfig,
    ) -> io::Result<Self> {
        self.net
            .listen_tls(address, &config.clone().protocols(&["http/1.1", "http/1.0"]))
            .map(|_| *self)
    }

    /// The server underneath, for its other ways to listen and to accept.
    pub fn net(&self) -> net::Server {
        self.net
    }

    /// The first IP address that it listens on, with the port that was picked.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.net.local_addr()
    }

    /// How many of its connections are open.
    pub fn connections(&self) -> usize {
        self.net.connections()
    }

    /// Calls `listener` with each new connection, before its first request.
    #[track_caller]
    pub fn on_connection(&self, listener: impl FnMut(Socket) + 'static) {
        self.net.on_connection(listener);
    }

    /// Calls `listener` with each request, before the handler.
    #[track_caller]
    pub fn on_request(&self, listener: impl FnMut(&Request, &Response) + 'static) {
        if let Some(service) = self.service.get::<Service>() {
            service.observers.push(Rc::new(RefCell::new(listener)));
        }
    }

    /// Replaces the limits. Call it before clients connect.
    pub fn set_limits(&self, limits: Limits) -> Self {
        self.service.get::<Service>().inspect(|service| service.shared.limits.set(limits));
        self.net.set_limits(limits.socket);
        *self
    }

    /// Serves at most `count` connections at once. At that cap, idle connections are closed to let new
    /// ones in. A handler whose client has left counts as a connection until it has finished.
    pub fn set_max_connections(&self, count: usize) -> Self {
        self.net.set_max_connections(count);
        *self
    }

    /// Closes gracefully, and resolves when the last connection has gone.
    ///
    /// It stops accepting and closes the connections that have no request. Requests in flight are
    /// answered in full, with `Connection: close`. What is still open after
    /// [`CLOSE_TIMEOUT`](net::CLOSE_TIMEOUT) is cut off and counted, upgraded sockets included.
    pub fn close(&self) -> Promise<CloseReport> {
        self.close_within(net::CLOSE_TIMEOUT)
    }

    /// [`close`](Self::close) with a deadline of your own.
    pub fn close_within(&self, limit: Duration) -> Promise<CloseReport> {
        self.service.get::<Service>().inspect(|service| service.shared.closing.set(true));
        self.net.sockets().into_iter().for_each(shorten_linger);
        self.close_idle_connections();
        self.net.close_within(limit)
    }

    /// Closes the connections that are neither receiving a request nor waiting for a response.
    pub fn close_idle_connections(&self) {
        for connection in self.net.sockets().iter().filter_map(Socket::listener::<Connection>) {
            connection.close_if_idle();
        }
    }

    /// Closes every connection now, aborting the responses in flight. The server goes on listening.
    pub fn close_all_connections(&self) {
        self.net.sockets().iter().for_each(Socket::destroy);
    }

    /// Lets the loop end while this server listens. Its connections still keep the loop alive.
    pub fn unref(&self) -> Self {
        self.net.unref();
        *self
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.net.reref();
        *self
    }
}

pub(super) fn shorten_linger(socket: Socket) {
    let limits = socket.limits();
    socket.set_limits(net::Limits { linger: limits.linger.min(CLOSING_LINGER), ..limits });
}

impl crate::group::Serve for Server {
    fn net(&self) -> net::Server {
        self.net
    }

    fn close_within(&self, limit: Duration) -> Promise<CloseReport> {
        Self::close_within(self, limit)
    }
}

type Observers = CallbackList<dyn FnMut(&Request, &Response)>;

/// What a server's connections share.
pub(super) struct Service {
    handler: RefCell<Box<dyn FnMut(Request, Response)>>,
    scope: Scope,
    observers: Observers,
    pub shared: Rc<Shared>,
    spare: RefCell<Pool<Rc<Exchange>>>,
}

impl Watch for Service {
    fn kind(&self) -> &'static str {
        "HTTP service"
    }

    fn on_end_of_phase(&self, _: Watcher) {
        for connection in self.shared.woken.take().iter().filter_map(Socket::listener::<Connection>)
        {
            connection.drive(&[]);
        }
    }
}

impl Service {
    #[inline]
    pub fn limits(&self) -> Limits {
        self.shared.limits.get()
    }

    #[inline]
    pub fn spare_exchange(&self, socket: Socket) -> Rc<Exchange> {
        self.spare
            .borrow_mut()
            .take()
            .unwrap_or_else(|| Rc::new(Exchange::new(socket, Rc::clone(&self.shared))))
    }

    /// Keeps a finished exchange for another request, unless the handler still holds it.
    pub fn recycle(&self, exchange: Rc<Exchange>) {
        if Rc::strong_count(&exchange) == 1 {
            let memory = exchange.memory();
            self.spare.borrow_mut().give_back(exchange, memory);
        }
    }

    #[inline]
    pub fn dispatch(&self, exchange: &Rc<Exchange>) {
        let (request, response) = (Request(Rc::clone(exchange)), Response::new(exchange));
        if !(self.observers.call_each("on_request", |observer| observer(&request, &response))
            && self
                .scope
                .call("request handler", || (self.handler.borrow_mut())(request, response)))
        {
            exchange.fail_after_panic();
        }
    }
}
