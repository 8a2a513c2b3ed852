//! The standard streams as one-way sockets.
//!
//! They are shared with other programs, so making them non-blocking would break the shell, and
//! they may be files, which cannot be polled. So each is served by a thread of its own.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::sync::LazyLock;

use crate::BlockingPool;
use crate::extend::loop_local;
use crate::stream::blocking::{Blocking, Device};
use crate::stream::{Limits, Settings, Socket};

/// A loop's standard streams, once they have been asked for.
#[derive(Default)]
struct Open {
    input: Cell<Option<Socket>>,
    output: Cell<Option<Socket>>,
    errors: Cell<Option<Socket>>,
}

/// Standard input, whether it is a terminal, a pipe or a file. Each call gives the same socket.
///
/// It keeps the loop alive until its end, or until it is destroyed or unref'd. After `destroy` it takes
/// no more input, so a child can have the rest.
#[track_caller]
pub fn stdin() -> Socket {
    static THREAD: LazyLock<BlockingPool> =
        LazyLock::new(|| BlockingPool::new("tidewheel-stdin", 1).without_holding_the_clock());

    let open = loop_local::<Open>();
    if let Some(socket) = open.input.get().filter(|socket| !socket.is_closed()) {
        return socket;
    }
    let socket = Socket::connecting();
    socket.set_limits(Limits::patient());
    match interruptible_stdin() {
        Ok((reader, interrupter)) => {
            let mut transport =
                Blocking::new(Device::Reader(reader), "standard input".into(), &THREAD);
            transport.trips_hold_loop = false;
            transport.dropped_at_the_close = Some(Box::new(interrupter));
            socket.attach(Box::new(transport));
        }
        Err(error) => crate::stream::Endpoint::abort(&socket, error),
    }
    open.input.set(Some(socket));
    socket
}

/// A reader that waits for input without taking any, and gives up when the second value is dropped.
/// A plain read cannot be called off, and would swallow the next line.
#[cfg(unix)]
fn interruptible_stdin() -> io::Result<(Box<dyn Read + Send>, io::PipeWriter)> {
    use rustix::event::{PollFd, PollFlags, poll};

    struct Interruptible(io::PipeReader);

    impl Read for Interruptible {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let stdin = io::stdin();
            let mut watched =
                [PollFd::new(&self.0, PollFlags::IN), PollFd::new(&stdin, PollFlags::IN)];
            poll(&mut watched, None)?;
            if watched[0].revents().is_empty() {
                Ok(rustix::io::read(&stdin, buffer)?)
            } else {
                Ok(0)
            }
        }
    }

    let (interrupted, interrupter) = io::pipe()?;
    Ok((Box::new(Interruptible(interrupted)), interrupter))
}

#[cfg(not(unix))]
fn interruptible_stdin() -> io::Result<(Box<dyn Read + Send>, ())> {
    Ok((Box::new(io::stdin()), ()))
}

/// Standard output. Each call gives the same socket, so all writes keep their order. As many parts of
/// a program share it, `end` and `destroy` do nothing: wait for `on_flushed`, or for a pipe's promise.
///
/// Unlike `println!`, it never blocks the loop. It keeps the loop alive only while it has bytes to write.
#[track_caller]
pub fn stdout() -> Socket {
    static THREAD: LazyLock<BlockingPool> =
        LazyLock::new(|| BlockingPool::new("tidewheel-stdout", 1));
    writer(&loop_local::<Open>().output, io::stdout(), "standard output", &THREAD)
}

/// [`stdout`] for standard error.
#[track_caller]
pub fn stderr() -> Socket {
    static THREAD: LazyLock<BlockingPool> =
        LazyLock::new(|| BlockingPool::new("tidewheel-stderr", 1));
    writer(&loop_local::<Open>().errors, io::stderr(), "standard error", &THREAD)
}

#[track_caller]
fn writer(
    open: &Cell<Option<Socket>>,
    stream: impl Write + Send + 'static,
    name: &str,
    thread: &BlockingPool,
) -> Socket {
    if open.get().is_none() {
        let transport = Blocking::new(Device::Writer(Box::new(stream)), name.into(), thread);
        let settings =
            Settings { limits: Limits::patient(), is_permanent: true, ..Settings::default() };
        open.set(Some(Socket::with_settings(Box::new(transport), Rc::new(settings)).unref()));
    }
    open.get().expect("it has just been set")
}
