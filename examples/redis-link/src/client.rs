//! Commands and their replies, pipelined on one link.
//!
//! Redis answers in order, so a queue pairs them. No command has a timer of its own: a heartbeat
//! keeps a healthy link talking, and a link that falls silent fails all that wait on it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tidewheel::{Promise, Resolver, Timer, promise, set_interval};

use crate::{Command, Event, Frame, Link, Server, command};

/// Bounds the memory that a slow Redis can cost. It is more than a service has connections.
const MAX_WAITING: usize = 32 * 1024;

/// A heartbeat's place in the queue is a `None`.
type Waiting = RefCell<VecDeque<Option<Resolver<io::Result<Frame>>>>>;

/// Dropping it hangs up. Only a command that awaits its reply keeps the loop alive.
pub struct Client {
    link: Rc<Link>,
    waiting: Rc<Waiting>,
    heartbeat: Timer,
}

impl Client {
    /// `on_change` gets each new connection's answer to `greeting`, and the cause of each outage.
    pub fn open(
        server: Server,
        greeting: &[&str],
        silence_limit: Duration,
        on_change: impl Fn(Result<Frame, String>) + 'static,
    ) -> Self {
        let waiting = Rc::<Waiting>::default();
        let queue = Rc::clone(&waiting);
        let link = Link::open(server, greeting, silence_limit, move |event| match event {
            Event::Ready(answer) => on_change(Ok(answer)),
            Event::Frame(reply) => {
                let Some(Some(resolver)) = queue.borrow_mut().pop_front() else { return };
                resolver.resolve(match reply {
                    Frame::Error(refusal) => Err(io::Error::other(refusal)),
                    reply => Ok(reply),
                });
            }
            Event::Lost(why) => {
                for resolver in queue.take().into_iter().flatten() {
                    resolver.resolve(Err(io::Error::other(why.clone())));
                }
                on_change(Err(why));
            }
        });
        let (beating, queue) = (Rc::clone(&link), Rc::clone(&waiting));
        let heartbeat = set_interval(silence_limit / 4, move |_| {
            if queue.borrow().is_empty() && beating.send(command(&["PING"])) {
                queue.borrow_mut().push_back(None);
            }
        });
        Self { link, waiting, heartbeat: heartbeat.unref() }
    }

    /// Fails at once while Redis is away. A command that fails later may still have run.
    pub fn ask(&self, command: Command) -> Promise<io::Result<Frame>> {
        if self.waiting.borrow().len() >= MAX_WAITING || !self.link.send(command) {
            return Promise::resolved(Err(io::Error::other("Redis is away or far behind")));
        }
        let (reply, resolver) = promise();
        self.waiting.borrow_mut().push_back(Some(resolver));
        reply
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.heartbeat.cancel();
        self.link.close();
        self.waiting.take();
    }
}
