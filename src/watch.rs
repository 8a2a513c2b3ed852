//! What the kernel says about a source, and the simplest use of a watcher: one source, one closure.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use mio::event::{Event, Source};

use crate::{Watch, Watcher};

/// What the kernel said about a source. These are hints: only the call itself tells the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Readiness {
    /// A read is worth trying: it may give bytes, the end of the stream or an error.
    pub readable: bool,
    /// A write is worth trying.
    pub writable: bool,
    /// The peer has finished sending. Bytes may still be waiting.
    pub read_closed: bool,
    /// An error is waiting on the source.
    pub error: bool,
    /// Urgent data has arrived.
    pub priority: bool,
}

impl From<&Event> for Readiness {
    fn from(event: &Event) -> Self {
        let (read_closed, error) = (event.is_read_closed(), event.is_error());
        Self {
            // A pipe whose writer has gone is reported as closed, but not as readable.
            readable: event.is_readable() || read_closed || error,
            writable: event.is_writable() || event.is_write_closed() || error,
            read_closed,
            error,
            priority: event.is_priority(),
        }
    }
}

/// Calls `callback` whenever `source` may be ready, until the watcher is closed.
///
/// Events are edge-triggered: work until `WouldBlock`, or call [`Watcher::run_again`] to be called
/// in the next turn with the same readiness.
///
/// ```
/// use mio::{Interest, net::UdpSocket};
///
/// tidewheel::run(|| {
///     let socket = UdpSocket::bind("127.0.0.1:0".parse().unwrap())?;
///     std::net::UdpSocket::bind("127.0.0.1:0")?.send_to(b"ping", socket.local_addr()?)?;
///     tidewheel::watch(socket, Interest::READABLE, |socket, _readiness, watcher| {
///         let mut datagram = [0; 16];
///         while let Ok(length) = socket.recv(&mut datagram) {
///             println!("received {:?}", &datagram[..length]);
///             watcher.close();
///         }
///     })?;
///     Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
#[track_caller]
pub fn watch<S: Source + 'static>(
    source: S,
    interest: mio::Interest,
    callback: impl FnMut(&mut S, Readiness, Watcher) + 'static,
) -> io::Result<Watcher> {
    let watched = Rc::new(RefCell::new(Watched {
        source,
        callback,
        last: Readiness::default(),
        registered: false,
    }));
    let watcher = Watcher::new(Rc::clone(&watched));
    let registered = watcher.register(&mut watched.borrow_mut().source, interest);
    watched.borrow_mut().registered = registered.is_ok();
    registered.inspect_err(|_| watcher.close()).map(|()| watcher)
}

struct Watched<S, F> {
    source: S,
    callback: F,
    last: Readiness,
    registered: bool,
}

impl<S, F> Watch for RefCell<Watched<S, F>>
where
    S: Source + 'static,
    F: FnMut(&mut S, Readiness, Watcher) + 'static,
{
    fn on_ready(&self, watcher: Watcher, readiness: Readiness) {
        self.borrow_mut().last = readiness;
        self.on_run_again(watcher);
    }

    fn on_run_again(&self, watcher: Watcher) {
        let Watched { source, callback, last, .. } = &mut *self.borrow_mut();
        callback(source, *last, watcher);
    }

    fn on_close(&self, watcher: Watcher) {
        // If it was refused, its descriptor may be another watcher's.
        if let Watched { source, registered: true, .. } = &mut *self.borrow_mut() {
            let _ = watcher.deregister(source); // It is dropped next, whatever happens.
        }
    }
}
