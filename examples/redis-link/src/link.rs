//! A connection to Redis that mends itself.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tidewheel::pipeline::{self, Channel, Handler};
use tidewheel::{Timer, set_timeout};

use crate::resp::Resp;
use crate::{Command, Frame, Server, command};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);

/// What a [`Link`] tells its owner.
pub enum Event {
    /// A new connection has answered the greeting with this, and takes commands.
    Ready(Frame),
    Frame(Frame),
    /// Why Redis is away. It comes once for each outage, not for each try.
    Lost(String),
}

/// A connection that is made again whenever it breaks. It does not keep the loop alive.
pub struct Link {
    server: Server,
    /// Sent first on each new connection. Its answer shows that the connection works.
    greeting: Command,
    /// A connection that says nothing for this long is taken for dead.
    silence_limit: Duration,
    on_event: Box<dyn Fn(Event)>,
    state: Cell<State>,
    retry_delay: Cell<Duration>,
}

#[derive(Clone, Copy)]
enum State {
    Connecting(Channel<Command>),
    Ready(Channel<Command>),
    Resting(Timer),
    Closed,
}

impl Link {
    pub fn open(
        server: Server,
        greeting: &[&str],
        silence_limit: Duration,
        on_event: impl Fn(Event) + 'static,
    ) -> Rc<Self> {
        let link = Rc::new(Self {
            server,
            greeting: command(greeting),
            silence_limit,
            on_event: Box::new(on_event),
            state: Cell::new(State::Closed),
            retry_delay: Cell::new(FIRST_RETRY),
        });
        link.connect();
        link
    }

    /// While Redis is away, it drops the command and returns false.
    pub fn send(&self, command: Command) -> bool {
        let State::Ready(channel) = self.state.get() else { return false };
        channel.write(command);
        true
    }

    /// Hangs up for good. No event follows.
    pub fn close(&self) {
        match self.state.replace(State::Closed) {
            State::Connecting(channel) | State::Ready(channel) => channel.socket().destroy(),
            State::Resting(timer) => timer.cancel(),
            State::Closed => {}
        }
    }

    fn connect(self: &Rc<Self>) {
        let socket = self.server.connect().unref();
        let awaits_login = self.server.login.is_some();
        let channel = pipeline::from_bytes(Resp::default())
            .idle(self.silence_limit)
            .handle(Connection { link: Rc::clone(self), awaits_login, trouble: None })
            .to_bytes(Resp::default())
            .attach(socket);
        self.state.set(State::Connecting(channel));
    }
}

struct Connection {
    link: Rc<Link>,
    awaits_login: bool,
    trouble: Option<String>,
}

impl Connection {
    fn give_up(&mut self, channel: Channel<Command>, trouble: impl ToString) {
        self.trouble.get_or_insert(trouble.to_string());
        channel.socket().destroy();
    }
}

impl Handler<Frame> for Connection {
    type Out = Command;

    fn active(&mut self, channel: Channel<Command>) {
        for command in self.link.server.login.iter().chain([&self.link.greeting]) {
            channel.write(command.clone());
        }
    }

    fn message(&mut self, channel: Channel<Command>, frame: Frame) {
        match (self.link.state.get(), frame) {
            (State::Ready(_), frame) => (self.link.on_event)(Event::Frame(frame)),
            (State::Connecting(_), Frame::Error(refusal)) => self.give_up(channel, refusal),
            (State::Connecting(_), _) if self.awaits_login => self.awaits_login = false,
            (State::Connecting(_), answer) if self.trouble.is_none() => {
                self.link.state.set(State::Ready(channel));
                self.link.retry_delay.set(FIRST_RETRY);
                (self.link.on_event)(Event::Ready(answer));
            }
            _ => {}
        }
    }

    fn idle(&mut self, channel: Channel<Command>) {
        self.give_up(channel, "it has stopped answering");
    }

    fn error(&mut self, channel: Channel<Command>, error: &io::Error) {
        self.give_up(channel, error);
    }

    fn inactive(&mut self, _: Channel<Command>) {
        let (link, later) = (&self.link, Rc::clone(&self.link));
        if matches!(link.state.get(), State::Closed) {
            return;
        }
        let delay = link.retry_delay.replace((link.retry_delay.get() * 2).min(SLOWEST_RETRY));
        link.state.set(State::Resting(set_timeout(delay, move || later.connect()).unref()));
        if delay == FIRST_RETRY {
            (link.on_event)(Event::Lost(
                self.trouble.take().unwrap_or_else(|| "it hung up".into()),
            ));
        }
    }
}
