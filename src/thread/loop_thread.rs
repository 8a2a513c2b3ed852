//! A loop on a thread of its own.

use std::io;
use std::sync::mpsc;
use std::thread::JoinHandle;

use crate::error::{panic_message, refuse_if_simulated};
use crate::event_loop::state::State;
use crate::lock::lock;
use crate::{EventLoop, Remote};

/// A loop on its own thread, which waits for jobs from its [`remote`](Self::remote).
///
/// Dropping it is [`join`](Self::join) without the waiting.
///
/// ```
/// let machine = tidewheel::LoopThread::spawn()?;
/// machine.remote().execute(|| println!("on the loop's thread"))?;
/// machine.join()?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct LoopThread {
    remote: Remote,
    thread: JoinHandle<io::Result<()>>,
}

impl LoopThread {
    /// Starts the thread, and returns when its loop is ready.
    pub fn spawn() -> io::Result<Self> {
        Self::spawn_named("tidewheel-loop".into())
    }

    /// [`spawn`](Self::spawn) with a name for the thread, which panics and traces show.
    pub fn spawn_named(name: String) -> io::Result<Self> {
        refuse_if_simulated("a loop on another thread")?;
        let (report, started) = mpsc::channel();
        let thread = std::thread::Builder::new().name(name).spawn(move || {
            let event_loop = EventLoop::new()?;
            report.send(event_loop.remote()).map_err(io::Error::other)?;
            event_loop.run_to_the_end()
        })?;
        match started.recv() {
            Ok(remote) => Ok(Self { remote, thread }),
            Err(unstarted) => wait_for(thread).and(Err(io::Error::other(unstarted))),
        }
    }

    /// A way into the loop. While it exists the loop stays alive, so drop or unref it before
    /// [`join`](Self::join), or call [`stop`](Self::stop).
    #[track_caller]
    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// Refuses further jobs, and stops the loop once those already sent have run. Its timers and
    /// sockets are dropped.
    pub fn stop(&self) {
        // An error means that it has stopped already.
        let _ = self.remote.execute(stop_after_the_last_job);
        lock(&self.remote.inbox.shared).closed = true;
    }

    /// Waits until the loop has nothing left to do, or has stopped. Returns what `run` would.
    pub fn join(self) -> io::Result<()> {
        drop(self.remote);
        wait_for(self.thread)
    }
}

/// Another thread may have got a job in behind this one, before the inbox was closed.
fn stop_after_the_last_job() {
    let state = State::current();
    if state.work.jobs.borrow().is_empty() && state.inbox.close_if_empty() {
        crate::stop();
    } else {
        crate::set_immediate(stop_after_the_last_job);
    }
}

fn wait_for(thread: JoinHandle<io::Result<()>>) -> io::Result<()> {
    thread.join().unwrap_or_else(|panic| {
        Err(io::Error::other(format!("the loop's thread panicked: {}", panic_message(panic))))
    })
}
