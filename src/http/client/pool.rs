//! Making connections, and keeping them between requests.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use url::{Position, Url};

use super::ClientOptions;
use crate::error::explain;
use crate::net::connect::{dial, socket_for};
use crate::net::{Socket, ToAddress};
use crate::stream::{Endpoint, Event, Events, Listener};

/// The unused connections to one scheme, host and port. The one used last is on top, as the least
/// likely to have been closed by the server.
type Idle = Rc<RefCell<Vec<Socket>>>;

pub(super) struct Pool {
    pub options: ClientOptions,
    origins: RefCell<BTreeMap<String, Idle>>,
}

/// The listener on an unused connection.
struct Resting {
    idle: Idle,
    socket: Socket,
}

impl Pool {
    pub fn new(options: ClientOptions) -> Self {
        Self { options, origins: RefCell::default() }
    }

    /// An unused connection to the origin of `url`. If a failure could not be mended by a retry,
    /// `check` spends a system call on making sure that the server has not closed it.
    pub fn take(&self, url: &Url, check: bool) -> Option<Socket> {
        let idle = Rc::clone(self.origins.borrow().get(origin_of(url))?);
        loop {
            let socket = idle.borrow_mut().pop()?;
            if socket.is_writable() && (!check || is_quiet(socket)) {
                socket.remove_listener::<Resting>();
                return Some(socket.reref());
            }
            socket.destroy();
        }
    }

    pub fn connect(&self, url: &Url) -> Socket {
        let host = url.host_str().unwrap_or_default();
        let address = (host, url.port_or_known_default().unwrap_or_default()).to_address();
        let peer = url[Position::BeforeHost..Position::BeforePath].to_owned();
        let too_slow = move |error| Err(explain(format_args!("cannot connect to {peer}"), error));
        let dialling = dial(address)
            .timeout(self.options.connect_timeout)
            .map(|result| result.unwrap_or_else(too_slow));
        socket_for(match url.scheme() {
            "https" => crate::tls::secure(
                dialling,
                host.trim_matches(['[', ']']).to_owned(),
                self.options.tls.clone(),
            ),
            _ => dialling,
        })
    }

    pub fn give_back(&self, url: &Url, socket: Socket) {
        let idle = self.idle_list(origin_of(url));
        idle.borrow_mut().push(socket.unref());
        if idle.borrow().len() > self.options.max_idle {
            idle.borrow_mut().remove(0).destroy();
        }
        socket.set_timeout_exactly(self.options.idle_timeout);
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
            .for_each(|socket| socket.destroy());
    }
}

/// Whatever happens to an unused connection, bytes included, makes it unfit.
impl Listener for Resting {
    fn on_event(self: Rc<Self>, _: Event<'_>) {
        self.socket.destroy();
        self.idle.borrow_mut().retain(|socket| *socket != self.socket);
    }
}

pub(super) fn origin_of(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

fn is_quiet(socket: Socket) -> bool {
    let read = socket.with_transport(|transport| transport.read(&mut [0]));
    read.is_some_and(|read| read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock))
}
