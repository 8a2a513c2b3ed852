//! A working event loop on bare mio, with an echo server on top. It uses nothing from tidewheel.
//!
//!     cargo run --example tiny_loop [ADDRESS]
//!
//! Try `nc localhost 8000`. It has faults, on purpose: `docs/guide/03-tiny-loop.md` lists them.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, event::Source};

type Callback = Box<dyn FnOnce(&mut Loop)>;
/// Returns false when it has finished.
type Watcher = Box<dyn FnMut(&mut Loop) -> bool>;

struct Loop {
    poll: Poll,
    timers: Vec<(Instant, Callback)>,
    immediates: Vec<Callback>,
    watchers: HashMap<Token, Watcher>,
    tokens: usize,
}

impl Loop {
    fn run(&mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(1024);
        while self.is_alive() {
            let now = Instant::now();
            let due: Vec<_> = self.timers.extract_if(.., |timer| timer.0 <= now).collect();
            due.into_iter().for_each(|(_, callback)| callback(self));

            self.poll.poll(&mut events, self.sleep_time())?;
            for token in events.iter().map(|event| event.token()) {
                // Taken out while it runs, so that it can borrow the whole loop.
                if let Some(mut watcher) = self.watchers.remove(&token)
                    && watcher(self)
                {
                    self.watchers.insert(token, watcher);
                }
            }

            std::mem::take(&mut self.immediates).into_iter().for_each(|callback| callback(self));
        }
        Ok(())
    }

    fn is_alive(&self) -> bool {
        !(self.timers.is_empty() && self.immediates.is_empty() && self.watchers.is_empty())
    }

    /// `None` is until there is I/O, however long that takes.
    fn sleep_time(&self) -> Option<Duration> {
        if !self.immediates.is_empty() || !self.is_alive() {
            return Some(Duration::ZERO);
        }
        self.timers.iter().map(|timer| timer.0.saturating_duration_since(Instant::now())).min()
    }

    fn set_timeout(&mut self, delay: Duration, callback: impl FnOnce(&mut Self) + 'static) {
        self.timers.push((Instant::now() + delay, Box::new(callback)));
    }

    fn watch<S: Source + 'static>(&mut self, mut source: S, on_ready: fn(&mut Self, &S) -> bool) {
        self.tokens += 1;
        let token = Token(self.tokens);
        self.poll.registry().register(&mut source, token, Interest::READABLE).unwrap();
        self.watchers.insert(token, Box::new(move |event_loop| on_ready(event_loop, &source)));
    }
}

fn accept(event_loop: &mut Loop, listener: &TcpListener) -> bool {
    while let Ok((client, _)) = listener.accept() {
        event_loop.watch(client, echo);
    }
    true
}

fn echo(_: &mut Loop, mut client: &TcpStream) -> bool {
    let mut buffer = [0; 4096];
    // The kernel tells us only once, so we must read until there is no more.
    loop {
        match client.read(&mut buffer) {
            Ok(0) => return false,
            Ok(count) => _ = client.write(&buffer[..count]),
            Err(error) => return error.kind() == ErrorKind::WouldBlock,
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let listener = TcpListener::bind(address.parse()?)?;
    println!("listening on {}", listener.local_addr()?);

    let (poll, watchers) = (Poll::new()?, HashMap::new());
    let mut event_loop = Loop { poll, timers: vec![], immediates: vec![], watchers, tokens: 0 };
    event_loop.watch(listener, accept);
    event_loop.set_timeout(Duration::from_millis(500), |_| println!("a timer, half a second on"));
    event_loop.immediates.push(Box::new(|_| println!("an immediate, in the first turn")));
    Ok(event_loop.run()?)
}
