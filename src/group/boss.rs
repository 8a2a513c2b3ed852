//! The boss: accepts connections, and deals them out.
//!
//! A socket belongs to the first poll that it is registered with, so the boss hands each one over
//! untouched.

use std::any::Any;
use std::cell::Cell;
use std::io;

use super::worker::{self, Worker};
use crate::error::report;
use crate::net::acceptor::{Acceptor, Admit};
use crate::net::tcp::{self, Tcp};
use crate::stream::Transport;
use crate::{Remote, Watcher};

struct Dealer {
    workers: Vec<Remote>,
    dealt: Cell<usize>,
}

#[track_caller]
pub(super) fn start(listener: std::net::TcpListener, workers: &[Worker]) -> io::Result<Watcher> {
    let dealer =
        Dealer { workers: workers.iter().map(Worker::remote).collect(), dealt: Cell::new(0) };
    Acceptor::start(tcp::incoming(listener)?, Box::new(dealer))
}

impl Admit for Dealer {
    fn admit(&self, transport: Box<dyn Transport>) {
        let connection =
            (transport as Box<dyn Any>).downcast::<Tcp>().expect("the boss listens on TCP");
        // A worker's loop ends early only if the program stops it. The others then take its share.
        for _ in &self.workers {
            let next = &self.workers
                [self.dealt.replace(self.dealt.get().wrapping_add(1)) % self.workers.len()];
            if !next.is_closed() {
                let _ = next.execute(move || worker::serve(connection)); // If it has just ended, the client is reset.
                return;
            }
        }
        report!("a connection was dropped, because every worker has stopped");
    }
}
