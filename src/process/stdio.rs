//! The standard streams as one-way sockets.
//!
//! They are shared with other programs, so making them non-blocking would break the shell, and
//! they may be files, which cannot be polled. So each is served by a thread of its own.

use std::cell::Cell;
use std::sync::LazyLock;

use crate::BlockingPool;
use crate::extend::loop_local;
use crate::stream::blocking::{Blocking, Device};
use crate::stream::{Limits, Socket};

#[derive(Default)]
struct OpenStdin(Cell<Option<Socket>>);

/// Standard input, whether it is a terminal, a pipe or a file. Each call gives the same socket.
///
/// It keeps the loop alive until its end, or until it is destroyed or unref'd. A read that is
/// under way never delays the exit.
#[track_caller]
pub fn stdin() -> Socket {
    static THREAD: LazyLock<BlockingPool> =
        LazyLock::new(|| BlockingPool::new("tidewheel-stdin", 1).without_holding_the_clock());
    let open = loop_local::<OpenStdin>();
    if let Some(socket) = open.0.get().filter(|socket| !socket.is_closed()) {
        return socket;
    }
    let mut transport =
        Blocking::new(Device::Reader(Box::new(std::io::stdin())), "standard input".into(), &THREAD);
    transport.trips_hold_loop = false;
    let socket = Socket::new(transport);
    open.0.set(Some(socket));
    socket
}

/// A new stream to standard output, for piping. Ending it leaves standard output itself open.
///
/// Unlike `println!`, it never blocks the loop. It keeps the loop alive only while it has bytes to write.
#[track_caller]
pub fn stdout() -> Socket {
    static THREAD: LazyLock<BlockingPool> =
        LazyLock::new(|| BlockingPool::new("tidewheel-stdout", 1));
    writer(Box::new(std::io::stdout()), "standard output", &THREAD)
}

/// [`stdout`] for standard error.
#[track_caller]
pub fn stderr() -> Socket {
    static THREAD: LazyLock<BlockingPool> =
        LazyLock::new(|| BlockingPool::new("tidewheel-stderr", 1));
    writer(Box::new(std::io::stderr()), "standard error", &THREAD)
}

#[track_caller]
fn writer(writer: Box<dyn std::io::Write + Send>, name: &str, thread: &BlockingPool) -> Socket {
    let socket = Socket::new(Blocking::new(Device::Writer(writer), name.into(), thread)).unref();
    socket.set_limits(Limits::patient());
    socket
}
