//! Signals, as events on the loop.
//!
//! A signal handler may do almost nothing safely, so signal-hook's only writes a byte to a socket
//! that the loop watches. That handler can never be uninstalled. Instead, while a signal has no
//! listener in the whole process, the handler acts out the default action.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use signal_hook_mio::v1_0::Signals;

use crate::lock::lock;
use crate::{Readiness, Watch, Watcher};

/// A signal, to listen for or to send to a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub(super) rustix::process::Signal);

impl Signal {
    /// Ctrl-C.
    pub const INT: Self = Self(rustix::process::Signal::INT);
    /// A request to end, as from `kill` or a service manager.
    pub const TERM: Self = Self(rustix::process::Signal::TERM);
    /// The terminal has gone; by custom also a request to reload.
    pub const HUP: Self = Self(rustix::process::Signal::HUP);
    /// Ctrl-\.
    pub const QUIT: Self = Self(rustix::process::Signal::QUIT);
    /// Ends a process without asking. It cannot be listened for.
    pub const KILL: Self = Self(rustix::process::Signal::KILL);
    /// For the program's own use.
    pub const USR1: Self = Self(rustix::process::Signal::USR1);
    /// For the program's own use.
    pub const USR2: Self = Self(rustix::process::Signal::USR2);
    /// The terminal's size has changed.
    pub const WINCH: Self = Self(rustix::process::Signal::WINCH);
    /// A child has exited or stopped.
    pub const CHLD: Self = Self(rustix::process::Signal::CHILD);

    /// The signal with this number, if the system has a name for one.
    pub fn from_number(number: i32) -> Option<Self> {
        rustix::process::Signal::from_named_raw(number).map(Self)
    }

    /// Its number on this system.
    pub fn number(self) -> i32 {
        self.0.as_raw()
    }
}

/// Calls `listener` when the process gets `signal`, in place of the default action. What the signal did before returns
/// when the signal's last listener has gone. Signals that come close together may count as one.
///
/// A listener does not keep the loop alive.
///
/// # Errors
///
/// If the signal is one that cannot or must not be caught, such as [`Signal::KILL`].
#[track_caller]
pub fn on_signal(
    signal: Signal,
    listener: impl FnMut(SignalListener) + 'static,
) -> io::Result<SignalListener> {
    let listening = Rc::new(Listening {
        signal,
        catch: RefCell::new(None),
        listener: RefCell::new(Box::new(listener)),
    });
    let watcher = Watcher::new(Rc::clone(&listening)).unref();
    #[cfg(feature = "sim")]
    if crate::extend::is_simulated() {
        refuse_if_forbidden(signal.number()).inspect_err(|_| watcher.close())?;
        crate::extend::loop_local::<Simulated>().0.borrow_mut().push((signal, watcher));
        return Ok(SignalListener(watcher));
    }
    let caught = Catch::new(signal.number()).and_then(|catch| {
        watcher.register(
            &mut listening.catch.borrow_mut().insert(catch).signals,
            mio::Interest::READABLE,
        )
    });
    caught.inspect_err(|_| watcher.close()).map(|()| SignalListener(watcher))
}

/// A listener added by [`on_signal`]. Dropping the handle does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SignalListener(Watcher);

impl SignalListener {
    /// Removes the listener. A panic in it does so too.
    pub fn cancel(&self) {
        self.0.get::<Listening>().inspect(|listening| listening.on_close(self.0));
        self.0.close();
    }

    /// Makes the loop wait for the signal.
    pub fn reref(&self) -> Self {
        Self(self.0.reref())
    }

    /// Undoes [`reref`](Self::reref).
    pub fn unref(&self) -> Self {
        Self(self.0.unref())
    }
}

struct Listening {
    signal: Signal,
    catch: RefCell<Option<Catch>>,
    listener: RefCell<Box<dyn FnMut(SignalListener)>>,
}

impl Watch for Listening {
    fn kind(&self) -> &'static str {
        "signal listener"
    }

    fn detail(&self) -> String {
        format!("signal {}", self.signal.number())
    }

    fn on_ready(&self, watcher: Watcher, _: Readiness) {
        let arrived = self
            .catch
            .borrow_mut()
            .as_mut()
            .is_some_and(|catch| catch.signals.pending().count() > 0);
        if arrived {
            (self.listener.borrow_mut())(SignalListener(watcher));
        }
    }

    /// A simulated signal comes this way.
    fn on_run_again(&self, watcher: Watcher) {
        (self.listener.borrow_mut())(SignalListener(watcher));
    }

    fn on_close(&self, watcher: Watcher) {
        if let Some(mut catch) = self.catch.take() {
            let _ = watcher.deregister(&mut catch.signals); // Fails only if registering did.
        }
    }
}

/// A simulated host's listeners.
#[cfg(feature = "sim")]
#[derive(Default)]
struct Simulated(RefCell<Vec<(Signal, Watcher)>>);

#[cfg(feature = "sim")]
impl Signal {
    /// Returns whether it ends the program, as most do that have no listener.
    pub(crate) fn raise_on_this_host(self) -> bool {
        use signal_hook::consts::{SIGCHLD, SIGCONT, SIGPIPE, SIGURG, SIGWINCH};

        let listeners = crate::extend::loop_local::<Simulated>();
        let mut listeners = listeners.0.borrow_mut();
        listeners.retain(|(_, watcher)| !watcher.is_closed());
        let own = listeners.iter().filter(|(signal, _)| *signal == self);
        let heard = own.inspect(|(_, watcher)| watcher.run_again()).count();
        heard == 0 && ![SIGCHLD, SIGCONT, SIGPIPE, SIGURG, SIGWINCH].contains(&self.number())
    }
}

fn refuse_if_forbidden(number: i32) -> io::Result<()> {
    if signal_hook::consts::FORBIDDEN.contains(&number) {
        let message = format!("signal {number} cannot be caught");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    Ok(())
}

/// For each signal that was ever caught: how many listeners it has, on all threads, and the flag
/// that tells its handler when that is none.
static CAUGHT: Mutex<BTreeMap<i32, (usize, Arc<AtomicBool>)>> = Mutex::new(BTreeMap::new());

/// One listener's claim on a signal.
struct Catch {
    number: i32,
    signals: Signals,
}

impl Catch {
    fn new(number: i32) -> io::Result<Self> {
        refuse_if_forbidden(number)?;
        let mut caught = lock(&CAUGHT);
        let had_default_action = !caught.contains_key(&number) && has_default_action(number);
        let signals = Signals::new([number])?;
        let (listeners, unclaimed) = match caught.entry(number) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let unclaimed = Arc::new(AtomicBool::new(false));
                // Otherwise it stays ignored, or goes to its earlier handler, which signal-hook calls.
                if had_default_action {
                    signal_hook::flag::register_conditional_default(
                        number,
                        Arc::clone(&unclaimed),
                    )?;
                }
                entry.insert((0, unclaimed))
            }
        };
        *listeners += 1;
        unclaimed.store(false, Ordering::SeqCst);
        Ok(Self { number, signals })
    }
}

/// Whether the signal would have its default action if it came now.
fn has_default_action(number: i32) -> bool {
    // Only Linux says so without `unsafe`: it lists the ignored and the caught signals as bit masks.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let masks = status
        .lines()
        .filter_map(|line| line.strip_prefix("SigIgn:").or(line.strip_prefix("SigCgt:")));
    let is_taken = masks
        .flat_map(|mask| u128::from_str_radix(mask.trim(), 16))
        .any(|mask| mask >> (number - 1) & 1 == 1);
    // Rust's runtime ignores SIGPIPE, and the system spares process 1 any signal that it has not asked for.
    !is_taken && number != signal_hook::consts::SIGPIPE && std::process::id() != 1
}

impl Drop for Catch {
    fn drop(&mut self) {
        if let Some((listeners, unclaimed)) = lock(&CAUGHT).get_mut(&self.number) {
            *listeners -= 1;
            unclaimed.store(*listeners == 0, Ordering::SeqCst);
        }
    }
}
