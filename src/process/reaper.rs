//! Noticing that children have exited.
//!
//! SIGCHLD says only that some child has, and several signals can merge into one, so each time
//! every running child is asked. A loop listens for the signal only while it has children.

use std::cell::{Cell, RefCell};
use std::io;

use super::{Child, Signal, SignalListener, on_signal};
use crate::extend::loop_local;

/// One loop's children that have not exited, and its listener for as long as there are any.
#[derive(Default)]
struct Running {
    children: RefCell<Vec<Child>>,
    listener: Cell<Option<SignalListener>>,
}

/// Starts a child with `start`, having first made sure that its exit cannot be missed.
pub(super) fn watch_over(start: impl FnOnce() -> io::Result<Child>) -> io::Result<Child> {
    let running = loop_local::<Running>();
    if running.listener.get().is_none() {
        let listener = on_signal(Signal::CHLD, |_| {
            let running = loop_local::<Running>();
            running.children.borrow_mut().retain(|child| !child.reap());
            running.stop_listening_if_empty();
        })?;
        listener.0.unlist();
        running.listener.set(Some(listener));
    }
    let started = start().inspect(|child| running.children.borrow_mut().push(*child));
    running.stop_listening_if_empty();
    started
}

impl Running {
    fn stop_listening_if_empty(&self) {
        if self.children.borrow().is_empty() {
            self.listener.take().inspect(SignalListener::cancel);
        }
    }
}

/// For a child that outlives its loop. Without this it would stay a zombie when it exits.
pub(super) fn reap_in_background(mut process: std::process::Child) {
    if matches!(process.try_wait(), Ok(None)) {
        let waiting = std::thread::Builder::new()
            .name("tidewheel-reaper".into())
            .spawn(move || process.wait());
        if let Err(error) = waiting {
            log::warn!("cannot start a thread to wait for a child: {error}");
        }
    }
}
