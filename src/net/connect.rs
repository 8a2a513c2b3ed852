//! Making an outgoing connection.
//!
//! The caller gets its socket at once and may write to it. An *attempt* watches the connection
//! being made, and hands the socket its transport when it has been.

use std::io;
use std::net::SocketAddr;

use mio::Interest;
use mio::net::TcpStream;

use super::tcp::Tcp;
use super::{Socket, ToAddress};
use crate::stream::Endpoint;

/// Connects to `address`. Writes are queued until the connect event; a failure is a close event
/// whose error names the address.
#[track_caller]
pub fn connect(address: impl ToAddress) -> Socket {
    let socket = Socket::connecting();
    if let Err(error) = address
        .to_address()
        .and_then(|address| address.to_local())
        .and_then(|peer| attempt(socket, peer))
    {
        socket.abort(error);
    }
    socket
}

fn attempt(socket: Socket, peer: SocketAddr) -> io::Result<()> {
    let explain = move |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot connect to {peer}: {error}"))
    };
    let stream = TcpStream::connect(peer).map_err(explain)?;
    stream.set_nodelay(true).map_err(explain)?;
    let attempt = std::rc::Rc::new(Attempt {
        stream: std::cell::RefCell::new(None),
        finish: Box::new(move |result| match result {
            Ok(stream) => socket.attach(Box::new(Tcp { stream, peer })),
            Err(error) => socket.abort(explain(error)),
        }),
    });
    let watcher = crate::Watcher::new(attempt.clone()).unref();
    socket.on_close(move |_| watcher.close());
    watcher.register(attempt.stream.borrow_mut().insert(stream), Interest::WRITABLE)
}

struct Attempt {
    stream: std::cell::RefCell<Option<TcpStream>>,
    finish: Box<dyn Fn(io::Result<TcpStream>)>,
}

impl Attempt {
    fn take_stream(&self, watcher: crate::Watcher) -> Option<TcpStream> {
        let mut stream = self.stream.take()?;
        let _ = watcher.deregister(&mut stream); // Fails only if registering did.
        Some(stream)
    }
}

impl crate::Watch for Attempt {
    fn on_ready(&self, watcher: crate::Watcher, _: crate::Readiness) {
        let Some(outcome) = self.stream.borrow().as_ref().and_then(outcome) else { return };
        watcher.close();
        if let Some(stream) = self.take_stream(watcher) {
            (self.finish)(outcome.map(|()| stream));
        }
    }

    fn on_close(&self, watcher: crate::Watcher) {
        self.take_stream(watcher);
    }
}

/// `None` while the connection is still being made.
fn outcome(stream: &TcpStream) -> Option<io::Result<()>> {
    // The error first: it is told only once, and without it a failed socket looks unfinished.
    if let Some(error) = stream.take_error().unwrap_or_else(Some) {
        return Some(Err(error));
    }
    match stream.peer_addr() {
        Err(error) if error.kind() == io::ErrorKind::NotConnected => None,
        result => Some(result.map(drop)),
    }
}
