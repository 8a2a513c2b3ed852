//! The bodies and fields that the servers send and the load tool expects.

#![allow(dead_code, reason = "each program uses a part")]

/// The size of a "small chunk".
pub const PIECE: usize = 1024;
pub const LARGEST: usize = 100 << 20;

/// A body. Its period is a prime, so a piece that is lost or out of place shows.
pub fn pattern(length: usize) -> Vec<u8> {
    let mut body = Vec::from_iter(0..251).repeat(length.div_ceil(251));
    body.truncate(length);
    body
}

/// Forty header fields, as a chain of gateways might add.
pub fn many_fields() -> Vec<(String, String)> {
    (0..40).map(|n| (format!("x-field-{n}"), format!("a value of the usual size, {n}"))).collect()
}
