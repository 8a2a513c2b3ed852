//! A `Watch` of our own: it collects datagrams, and saves them a batch at a time.
//!
//!     cargo run --example own_watch

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use tidewheel::extend::turns;
use tidewheel::mio::{Interest, net::UdpSocket};
use tidewheel::{Readiness, Watch, Watcher};

/// A real one would take hundreds. Two makes the turns easy to see.
const READS_PER_CALL: usize = 2;

struct Collector {
    socket: RefCell<UdpSocket>,
    batch: RefCell<Vec<String>>,
}

impl Collector {
    fn start(socket: UdpSocket) -> io::Result<Watcher> {
        let collector = Rc::new(Self { socket: socket.into(), batch: RefCell::default() });
        let watcher = Watcher::new(Rc::clone(&collector));
        let registered = watcher.register(&mut *collector.socket.borrow_mut(), Interest::READABLE);
        registered.inspect_err(|_| watcher.close()).map(|()| watcher)
    }

    fn read_some(&self, watcher: Watcher) {
        let mut buffer = [0; 1500];
        for _ in 0..READS_PER_CALL {
            match self.socket.borrow().recv(&mut buffer).map(|length| &buffer[..length]) {
                Ok(b"stop") => return watcher.close(),
                Ok(word) => {
                    self.batch.borrow_mut().push(String::from_utf8_lossy(word).into());
                    watcher.run_at_end_of_phase();
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => eprintln!("cannot receive: {error}"),
            }
        }
        watcher.run_again();
    }

    fn save(&self) {
        println!("    saved {:?}", self.batch.take());
    }
}

impl Watch for Collector {
    fn on_ready(&self, watcher: Watcher, _: Readiness) {
        println!("turn {}: on_ready", turns());
        self.read_some(watcher);
    }

    fn on_run_again(&self, watcher: Watcher) {
        println!("turn {}: on_run_again", turns());
        self.read_some(watcher);
    }

    fn on_end_of_phase(&self, _: Watcher) {
        println!("turn {}: on_end_of_phase", turns());
        self.save();
    }

    fn on_close(&self, watcher: Watcher) {
        println!("turn {}: on_close", turns());
        let _ = watcher.deregister(&mut *self.socket.borrow_mut()); // It is dropped next anyway.
        self.save();
    }

    fn kind(&self) -> &'static str {
        "collector"
    }
}

fn main() -> io::Result<()> {
    tidewheel::run(|| {
        let socket = UdpSocket::bind(([127, 0, 0, 1], 0).into())?;
        let sender = std::net::UdpSocket::bind("127.0.0.1:0")?;
        for word in ["a", "b", "c", "d", "e", "stop"] {
            sender.send_to(word.as_bytes(), socket.local_addr()?)?;
        }
        Collector::start(socket).map(drop)
    })
}
