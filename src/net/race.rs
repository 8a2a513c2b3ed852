//! Connecting to the first of several addresses that answers: Happy Eyeballs (RFC 8305).
//!
//! Attempts start one by one, IPv6 and IPv4 in turn. The next starts when one fails, or when a
//! short delay passes, and then the earlier ones go on, since slow is not dead.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use super::connect::Dialling;
use super::network::{self, Attempt};
use crate::error::{copy_error, explain};
use crate::extend::set_time_limit;
use crate::extend::unreferenced_promise;
use crate::stream::Transport;
use crate::{Readiness, Resolver, Timer, Watch, Watcher};

/// The head start of each attempt, as RFC 8305 recommends.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

struct Race {
    host: Option<String>,
    untried: VecDeque<SocketAddr>,
    attempts: Vec<(SocketAddr, Box<dyn Attempt>)>,
    failures: Vec<(SocketAddr, io::Error)>,
    next_attempt: Option<Timer>,
    resolver: Option<Resolver<io::Result<Box<dyn Transport>>>>,
}

pub(crate) fn start(host: Option<String>, addresses: Vec<SocketAddr>) -> Dialling {
    let (promise, resolver) = unreferenced_promise();
    let untried = alternate_families(addresses);
    let race = Rc::new(RefCell::new(Race {
        host,
        untried,
        attempts: Vec::new(),
        failures: Vec::new(),
        next_attempt: None,
        resolver: Some(resolver),
    }));
    let watcher = Watcher::new(Rc::clone(&race)).unlist();
    race.borrow_mut().start_next(watcher);
    promise.cancel_on_drop(move || watcher.close())
}

fn alternate_families(addresses: Vec<SocketAddr>) -> VecDeque<SocketAddr> {
    let first_is_ipv6 = addresses.first().is_some_and(SocketAddr::is_ipv6);
    let (mut preferred, mut other): (VecDeque<_>, VecDeque<_>) =
        addresses.into_iter().partition(|address| address.is_ipv6() == first_is_ipv6);
    let mut order = VecDeque::new();
    while !preferred.is_empty() || !other.is_empty() {
        order.extend(preferred.pop_front().into_iter().chain(other.pop_front()));
    }
    order
}

impl Race {
    fn start_next(&mut self, watcher: Watcher) {
        self.next_attempt.take().inspect(Timer::cancel);
        while let Some(peer) = self.untried.pop_front() {
            match network::current().connect(peer, watcher) {
                Ok(attempt) => {
                    self.attempts.push((peer, attempt));
                    break;
                }
                Err(error) => self.failures.push((peer, error)),
            }
        }
        if !self.untried.is_empty() {
            self.next_attempt = Some(set_time_limit(ATTEMPT_DELAY, move || watcher.run_again()));
        } else if self.attempts.is_empty() {
            self.finish(watcher, Err(self.all_failures()));
        }
    }

    /// All the attempts share one token, so an event may concern any of them.
    fn check_attempts(&mut self, watcher: Watcher) {
        while let Some((position, outcome)) = (self.attempts.iter_mut().enumerate())
            .find_map(|(position, (_, attempt))| Some((position, attempt.outcome()?)))
        {
            let (peer, mut attempt) = self.attempts.remove(position);
            attempt.close(watcher);
            match outcome {
                Ok(()) => return self.finish(watcher, Ok(attempt)),
                Err(error) => self.failures.push((peer, error)),
            }
            self.start_next(watcher);
        }
    }

    fn finish(&mut self, watcher: Watcher, outcome: io::Result<Box<dyn Transport>>) {
        watcher.close();
        if let Some(resolver) = self.resolver.take() {
            resolver.resolve(outcome);
        }
    }

    fn all_failures(&self) -> io::Error {
        let Some(((peer, first), others)) = self.failures.split_first() else {
            return io::Error::new(
                io::ErrorKind::InvalidInput,
                "cannot connect: there is no address",
            );
        };
        let host = self.host.as_ref().map(|host| format!("{host} at ")).unwrap_or_default();
        if others.is_empty() {
            return explain(format_args!("cannot connect to {host}{peer}"), copy_error(first));
        }
        let each: Vec<_> =
            self.failures.iter().map(|(peer, error)| format!("{peer}: {error}")).collect();
        io::Error::new(first.kind(), format!("cannot connect to {host}{}", each.join("; ")))
    }
}

impl Watch for RefCell<Race> {
    fn kind(&self) -> &'static str {
        "connection attempt"
    }

    fn on_ready(&self, watcher: Watcher, _: Readiness) {
        self.borrow_mut().check_attempts(watcher);
    }

    fn on_run_again(&self, watcher: Watcher) {
        self.borrow_mut().start_next(watcher);
    }

    fn on_close(&self, watcher: Watcher) {
        let mut race = self.borrow_mut();
        race.next_attempt.inspect(Timer::cancel);
        race.attempts.iter_mut().for_each(|(_, loser)| loser.close(watcher));
    }
}
