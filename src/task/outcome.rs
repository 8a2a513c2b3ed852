//! The two ways in which a promise can disappoint: it is abandoned, or its value is an error.

use std::any::{Any, type_name};
use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::mem::discriminant;
use std::{fmt, io};

use crate::Origin;
use crate::error::report;

/// Why a promise will never have a value. [`Promise::settled`](crate::Promise::settled) gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Abandoned {
    /// Its task or its job was cancelled.
    Cancelled,
    /// The code that was to resolve it panicked.
    Panicked,
    /// Its resolver was dropped unused, or its task was dropped because nothing could wake it.
    Dropped,
}

impl Abandoned {
    /// The cause when a resolver is being dropped.
    pub(crate) fn on_drop() -> Self {
        if std::thread::panicking() { Self::Panicked } else { Self::Dropped }
    }
}

impl fmt::Display for Abandoned {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Cancelled => "the promise was abandoned: its work was cancelled",
            Self::Panicked => "the promise was abandoned: its work panicked",
            Self::Dropped => "the promise was abandoned: its resolver was dropped",
        })
    }
}

impl Error for Abandoned {}

impl From<Abandoned> for io::Error {
    fn from(cause: Abandoned) -> Self {
        Self::other(cause)
    }
}

pub(crate) fn report_unobserved(origin: Origin, error: Option<String>) {
    if let Some(error) = error {
        report!("the operation started at {origin} failed, and nothing observed it: {error}");
    }
}

/// [`describe_if_error`] for a `Result`, whose `Ok` may hold another.
pub(crate) fn describe_nested<T: Any, E: fmt::Display>(result: &Result<T, E>) -> Option<String> {
    result.as_ref().map_or_else(|error| Some(error.to_string()), describe_if_error)
}

/// Says what is wrong with a value that nobody took, if it is an `Err`.
///
/// Generic code cannot ask whether `T` is some `Result`. But it can compare the type's name and the
/// value's variant with those of a known `Err`, and it can get the message of the usual types.
pub(crate) fn describe_if_error<T: Any>(value: &T) -> Option<String> {
    fn message<E: fmt::Display + 'static>(value: &dyn Any) -> Option<String> {
        Some(value.downcast_ref::<Result<(), E>>()?.as_ref().err()?.to_string())
    }

    let result = type_name::<Result<(), ()>>().strip_suffix("(), ()>")?;
    let name = type_name::<T>();
    name.strip_prefix(result)?;
    // Variants of different types cannot be compared, but their hashes can.
    let hasher = RandomState::new();
    if hasher.hash_one(discriminant(value)) != hasher.hash_one(discriminant(&Err::<(), ()>(()))) {
        return None;
    }
    message::<io::Error>(value)
        .or_else(|| message::<Box<dyn Error>>(value))
        .or_else(|| message::<Box<dyn Error + Send + Sync>>(value))
        .or_else(|| message::<String>(value))
        .or_else(|| message::<&str>(value))
        .or_else(|| Some(format!("an `Err` of the type `{name}`")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_err_of_any_type_is_recognised_and_nothing_else_is() {
        struct Opaque;

        let described = describe_if_error(&Err::<(), _>(io::Error::other("no room")));
        assert_eq!(described.unwrap(), "no room");
        assert!(describe_if_error(&Err::<Vec<u8>, _>(Opaque)).unwrap().contains("Opaque"));
        assert!(describe_if_error(&Err::<std::convert::Infallible, _>(1)).is_some());
        assert_eq!(describe_if_error(&Ok::<_, Opaque>(vec![1])), None);
        assert_eq!(describe_if_error(&Some(Err::<(), _>(1))), None);
        assert_eq!(describe_if_error(&()), None);
    }
}
