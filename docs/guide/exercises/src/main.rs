//! A web server on a loop that is made of your ten parts. There is nothing to fill in here.
//!
//!     cargo run [ADDRESS]
//!
//! It works from the start, with the tiny loop's faults, and each exercise removes one of them.
//! It answers one request on each connection. `README.md` says what to try.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use exercises::back_pressure::Output;
use exercises::closing::{Closing, Next};
use exercises::executor::{Executor, Resolver, promise};
use exercises::fairness::{Outcome, Readers};
use exercises::handles::{Key, Table};
use exercises::head::HeadReader;
use exercises::inbox::Inbox;
use exercises::scope::Scope;
use exercises::timers::{TimerId, Timers};
use exercises::wheel::{Timer, Wheel};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

const LISTENER: Token = Token(usize::MAX);
const INBOX: Token = Token(usize::MAX - 1);
/// The wheel counts in seconds, and closes every connection that gets this old.
const CONNECTION_SECONDS: u64 = 30;

/// The pieces of a reply, which are made only when there is room for them.
type Reply = Box<dyn Iterator<Item = Vec<u8>> + Send>;
/// A reply, with the connection that it is for.
type Addressed = (Key, Reply);

fn reply(status: &str, piece: &str, count: usize) -> Reply {
    let length = piece.len() * count;
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
    Box::new([head.into()].into_iter().chain(std::iter::repeat_n(piece.into(), count)))
}

struct Connection {
    socket: TcpStream,
    stage: Stage,
    output: Output,
}

enum Stage {
    Reading(HeadReader),
    /// The handler has yet to reply, and may have set a timer.
    Waiting(Option<TimerId>),
    Writing(Reply),
    Closing(Closing),
}

struct TimeLimit(u64, Key);

impl Timer for TimeLimit {
    fn deadline(&self) -> u64 {
        self.0
    }
}

struct Server {
    poll: Poll,
    listener: TcpListener,
    started: Instant,
    connections: Table<Connection>,
    keys: HashMap<Token, Key>,
    readers: Readers<Key>,
    timers: Timers<Resolver<()>>,
    time_limits: Wheel<TimeLimit>,
    executor: Executor,
    inbox: Arc<Inbox<Addressed>>,
    /// Replies from this thread, which are sent at the end of the turn.
    replies: (Sender<Addressed>, Receiver<Addressed>),
}

impl Server {
    fn turn(&mut self, events: &mut Events) -> io::Result<()> {
        match self.poll.poll(events, Some(self.sleep_time())) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        self.run_timers();
        for event in events.iter() {
            if event.token() == LISTENER {
                self.accept()?;
            } else if let Some(&key) = self.keys.get(&event.token()) {
                self.readers.mark_ready(key);
                self.send(key);
            }
        }
        let mut readers = std::mem::take(&mut self.readers);
        readers.serve(|key| self.read_once(key));
        self.readers = readers;
        self.executor.run_ready();

        let mut replies = self.inbox.take_all();
        replies.extend(self.replies.1.try_iter());
        for (key, reply) in replies {
            if let Some(connection) = self.connections.get_mut(key) {
                connection.stage = Stage::Writing(reply);
                self.send(key);
            }
        }
        Ok(())
    }

    fn sleep_time(&self) -> Duration {
        if self.readers.has_work() || self.executor.has_work() {
            return Duration::ZERO;
        }
        let next_step = self.started + Duration::from_secs(self.time_limits.now() + 1);
        let next = self.timers.next_deadline().map_or(next_step, |timer| timer.min(next_step));
        next.saturating_duration_since(Instant::now())
    }

    fn run_timers(&mut self) {
        let now = Instant::now();
        while let Some(resolver) = self.timers.pop_due(now) {
            resolver.resolve(());
        }
        while self.time_limits.now() < (now - self.started).as_secs() {
            self.time_limits.step().into_iter().for_each(|limit| self.close(limit.1));
        }
    }

    fn accept(&mut self) -> io::Result<()> {
        while let Ok((socket, _)) = self.listener.accept() {
            let (stage, output) = (Stage::Reading(HeadReader::default()), Output::default());
            let key = self.connections.insert(Connection { socket, stage, output });
            let socket = &mut self.connections.get_mut(key).expect("it was just added").socket;
            let interest = Interest::READABLE | Interest::WRITABLE;
            self.poll.registry().register(socket, Token(key.index), interest)?;
            self.keys.insert(Token(key.index), key);
            self.time_limits.insert(TimeLimit(self.time_limits.now() + CONNECTION_SECONDS, key));
        }
        Ok(())
    }

    fn read_once(&mut self, key: Key) -> Outcome {
        let Some(Connection { socket, stage, .. }) = self.connections.get_mut(key) else {
            return Outcome::Drained;
        };
        let mut buffer = [0; 4096];
        let next = match stage {
            Stage::Writing(_) => Next::Wait,
            Stage::Closing(closing) => closing.step(socket, Instant::now()),
            Stage::Reading(_) | Stage::Waiting(_) => match socket.read(&mut buffer) {
                Ok(count @ 1..) => {
                    self.receive(key, &buffer[..count]);
                    Next::ReadAgain
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => Next::Wait,
                Ok(0) | Err(_) => Next::Close,
            },
        };
        if next == Next::Close {
            self.close(key);
        }
        if next == Next::ReadAgain { Outcome::MaybeMore } else { Outcome::Drained }
    }

    fn receive(&mut self, key: Key, mut input: &[u8]) {
        let Some(Connection { stage, .. }) = self.connections.get_mut(key) else { return };
        let Stage::Reading(reader) = stage else { return };
        let Some(head) = reader.feed(&mut input).transpose() else { return };
        *stage = Stage::Waiting(None);
        let failure = match head {
            Ok(head) if Scope::default().run(|_| self.handle(key, &head.path)) => return,
            Ok(_) => reply("500 Internal Server Error", "The handler panicked.\n", 1),
            Err(bad) => reply("400 Bad Request", &format!("{bad:?}\n"), 1),
        };
        let _ = self.replies.0.send((key, failure));
    }

    fn handle(&mut self, key: Key, path: &str) {
        let replies = self.replies.0.clone();
        let answer = move |reply| _ = replies.send((key, reply));
        match path {
            "/panic" => panic!("this handler has a bug"),
            "/big" => answer(reply("200 OK", &"x".repeat(10_000), 5_000)),
            "/slow" => {
                let (slept, resolver) = promise();
                let timer = self.timers.set(Instant::now() + Duration::from_secs(2), resolver);
                self.connections.get_mut(key).expect("it is open").stage =
                    Stage::Waiting(Some(timer));
                self.executor.spawn(async move {
                    slept.await;
                    answer(reply("200 OK", "Sorry to keep you.\n", 1));
                });
            }
            "/thread" => {
                let inbox = Arc::clone(&self.inbox);
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_millis(10));
                    inbox.post((key, reply("200 OK", "Hello from a thread!\n", 1)))
                });
            }
            _ => answer(reply("200 OK", "Hello from your own loop!\n", 1)),
        }
    }

    fn send(&mut self, key: Key) {
        if self.try_send(key).is_err() {
            self.close(key);
        }
    }

    fn try_send(&mut self, key: Key) -> io::Result<()> {
        let Some(Connection { socket, stage, output }) = self.connections.get_mut(key) else {
            return Ok(());
        };
        while let Stage::Writing(reply) = stage {
            output.flush(socket)?;
            if output.queued_bytes() > 0 {
                break; // A writable event will bring us back.
            }
            let is_all_queued = reply.all(|piece| output.write(&piece));
            if is_all_queued && output.queued_bytes() == 0 {
                *stage = Stage::Closing(Closing::begin(socket, Instant::now())?);
                self.readers.mark_ready(key);
            }
        }
        Ok(())
    }

    fn close(&mut self, key: Key) {
        let Some(connection) = self.connections.remove(key) else { return };
        self.keys.remove(&Token(key.index));
        // This executor cannot drop a task, so the one that waited is let run to its end.
        if let Stage::Waiting(Some(timer)) = connection.stage
            && let Some(resolver) = self.timers.cancel(timer)
        {
            resolver.resolve(());
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let (poll, mut listener) = (Poll::new()?, TcpListener::bind(address.parse()?)?);
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    println!("listening on {}", listener.local_addr()?);

    let mut server = Server {
        inbox: Arc::new(Inbox::new(Waker::new(poll.registry(), INBOX)?)),
        poll,
        listener,
        started: Instant::now(),
        connections: Table::default(),
        keys: HashMap::new(),
        readers: Readers::default(),
        timers: Timers::default(),
        time_limits: Wheel::starting_at(0),
        executor: Executor::default(),
        replies: channel(),
    };
    let mut events = Events::with_capacity(1024);
    loop {
        server.turn(&mut events)?;
    }
}
