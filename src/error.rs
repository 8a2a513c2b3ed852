//! Errors that say what was being done.

use std::fmt::Display;
use std::io;

/// Puts `context` before the message of `error`, and keeps its kind.
pub(crate) fn explain(context: impl Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{context}: {error}"))
}
