//! Integers (RFC 7541, 5.1). A small one fits the low `bits` of a byte. A larger one sets them all,
//! and goes on in groups of seven bits, the lowest first.

use super::fault;
use crate::http::h2::Fault;

#[inline]
pub(super) fn write(flags: u8, bits: u32, value: usize, output: &mut Vec<u8>) {
    let full = (1 << bits) - 1;
    output.push(flags | value.min(full) as u8);
    if let Some(mut rest) = value.checked_sub(full) {
        while rest >= 0x80 {
            output.push(0x80 | rest as u8);
            rest >>= 7;
        }
        output.push(rest as u8);
    }
}

#[inline]
pub(super) fn read(bits: u32, input: &mut &[u8]) -> Result<usize, Fault> {
    let mut next = || input.split_off_first().ok_or(fault("a block ends inside a field"));
    let full = (1 << bits) - 1;
    let mut value = usize::from(*next()?) & full;
    if value < full {
        return Ok(value);
    }
    // Four groups reach 256 MiB, which is beyond any limit.
    for shift in [0, 7, 14, 21] {
        let byte = *next()?;
        value += usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(fault("an integer is too large"))
}
