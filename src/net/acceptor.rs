//! Taking connections from one listening socket, even when the system is out of descriptors.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use crate::error::report;
use crate::extend::set_time_limit;
use crate::stream::Transport;
use crate::{Readiness, TimeSlice, Timer, Watch, Watcher};

/// Connections accepted in one turn, at most, so that a crowd at the door does not starve those inside.
const ACCEPTS_PER_TURN: usize = 256;

/// A failed accept uses up the event but leaves the connection waiting, so it must be retried.
/// This is seldom enough to cost nothing, and soon enough that clients do not give up.
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// A listening socket of any kind.
pub(crate) trait Incoming: 'static {
    fn source(&mut self) -> &mut dyn mio::event::Source;

    fn accept(&self) -> io::Result<Box<dyn Transport>>;

    fn local_addr(&self) -> Option<std::net::SocketAddr> {
        None
    }

    fn describe(&self) -> String {
        self.local_addr().map(|address| address.to_string()).unwrap_or_default()
    }
}

/// Where accepted connections go. They have not been registered with any loop yet.
pub(crate) trait Admit {
    fn admit(&self, transport: Box<dyn Transport>);

    /// Whoever says yes must run the acceptor again when there is room.
    fn is_full(&self) -> bool {
        false
    }
}

pub(crate) struct Acceptor {
    destination: Box<dyn Admit>,
    incoming: RefCell<Option<Box<dyn Incoming>>>,
    retry: Cell<Option<Timer>>,
    /// Set from the first failure until all who waited have been accepted, so it is logged once.
    struggling: Cell<bool>,
}

impl Acceptor {
    #[track_caller]
    pub fn start(
        mut incoming: Box<dyn Incoming>,
        destination: Box<dyn Admit>,
    ) -> io::Result<Watcher> {
        let acceptor = Rc::new(Self {
            destination,
            incoming: RefCell::new(None),
            retry: Cell::new(None),
            struggling: Cell::new(false),
        });
        let watcher = Watcher::new(Rc::clone(&acceptor));
        watcher
            .register(incoming.source(), mio::Interest::READABLE)
            .inspect_err(|_| watcher.close())?;
        acceptor.incoming.replace(Some(incoming));
        Ok(watcher)
    }

    /// Frees the port now, not in the close phase, so that the caller can listen on it again.
    pub fn stop(watcher: Watcher) {
        let Some(acceptor) = watcher.get::<Self>() else { return };
        if let Some(mut incoming) = acceptor.incoming.take() {
            let _ = watcher.deregister(incoming.source()); // It is dropped next, whatever happens.
        }
        acceptor.retry.take().inspect(Timer::cancel);
        watcher.close();
    }

    fn retry_later(&self, watcher: Watcher, error: &io::Error) {
        if !self.struggling.replace(true) {
            report!("cannot accept connections; they wait until it is possible again: {error}");
        }
        let timer = set_time_limit(RETRY_DELAY, move || watcher.run_again());
        self.retry.replace(Some(timer)).inspect(Timer::cancel);
    }
}

impl Watch for Acceptor {
    fn kind(&self) -> &'static str {
        "server"
    }

    fn detail(&self) -> String {
        self.incoming.borrow().as_ref().map(|incoming| incoming.describe()).unwrap_or_default()
    }

    fn on_ready(&self, watcher: Watcher, _: Readiness) {
        self.on_run_again(watcher);
    }

    fn on_run_again(&self, watcher: Watcher) {
        let mut slice = TimeSlice::new();
        for _ in 0..ACCEPTS_PER_TURN {
            if self.destination.is_full() {
                return;
            }
            let Some(accepted) = self.incoming.borrow().as_ref().map(|incoming| incoming.accept())
            else {
                return;
            };
            match accepted {
                Ok(transport) => self.destination.admit(transport),
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock => return self.struggling.set(false),
                    // These concern one connection, which has gone already.
                    ErrorKind::ConnectionAborted
                    | ErrorKind::ConnectionReset
                    | ErrorKind::Interrupted => {}
                    _ => return self.retry_later(watcher, &error),
                },
            }
            if slice.is_spent() {
                break;
            }
        }
        watcher.run_again();
    }
}
