//! The boss: accepts connections, and deals them out to the workers that have room.
//!
//! A socket belongs to the first poll that it is registered with, so the boss hands each one over
//! untouched.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::worker::{self, Room, Worker};
use crate::error::report;
use crate::extend::loop_local;
use crate::net::acceptor::{Acceptor, Admit};
use crate::net::tcp::{self, Tcp};
use crate::stream::Transport;
use crate::{Remote, Watcher};

pub(super) struct Boss {
    pub acceptor: Watcher,
    dealer: Rc<Dealer>,
}

struct Dealer {
    workers: Vec<(Remote, Arc<Room>)>,
    dealt: Cell<usize>,
}

/// On a boss's loop: its acceptors, whose handles cannot travel to the workers and back.
#[derive(Default)]
struct Acceptors(RefCell<Vec<Watcher>>);

/// Runs on the boss's loop when a worker that was full has room again.
pub(super) fn accept_again() {
    loop_local::<Acceptors>().0.borrow().iter().for_each(Watcher::run_again);
}

impl Boss {
    #[track_caller]
    pub fn start(listener: std::net::TcpListener, workers: &[Worker]) -> io::Result<Self> {
        let workers = workers.iter().map(|worker| (worker.remote(), Arc::clone(&worker.room)));
        let dealer = Rc::new(Dealer { workers: workers.collect(), dealt: Cell::new(0) });
        let acceptor = Acceptor::start(tcp::incoming(listener)?, Box::new(Rc::clone(&dealer)))?;
        loop_local::<Acceptors>().0.borrow_mut().push(acceptor);
        Ok(Self { acceptor, dealer })
    }

    /// The clients that were waiting reach their workers before any later job does.
    pub fn stop(self) {
        loop_local::<Acceptors>().0.borrow_mut().retain(|other| *other != self.acceptor);
        Acceptor::stop(self.acceptor).into_iter().for_each(|waiting| self.dealer.admit(waiting));
    }
}

impl Dealer {
    /// The workers in turn, starting with the next. A worker's loop ends early only if the program
    /// stops it, and then the others take its share.
    fn in_turn(&self) -> impl Iterator<Item = (usize, &(Remote, Arc<Room>))> + Clone {
        let all = self.workers.iter().enumerate().cycle();
        all.skip(self.dealt.get()).take(self.workers.len()).filter(|(_, it)| !it.0.is_closed())
    }
}

impl Admit for Rc<Dealer> {
    fn admit(&self, transport: Box<dyn Transport>) {
        let connection =
            (transport as Box<dyn Any>).downcast::<Tcp>().expect("the boss listens on TCP");
        let with_room = self.in_turn().find(|(_, (_, room))| room.has_some());
        let Some((position, (worker, room))) = with_room.or_else(|| self.in_turn().next()) else {
            return report!("a connection was dropped, because every worker has stopped");
        };
        self.dealt.set(position + 1);
        let place = room.reserve();
        // If the worker has just ended, the client is reset.
        let _ = worker.execute(move || (worker::serve(connection), drop(place)).0);
    }

    fn is_full(&self) -> bool {
        self.in_turn().next().is_some() && !self.in_turn().any(|(_, (_, room))| room.has_some())
    }

    fn make_room(&self) {
        if let Some((position, (worker, _))) = self.in_turn().next() {
            self.dealt.set(position + 1);
            let _ = worker.execute(worker::make_room);
        }
    }
}
