//! The HTTP server: a `net` server whose sockets all go to one `Service`.
//!
//! A request with its response is an *exchange*, and [`Request`] and [`Response`] are its two faces.
//! An exchange knows no version of HTTP. It reaches its connection through a `Wire`, of which each
//! version has one. Start reading at `http1/connection.rs`.

#[cfg(feature = "compression")]
mod compression;
mod exchange;
mod failure;
#[cfg(feature = "files")]
mod files;
mod finished;
mod http1;
#[cfg(feature = "http2")]
mod http2;
mod incoming;
mod limits;
mod outgoing;
mod request;
mod response;
mod service;
mod wire;

use std::cell::RefCell;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

#[cfg(feature = "files")]
pub use files::Folder;
pub use finished::Finished;
pub use limits::Limits;
pub use request::Request;
pub use response::Response;
use service::Service;

use crate::extend::Scope;
use crate::net::{self, CloseReport, Socket, ToAddress};
use crate::on_drop::OnDrop;
use crate::{Promise, Watcher};

/// Creates a server that calls `handler` with each request, once it is told to
/// [`listen`](Server::listen). A panic in the handler is answered with 500.
#[track_caller]
pub fn create_server(handler: impl FnMut(Request, Response) + 'static) -> Server {
    let scope = Scope::capture();
    let watcher = Watcher::new_with(|watcher| Service::new(watcher, scope, Box::new(handler)));
    let service = watcher.unlist().get::<Service>().expect("it has just been made");
    // The service lives for as long as this listener, and so for as long as the `net` server.
    let owner = (Rc::clone(&service), OnDrop(move || watcher.close()));
    let net = net::create_server(move |socket| {
        let (service, _) = &owner;
        service.accept(socket);
    });
    service.shared.server.get_or_init(|| net);
    net.set_protocol(Rc::clone(&service) as _, move || service.close_longest_idle());
    Server { net, service: watcher }
}

/// [`create_server`] for an `async` handler, which runs as a task. An error from it goes to
/// [`Server::on_error`]. Failing that it is logged, and answered with 500 if the response has not started.
#[track_caller]
pub fn create_async_server<F>(mut handler: impl FnMut(Request, Response) -> F + 'static) -> Server
where
    F: Future<Output = Result<(), Box<dyn Error>>> + 'static,
{
    let origin = Scope::capture().origin();
    create_server(move |request, response| {
        let exchange = Rc::clone(&request.0);
        failure::spawn_handler(exchange, origin, handler(request, response));
    })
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
        self.net.listen_tls(address, &config.clone().protocols(self.protocols())).map(|_| *self)
    }

    /// Makes every connection that it accepts from now on a TLS one. This is for a server that does
    /// not call `listen` itself, as in a [group](crate::group).
    /// *(feature `tls`)*
    #[cfg(feature = "tls")]
    pub fn set_tls(&self, config: &crate::tls::ServerConfig) -> io::Result<Self> {
        self.net.set_tls(&config.clone().protocols(self.protocols())).map(|_| *self)
    }

    /// Replaces the limits of HTTP/2, or with `None` turns it off. Call it before `listen`.
    /// *(feature `http2`)*
    #[cfg(feature = "http2")]
    pub fn set_http2(&self, limits: Option<super::h2::Limits>) -> Self {
        self.service().inspect(|service| service.shared.http2.set(limits));
        *self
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
        if let Some(service) = self.service() {
            service.observers.push(Rc::new(RefCell::new(listener)));
        }
    }

    /// Lets `hook` answer in place of a handler that has failed, as long as the response has not
    /// started. The status is then 500, and the fields that belonged to the handler's answer are gone.
    ///
    /// An error that no hook answers is logged and gets a plain 500. So is one that comes too late.
    ///
    /// ```
    /// # use tidewheel::http;
    /// # tidewheel::run(|| {
    /// http::create_async_server(|req, res| async move {
    ///     let number: u32 = req.text().await?.trim().parse()?;
    ///     Ok(res.end(format!("{number:x}")))
    /// })
    /// .on_error(|error, _req, res| {
    ///     if error.is::<std::num::ParseIntError>() {
    ///         res.status(400).end(error.to_string());
    ///     }
    /// });
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn on_error(
        &self,
        hook: impl FnMut(&(dyn Error + 'static), &Request, &Response) + 'static,
    ) -> Self {
        if let Some(service) = self.service() {
            service.error_hooks.push(Rc::new(RefCell::new(hook)));
        }
        *self
    }

    /// Whether an `async` handler is dropped, at whichever `await` it has reached, when its client
    /// leaves before the response's end. It is off by default, since a handler may be half-way
    /// through a write of its own.
    pub fn set_cancel_on_abort(&self, cancel: bool) -> Self {
        self.service().inspect(|service| service.shared.cancels_on_abort.set(cancel));
        *self
    }

    /// Replaces the limits. Call it before clients connect.
    pub fn set_limits(&self, limits: Limits) -> Self {
        self.service().inspect(|service| service.shared.limits.set(limits));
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
    /// answered in full, with `Connection: close` or after a `GOAWAY`. What is still open after
    /// [`CLOSE_TIMEOUT`](net::CLOSE_TIMEOUT) is cut off and counted, upgraded sockets included.
    pub fn close(&self) -> Promise<CloseReport> {
        self.close_within(net::CLOSE_TIMEOUT)
    }

    /// [`close`](Self::close) with a deadline of your own.
    pub fn close_within(&self, limit: Duration) -> Promise<CloseReport> {
        if let Some(service) = self.service() {
            service.shared.closing.set(true);
            self.net.sockets().into_iter().for_each(|socket| service.wind_down(socket));
        }
        self.net.close_within(limit)
    }

    /// Closes the connections that are neither receiving a request nor waiting for a response.
    pub fn close_idle_connections(&self) {
        if let Some(service) = self.service() {
            self.net.sockets().into_iter().for_each(|socket| service.close_if_idle(socket));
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

    /// What it offers by ALPN, the best first.
    #[cfg(feature = "tls")]
    fn protocols(&self) -> &'static [&'static str] {
        #[cfg(feature = "http2")]
        if self.service().is_some_and(|service| service.shared.http2.get().is_some()) {
            return &["h2", "http/1.1", "http/1.0"];
        }
        &["http/1.1", "http/1.0"]
    }

    fn service(&self) -> Option<Rc<Service>> {
        self.service.get()
    }
}

impl crate::group::Serve for Server {
    fn net(&self) -> net::Server {
        self.net
    }

    fn close_within(&self, limit: Duration) -> Promise<CloseReport> {
        Self::close_within(self, limit)
    }
}
