//! Noticing that a child has exited.
//!
//! SIGCHLD would be the classic way, but a process may inherit it blocked, and it says only that some
//! child has exited. Linux has a descriptor for each process, which the poll can watch. Where there
//! is none, a thread waits for the child, and leaves its status to be collected on the loop.

use std::io;

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::BlockingPool;
use crate::error::report;

/// Calls `on_exit` when `process` has exited. The wait does not keep the loop alive.
pub(super) fn watch_for_exit(
    process: &std::process::Child,
    on_exit: impl Fn() + 'static,
) -> io::Result<()> {
    let id = Pid::from_child(process);
    #[cfg(target_os = "linux")]
    if let Ok(descriptor) = rustix::process::pidfd_open(id, rustix::process::PidfdFlags::empty()) {
        // mio watches any descriptor that is only read in the same way as it does a pipe.
        let source = mio::unix::pipe::Receiver::from(descriptor);
        let watcher = crate::watch(source, mio::Interest::READABLE, move |_, _, watcher| {
            watcher.close();
            on_exit();
        });
        return watcher.map(|watcher| _ = watcher.unlist());
    }
    let waiter = BlockingPool::new("tidewheel-child", 1).without_holding_the_clock();
    let (exited, job) =
        waiter.set_idle_timeout(std::time::Duration::ZERO).try_spawn_cancellable(move || {
            let wait = || waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
            Ok(_ = rustix::io::retry_on_intr(wait)?)
        });
    job.unref();
    exited.then(move |_| on_exit()); // After an error, collecting the status gives it again.
    Ok(())
}

/// For a child that outlives its loop. Without this it would stay a zombie when it exits.
pub(super) fn reap_in_background(mut process: std::process::Child) {
    if matches!(process.try_wait(), Ok(None)) {
        let waiting = std::thread::Builder::new()
            .name("tidewheel-reaper".into())
            .spawn(move || process.wait());
        if let Err(error) = waiting {
            report!("cannot start a thread to wait for a child: {error}");
        }
    }
}
