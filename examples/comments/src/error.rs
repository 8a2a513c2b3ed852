//! Why a request failed, in words for its sender.

use std::fmt;

/// The status is HTTP's, and GraphQL passes it on in an error's extensions.
#[derive(Clone, Debug)]
pub struct Error {
    pub status: u16,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl Error {
    pub fn new(status: u16, message: impl fmt::Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl fmt::Display) -> Self {
        Self::new(400, message)
    }

    pub fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(503, message)
    }
}
