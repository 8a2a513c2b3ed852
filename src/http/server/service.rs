//! What all of a server's connections share: the handler, the hooks and the spare exchanges.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use super::exchange::Exchange;
use super::failure::ErrorHook;
#[cfg(feature = "http2")]
use super::http2;
use super::wire::AnyWire;
use super::{Limits, Request, Response, http1};
use crate::extend::Scope;
use crate::http::date::DateCache;
use crate::net::{self, Socket};
use crate::stream::Event;
use crate::stream::listener_list::CallbackList;
use crate::stream::pool::Pool;
use crate::stream::protocol::Protocol;
use crate::{Watch, Watcher};

/// How long a closing server waits for a client that has its answer to hang up: a few round trips.
const CLOSING_LINGER: Duration = Duration::from_secs(1);

pub(super) fn shorten_linger(socket: Socket) {
    let limits = socket.limits();
    socket.set_limits(net::Limits { linger: limits.linger.min(CLOSING_LINGER), ..limits });
}

type Observers = CallbackList<dyn FnMut(&Request, &Response)>;

pub(super) struct Service {
    handler: RefCell<Box<dyn FnMut(Request, Response)>>,
    scope: Scope,
    pub observers: Observers,
    pub error_hooks: CallbackList<ErrorHook>,
    pub shared: Rc<Shared>,
    pub http1: http1::Connections,
    spare: RefCell<Pool<Rc<Exchange>>>,
}

/// The part of the service that exchanges hold on to. It holds none of them, so there is no cycle.
pub(super) struct Shared {
    pub service: Watcher,
    pub server: OnceCell<net::Server>,
    /// The connections that have something to do, though their sockets have no event.
    woken: RefCell<Vec<Socket>>,
    pub limits: Cell<Limits>,
    /// `None` if it is turned off.
    #[cfg(feature = "http2")]
    pub http2: Cell<Option<crate::http::h2::Limits>>,
    pub closing: Cell<bool>,
    pub cancels_on_abort: Cell<bool>,
    pub date: DateCache,
}

impl Shared {
    pub fn wake(&self, socket: Socket) {
        self.woken.borrow_mut().push(socket);
        self.service.run_at_end_of_phase();
    }
}

impl Service {
    pub fn new(
        watcher: Watcher,
        scope: Scope,
        handler: Box<dyn FnMut(Request, Response)>,
    ) -> Rc<Self> {
        let (server, woken, limits, closing, cancels_on_abort, date) = Default::default();
        let shared = Shared {
            service: watcher,
            server,
            woken,
            limits,
            #[cfg(feature = "http2")]
            http2: Some(Default::default()).into(),
            closing,
            cancels_on_abort,
            date,
        };
        Rc::new(Self {
            handler: RefCell::new(handler),
            scope,
            observers: CallbackList::default(),
            error_hooks: CallbackList::default(),
            shared: Rc::new(shared),
            http1: http1::Connections::default(),
            spare: RefCell::new(Pool::new()),
        })
    }

    #[inline]
    pub fn limits(&self) -> Limits {
        self.shared.limits.get()
    }

    pub fn accept(&self, socket: Socket) {
        // A client may finish sending, and still be waiting for its answer.
        socket.set_allow_half_open(true);
        self.accept_http1(socket);
        #[cfg(all(feature = "http2", feature = "tls"))]
        if socket.tls_session().is_some_and(|session| session.protocol.as_deref() == Some("h2")) {
            self.switch_to_http2(socket);
        }
        if self.shared.closing.get() {
            self.wind_down(socket);
        }
    }

    /// Has the connection close as soon as it has answered the requests that it has.
    pub fn wind_down(&self, socket: Socket) {
        shorten_linger(socket);
        self.close_http1_if_idle(socket);
        #[cfg(feature = "http2")]
        http2::Connection::of(socket).inspect(|connection| connection.close_gracefully());
    }

    /// Closes the connection if it has no request, unless one more look finds that one has come.
    pub fn close_if_idle(&self, socket: Socket) {
        self.close_http1_if_idle(socket);
        #[cfg(feature = "http2")]
        http2::Connection::of(socket).filter(|it| it.is_idle()).inspect(|it| it.close_gracefully());
    }

    /// Closes the connection that has been idle for longest, to make room for a new one.
    pub fn close_longest_idle(&self) {
        let sockets = self.shared.server.get().map(net::Server::sockets).unwrap_or_default();
        let idle_time = |socket: Socket| {
            #[cfg(feature = "http2")]
            if let Some(connection) = http2::Connection::of(socket) {
                return connection.idle_time();
            }
            self.http1_can_yield(socket).then(|| socket.idle_time())
        };
        let idle = sockets.into_iter().filter_map(|socket| Some((idle_time(socket)?, socket)));
        let Some((_, socket)) = idle.max() else { return };
        self.close_http1_if_idle(socket);
        #[cfg(feature = "http2")]
        http2::Connection::of(socket).inspect(|connection| connection.make_way());
    }

    pub fn new_exchange(&self, socket: Socket) -> Exchange {
        Exchange::new(socket, Rc::clone(&self.shared), AnyWire::Http1(Default::default()))
    }

    /// An exchange that has no other owner.
    #[inline]
    pub fn spare_exchange(&self, socket: Socket) -> Rc<Exchange> {
        self.spare.borrow_mut().take().unwrap_or_else(|| Rc::new(self.new_exchange(socket)))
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

impl Protocol for Service {
    fn on_event(&self, socket: Socket, event: Event<'_>) {
        self.on_http1_event(socket, event);
    }

    fn forget(&self, socket: Socket) {
        self.http1.forget(socket);
    }
}

impl Watch for Service {
    fn kind(&self) -> &'static str {
        "HTTP service"
    }

    fn on_end_of_phase(&self, _: Watcher) {
        for socket in self.shared.woken.take() {
            self.wake_http1(socket);
            #[cfg(feature = "http2")]
            http2::Connection::of(socket).inspect(|connection| connection.advance_woken());
        }
    }
}
