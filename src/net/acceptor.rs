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

/// More than any listen backlog holds. It ends the draining if new clients keep it going.
const MAX_ACCEPTS_AT_THE_CLOSE: usize = 65_536;

/// A failed accept uses up the event but leaves the connection waiting, so it must be retried.
/// This is seldom enough to cost nothing, and soon enough that clients do not give up.
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// A listening socket of any kind.
pub(crate) trait Incoming: 'static {
    /// Sends its events to `watcher`.
    fn open(&mut self, watcher: Watcher) -> io::Result<()>;

    /// Stops its events. It is dropped next.
    fn close(&mut self, watcher: Watcher);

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

    /// Called while it is full and a client is waiting. It may close a connection that is idle.
    fn make_room(&self) {}
}

pub(crate) struct Acceptor {
    destination: Box<dyn Admit>,
    incoming: RefCell<Option<Box<dyn Incoming>>>,
    /// The first of the clients that wait for room. Only by accepting one can we know that there is any.
    waiting: Cell<Option<Box<dyn Transport>>>,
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
            waiting: Cell::new(None),
            retry: Cell::new(None),
            struggling: Cell::new(false),
        });
        let watcher = Watcher::new(Rc::clone(&acceptor));
        incoming.open(watcher).inspect_err(|_| watcher.close())?;
        acceptor.incoming.replace(Some(incoming));
        Ok(watcher)
    }

    /// Frees the port now, not in the close phase, so that the caller can listen on it again.
    /// Returns the clients that had connected and were waiting to be accepted.
    pub fn stop(watcher: Watcher) -> Vec<Box<dyn Transport>> {
        let Some(acceptor) = watcher.get::<Self>() else { return Vec::new() };
        let mut waiting = Vec::from_iter(acceptor.waiting.take());
        if let Some(mut incoming) = acceptor.incoming.take() {
            let accepted = (0..MAX_ACCEPTS_AT_THE_CLOSE).map(|_| incoming.accept());
            waiting.extend(
                accepted
                    .filter(|it| !it.as_ref().is_err_and(concerns_one_client))
                    .map_while(Result::ok),
            );
            incoming.close(watcher);
        }
        acceptor.retry.take().inspect(Timer::cancel);
        watcher.close();
        waiting
    }

    fn retry_later(&self, watcher: Watcher) {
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
            let next = || Some(self.incoming.borrow().as_ref()?.accept());
            match self.waiting.take().map(Ok).or_else(next) {
                None => return,
                Some(Ok(transport)) if self.destination.is_full() => {
                    self.waiting.set(Some(transport));
                    self.destination.make_room();
                    return self.retry_later(watcher);
                }
                Some(Ok(transport)) => self.destination.admit(transport),
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {
                    return self.struggling.set(false);
                }
                Some(Err(error)) if concerns_one_client(&error) => {}
                Some(Err(error)) => {
                    if !self.struggling.replace(true) {
                        report!(
                            "cannot accept connections; they wait until it is possible again: {error}"
                        );
                    }
                    return self.retry_later(watcher);
                }
            }
            if slice.is_spent() {
                break;
            }
        }
        watcher.run_again();
    }
}

/// Such a client has gone already, and the next may be fine.
fn concerns_one_client(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset | ErrorKind::Interrupted
    )
}
