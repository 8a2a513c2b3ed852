//! What a message is in any version of HTTP (RFC 9110): fields, a request's head, a reply, and the
//! rules for whether it has a body. How that is put into bytes is the business of each version.

pub(super) mod field_list;
pub(super) mod fields;
mod misuse;
#[cfg(any(feature = "compression", feature = "files"))]
pub(super) mod negotiation;
mod piece;
pub(super) mod reply;
pub(super) mod request_head;
pub(super) mod status;
pub(super) mod syntax;

pub(crate) use misuse::{LengthCheck, Misuse};
pub(crate) use piece::Piece;
