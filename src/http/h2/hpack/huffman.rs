//! The fixed Huffman code for strings (RFC 7541, 5.2 and appendix B).
//!
//! The code is *canonical*: sort the symbols by the length of their code, and each code is the one
//! before it plus one, with zeros added on the right. So the lengths alone define it, and a longer
//! code is always the larger number, which is how the decoder finds a code's length.

use super::fault;
use crate::http::h2::Fault;

/// The bits in the code of each byte, and last in that of the end mark, which must never be sent.
#[rustfmt::skip]
const LENGTHS: [u8; 257] = [
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28,
    28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 28,
     6, 10, 10, 12, 13,  6,  8, 11, 10, 10,  8, 11,  8,  6,  6,  6,
     5,  5,  5,  6,  6,  6,  6,  6,  6,  6,  7,  8, 15,  6, 12, 10,
    13,  6,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,
     7,  7,  7,  7,  7,  7,  7,  7,  8,  7,  8, 13, 19, 13, 14,  6,
    15,  5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,
     6,  7,  6,  5,  5,  6,  7,  7,  7,  7,  7, 15, 11, 14, 13, 28,
    20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23,
    24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24,
    22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23,
    21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23,
    26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25,
    19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27,
    20, 24, 20, 21, 22, 21, 21, 23, 22, 22, 25, 25, 24, 24, 26, 23,
    26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26,
    30,
];
const SHORTEST: usize = 5;
const LONGEST: usize = 30;

struct Tables {
    codes: [u32; 257],
    /// In the order of their codes.
    symbols: [u16; 257],
    /// For each length: the first code, the position of its symbol, and how many there are.
    by_length: [(u32, usize, u32); LONGEST + 1],
}

static TABLES: Tables = {
    let mut tables = Tables { codes: [0; 257], symbols: [0; 257], by_length: [(0, 0, 0); _] };
    let (mut length, mut code, mut position) = (SHORTEST, 0, 0);
    while length <= LONGEST {
        tables.by_length[length] = (code, position, 0);
        let mut symbol = 0;
        while symbol < LENGTHS.len() {
            if LENGTHS[symbol] as usize == length {
                (tables.codes[symbol], tables.symbols[position]) = (code, symbol as u16);
                tables.by_length[length].2 += 1;
                (code, position) = (code + 1, position + 1);
            }
            symbol += 1;
        }
        (length, code) = (length + 1, code << 1);
    }
    tables
};

pub(super) fn encoded_length(text: &[u8]) -> usize {
    text.iter().map(|byte| usize::from(LENGTHS[usize::from(*byte)])).sum::<usize>().div_ceil(8)
}

pub(super) fn encode(text: &[u8], output: &mut Vec<u8>) {
    let (mut bits, mut count) = (0_u64, 0);
    for symbol in text.iter().map(|byte| usize::from(*byte)) {
        bits = bits << LENGTHS[symbol] | u64::from(TABLES.codes[symbol]);
        count += LENGTHS[symbol];
        while count >= 8 {
            count -= 8;
            output.push((bits >> count) as u8);
        }
    }
    if count > 0 {
        output.push((bits << (8 - count)) as u8 | 0xff >> count); // The padding is ones.
    }
}

pub(super) fn decode(mut input: &[u8], output: &mut Vec<u8>) -> Result<(), Fault> {
    // The next `count` bits of input lie at the top of `bits`.
    let (mut bits, mut count) = (0_u64, 0);
    loop {
        while count <= 56
            && let Some(byte) = input.split_off_first()
        {
            bits |= u64::from(*byte) << (56 - count);
            count += 8;
        }
        let found = (SHORTEST..LONGEST.min(count) + 1).find_map(|length| {
            let (first_code, first_position, codes) = TABLES.by_length[length];
            let offset = (bits >> (64 - length)) as u32 - first_code;
            (offset < codes).then(|| (TABLES.symbols[first_position + offset as usize], length))
        });
        let Some((symbol, length)) = found else {
            let is_padding = count < 8 && bits.leading_ones() as usize == count;
            return if is_padding { Ok(()) } else { Err(fault("a string is wrongly padded")) };
        };
        output.push(symbol.try_into().map_err(|_| fault("a string contains the end mark"))?);
        (bits, count) = (bits << length, count - length);
    }
}
