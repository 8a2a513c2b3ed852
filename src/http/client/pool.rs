//! Making connections, and keeping them between requests.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::{Rc, Weak};

use url::{Position, Url};

use super::ClientOptions;
use crate::error::explain;
use crate::net::connect::{dial, socket_for};
use crate::net::{Socket, ToAddress};
use crate::stream::{Endpoint, Event, Events, Listener};

pub(super) struct Pool {
    pub options: ClientOptions,
    origins: RefCell<HashMap<Rc<str>, Rc<Origin>>>,
}

/// The unused connections to one scheme, host and port. It listens to all of them.
struct Origin {
    name: Rc<str>,
    pool: Weak<Pool>,
    /// The one used last is on top, as the least likely to have been closed by the server.
    idle: RefCell<Vec<Socket>>,
}

struct Resting {
    origin: Rc<Origin>,
    socket: Socket,
}

impl Pool {
    pub fn new(options: ClientOptions) -> Self {
        Self { options, origins: RefCell::default() }
    }

    /// An unused connection to the origin of `url`. If a failure could not be mended by a retry,
    /// `check` spends a system call on making sure that the server has not closed it.
    pub fn take(&self, url: &Url, check: bool) -> Option<Socket> {
        let origin = Rc::clone(self.origins.borrow().get(origin_of(url))?);
        loop {
            let socket = origin.idle.borrow_mut().pop()?;
            if socket.is_writable() && (!check || is_quiet(socket)) {
                socket.remove_listener::<Resting>();
                origin.leave_pool_if_empty();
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

    pub fn give_back(self: &Rc<Self>, url: &Url, socket: Socket) {
        let known = self.origins.borrow().get(origin_of(url)).cloned();
        let origin = known.unwrap_or_else(|| {
            let origin = Rc::new(Origin {
                name: origin_of(url).into(),
                pool: Rc::downgrade(self),
                idle: RefCell::default(),
            });
            self.origins.borrow_mut().insert(Rc::clone(&origin.name), Rc::clone(&origin));
            origin
        });
        origin.idle.borrow_mut().push(socket.unref());
        if origin.idle.borrow().len() > self.options.max_idle {
            origin.idle.borrow_mut().remove(0).destroy();
        }
        socket.set_timeout_exactly(self.options.idle_timeout);
        socket.add_listener(
            Events::DATA | Events::END | Events::TIMEOUT | Events::CLOSE,
            Rc::new(Resting { origin, socket }),
        );
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.origins
            .get_mut()
            .values()
            .flat_map(|origin| origin.idle.take())
            .for_each(|socket| socket.destroy());
    }
}

impl Origin {
    /// Otherwise a crawler's pool would grow by an entry for each host that it ever met.
    fn leave_pool_if_empty(self: &Rc<Self>) {
        if self.idle.borrow().is_empty()
            && let Some(pool) = self.pool.upgrade()
        {
            let mut origins = pool.origins.borrow_mut();
            if origins.get(&self.name).is_some_and(|listed| Rc::ptr_eq(listed, self)) {
                origins.remove(&self.name);
            }
        }
    }
}

/// Whatever happens to an unused connection, bytes included, makes it unfit.
impl Listener for Resting {
    fn on_event(self: Rc<Self>, _: Event<'_>) {
        self.socket.destroy();
        self.origin.idle.borrow_mut().retain(|socket| *socket != self.socket);
        self.origin.leave_pool_if_empty();
    }
}

pub(super) fn origin_of(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

fn is_quiet(socket: Socket) -> bool {
    let read = socket.with_transport(|transport| transport.read(&mut [0]));
    read.is_some_and(|read| read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock))
}
