//! Noticing that children have exited.
//!
//! SIGCHLD says only that some child has, and several signals can merge into one, so each time
//! every running child is asked. A loop listens for the signal only while it has children.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};

use super::{Child, Signal, SignalListener, on_signal};

type Running = RefCell<Vec<Child>>;

thread_local! {
    /// The listener owns the list, so both go with their loop.
    static CURRENT: Cell<Option<(SignalListener, Weak<Running>)>> = const { Cell::new(None) };
}

/// Starts a child with `start`, having first made sure that its exit cannot be missed.
pub(super) fn watch_over(start: impl FnOnce() -> io::Result<Child>) -> io::Result<Child> {
    let current = CURRENT.take().filter(|(listener, _)| listener.is_listening());
    let (listener, running) =
        match current.and_then(|(listener, running)| Some((listener, running.upgrade()?))) {
            Some(current) => current,
            None => listen()?,
        };
    CURRENT.set(Some((listener, Rc::downgrade(&running))));
    let started = start().inspect(|child| running.borrow_mut().push(*child));
    if running.borrow().is_empty() {
        listener.cancel();
    }
    started
}

fn listen() -> io::Result<(SignalListener, Rc<Running>)> {
    let running = Rc::new(Running::default());
    let children = Rc::clone(&running);
    let listener = on_signal(Signal::CHLD, move |listener| {
        children.borrow_mut().retain(|child| !child.reap());
        if children.borrow().is_empty() {
            listener.cancel();
        }
    })?;
    listener.0.unlist();
    Ok((listener, running))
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
