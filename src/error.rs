//! Wording errors, and making sure that someone hears of them.

use std::any::Any;
use std::error::Error;
use std::fmt::{self, Display};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Puts `context` before the message of `error`, and keeps its kind. The original, with its OS code,
/// is the result's `source`.
pub(crate) fn explain(context: impl Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), Explained { context: context.to_string(), cause: error })
}

/// The error for `what`, which would reach outside a simulation.
pub(crate) fn unsupported(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("a simulated host cannot use {what}"))
}

/// Fails if the running code is a simulated host's.
pub(crate) fn refuse_if_simulated(what: &str) -> io::Result<()> {
    if crate::extend::is_simulated() { Err(unsupported(what)) } else { Ok(()) }
}

/// Only a simulated host's loop lacks one.
#[cold]
pub(crate) fn no_poll() -> io::Error {
    unsupported("one of the system's own sockets or descriptors")
}

/// Whether a simulation is repeating a run that has been reported on, or clearing up after a crash.
pub(crate) fn is_quiet() -> bool {
    cfg_select! {
        feature = "sim" => crate::sim::quiet::is_quiet(),
        _ => false,
    }
}

#[derive(Debug)]
struct Explained {
    context: String,
    cause: io::Error,
}

impl Display for Explained {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.context, self.cause)
    }
}

impl Error for Explained {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.cause)
    }
}

/// `io::Error` is not `Clone`, but several may need the same one. The copy keeps the kind, the
/// message and the OS code.
#[cfg(feature = "net")]
pub(crate) fn copy_error(error: &io::Error) -> io::Error {
    match (error.raw_os_error(), error.get_ref().and_then(|inner| inner.downcast_ref())) {
        (Some(code), _) => io::Error::from_raw_os_error(code),
        (_, Some(Explained { context, cause })) => explain(context, copy_error(cause)),
        _ => io::Error::new(error.kind(), error.to_string()),
    }
}

/// `log::error!` for a failure that the program has no other way to learn of. While logging is
/// off, as it is until a logger is installed, the line goes to standard error.
macro_rules! report {
    ($($message:tt)*) => {
        if $crate::error::is_quiet() {
        } else if log::max_level() == log::LevelFilter::Off {
            // Unlike `eprintln!`, this does not panic if standard error has been closed.
            let line = format!("tidewheel: {}\n", format_args!($($message)*));
            let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
        } else {
            log::error!($($message)*);
        }
    };
}
pub(crate) use report;

/// Consumes a caught panic, and returns what it said.
pub(crate) fn panic_message(panic: Box<dyn Any + Send>) -> String {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)");
    let message = message.to_owned();
    // A payload can be any value, even one whose `Drop` panics with another such value.
    if let Err(another) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
        std::mem::forget(another);
    }
    message
}
