//! Errors, and how far each reaches (RFC 9113, 5.4 and 7).

use std::{fmt, io};

use super::StreamId;

/// Why a stream was reset, or a connection ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Code(pub u32);

macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        impl Code {
            $($(#[$doc])* pub const $name: Self = Self($number);)*
        }

        impl fmt::Debug for Code {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($number => formatter.write_str(stringify!($name)),)*
                    other => write!(formatter, "error code {other}"),
                }
            }
        }
    };
}

codes! {
    /// Nothing is wrong, as in a graceful close.
    NO_ERROR = 0,
    /// The peer broke a rule that has no code of its own.
    PROTOCOL_ERROR = 1,
    /// The sender itself has failed.
    INTERNAL_ERROR = 2,
    /// More was sent than a window allowed, or a window overflowed.
    FLOW_CONTROL_ERROR = 3,
    /// Settings were not acknowledged in time.
    SETTINGS_TIMEOUT = 4,
    /// A frame came for a stream that had ended.
    STREAM_CLOSED = 5,
    /// A frame had the wrong length.
    FRAME_SIZE_ERROR = 6,
    /// The request was not processed at all, so it is safe to send again.
    REFUSED_STREAM = 7,
    /// The stream is no longer wanted.
    CANCEL = 8,
    /// HPACK failed, so the two sides' tables no longer agree.
    COMPRESSION_ERROR = 9,
    /// A tunnel's connection failed.
    CONNECT_ERROR = 10,
    /// The peer is causing too much work.
    ENHANCE_YOUR_CALM = 11,
    /// The TLS session is too weak.
    INADEQUATE_SECURITY = 12,
    /// The request must be sent again over HTTP/1.1.
    HTTP_1_1_REQUIRED = 13,
}

/// A rule that the peer has broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The stream that it ends. If this is zero, it ends the connection.
    pub stream: StreamId,
    /// The code to tell the peer.
    pub code: Code,
    /// What was wrong, in words.
    pub reason: &'static str,
}

impl Fault {
    pub(super) fn of_connection(code: Code, reason: &'static str) -> Self {
        Self { stream: 0, code, reason }
    }

    /// A `PROTOCOL_ERROR` that ends the connection, which is the most common fault.
    pub(super) fn protocol(reason: &'static str) -> Self {
        Self::of_connection(Code::PROTOCOL_ERROR, reason)
    }

    pub(super) fn of_stream(stream: StreamId, code: Code, reason: &'static str) -> Self {
        Self { stream, code, reason }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} (HTTP/2 {:?})", self.reason, self.code)
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::new(io::ErrorKind::InvalidData, fault)
    }
}
