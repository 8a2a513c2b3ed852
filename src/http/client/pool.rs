//! Keeping HTTP/1 connections between requests.
//!
//! A server may close an unused connection just as a request sets out on it. Most requests can then
//! be sent again, but a POST cannot, so it takes only a connection that is unlikely to be closing.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use url::Url;

use super::ClientOptions;
use super::urls::origin_of;
use crate::extend::{recent_uptime, uptime};
use crate::net::Socket;
use crate::stream::{Endpoint, Event, Events, Listener};

/// How much sooner than the server's announced limit we give up a connection. Its clock started
/// before ours, and a request needs time to get there.
const SAFETY_MARGIN: Duration = Duration::from_secs(1);

/// How long a server that announces no limit is sure to wait. The hastiest common ones allow two seconds.
const ASSUMED_PATIENCE: Duration = Duration::from_secs(1);

/// The unused connections to one scheme, host and port. The one used last is on top, as the least
/// likely to have been closed by the server.
type Idle = Rc<RefCell<Vec<Unused>>>;

struct Unused {
    socket: Socket,
    /// The uptime until which the server can be expected to keep it open.
    safe_until: Duration,
}

pub(super) struct Pool {
    pub options: ClientOptions,
    origins: RefCell<BTreeMap<String, Idle>>,
    #[cfg(feature = "http2")]
    pub http2: super::http2::Origins,
}

/// The listener on an unused connection.
struct Resting {
    idle: Idle,
    socket: Socket,
}

impl Pool {
    pub fn new(options: ClientOptions) -> Self {
        Self {
            options,
            origins: RefCell::default(),
            #[cfg(feature = "http2")]
            http2: Default::default(),
        }
    }

    /// An unused connection to the origin of `url`. If a failure could not be mended by a retry, it
    /// is a fresh one, and a system call has made sure that the server has not closed it.
    pub fn take(&self, url: &Url, may_retry: bool) -> Option<Socket> {
        let idle = Rc::clone(self.origins.borrow().get(origin_of(url))?);
        loop {
            let Unused { socket, safe_until } = idle.borrow_mut().pop()?;
            if !may_retry && uptime() > safe_until {
                socket.destroy(); // A new one takes its place. The others are older still.
                return None;
            }
            if socket.is_writable() && (may_retry || is_quiet(socket)) {
                socket.remove_listener::<Resting>();
                return Some(socket.reref());
            }
            socket.destroy();
        }
    }

    /// `announced` is how long the server has said that it keeps an unused connection.
    pub fn give_back(&self, url: &Url, socket: Socket, announced: Option<Duration>) {
        let patience = announced.map(|limit| limit - SAFETY_MARGIN.min(limit / 2));
        let kept_for = self.options.idle_timeout.min(patience.unwrap_or(Duration::MAX));
        if kept_for.is_zero() {
            return socket.destroy();
        }
        let safe_until = recent_uptime().saturating_add(patience.unwrap_or(ASSUMED_PATIENCE));
        let idle = self.idle_list(origin_of(url));
        idle.borrow_mut().push(Unused { socket: socket.unref(), safe_until });
        if idle.borrow().len() > self.options.max_idle {
            idle.borrow_mut().remove(0).socket.destroy();
        }
        socket.set_timeout_exactly(kept_for);
        socket.add_listener(
            Events::DATA | Events::END | Events::TIMEOUT | Events::CLOSE,
            Rc::new(Resting { idle, socket }),
        );
    }

    fn idle_list(&self, origin: &str) -> Idle {
        let mut origins = self.origins.borrow_mut();
        if let Some(idle) = origins.get(origin) {
            return Rc::clone(idle);
        }
        // Otherwise a crawler's pool would keep an entry for each host that it ever met.
        if origins.len().is_power_of_two() {
            origins.retain(|_, idle| !idle.borrow().is_empty());
        }
        Rc::clone(origins.entry(origin.to_owned()).or_default())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.origins
            .get_mut()
            .values()
            .flat_map(|idle| idle.take())
            .for_each(|unused| unused.socket.destroy());
    }
}

/// Whatever happens to an unused connection, bytes included, makes it unfit.
impl Listener for Resting {
    fn on_event(self: Rc<Self>, _: Event<'_>) {
        self.socket.destroy();
        self.idle.borrow_mut().retain(|unused| unused.socket != self.socket);
    }
}

fn is_quiet(socket: Socket) -> bool {
    let read = socket.with_transport(|transport| transport.read(&mut [0]));
    read.is_some_and(|read| read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock))
}
