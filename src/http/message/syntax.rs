//! The small grammars of RFC 9110 that reading and writing share.

const TOKEN: [bool; 256] = alphanumeric_or(b"!#$%&'*+-.^_`|~");
/// A registered name, an IP literal or a port (RFC 3986, 3.2.2).
const HOST: [bool; 256] = alphanumeric_or(b"-._~!$&'()*+,;=%:[]");

const fn alphanumeric_or(others: &[u8]) -> [bool; 256] {
    let mut table = [false; 256];
    let mut index = 0;
    while index < table.len() {
        table[index] = (index as u8).is_ascii_alphanumeric();
        index += 1;
    }
    index = 0;
    while index < others.len() {
        table[others[index] as usize] = true;
        index += 1;
    }
    table
}

/// With no early exit there is no branch per byte, and for a literal the compiler does the work.
#[inline]
fn all(bytes: &[u8], allowed: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(true, |so_far, byte| so_far & allowed(*byte))
}

#[inline]
pub(crate) fn is_token(bytes: &[u8]) -> bool {
    !bytes.is_empty() && all(bytes, |byte| TOKEN[byte as usize])
}

#[inline]
pub(crate) fn is_host(bytes: &[u8]) -> bool {
    let allowed = |word: &[u8; 8]| all(word, |byte| HOST[byte as usize]);
    match bytes.last_chunk() {
        // Every request has one, and words of a fixed size spare the loop's cost per byte.
        Some(last) => bytes.as_chunks().0.iter().all(allowed) && allowed(last),
        None => all(bytes, |byte| HOST[byte as usize]),
    }
}

/// Anything but a control character, of which CR and LF would let a value forge further fields.
#[inline]
pub(crate) fn is_field_value(bytes: &[u8]) -> bool {
    all(bytes, |byte| !byte.is_ascii_control() | (byte == b'\t'))
}

/// The members of a comma-separated list.
pub(crate) fn list(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii).filter(|member| !member.is_empty())
}

pub(crate) fn list_has(value: &[u8], member: &str) -> bool {
    list(value).any(|candidate| candidate.eq_ignore_ascii_case(member.as_bytes()))
}

/// Digits only: `str::parse` alone would also take a plus sign.
pub(crate) fn decimal(value: &[u8]) -> Option<u64> {
    str::from_utf8(value).ok().filter(|digits| !digits.starts_with('+'))?.parse().ok()
}

/// Whether `word`, which has no control character, is `lower_case` in any letter case. Setting bit 5
/// lowers a letter and keeps a hyphen, and with the length known, whole words are compared at once.
#[inline]
pub(crate) fn is_named<const N: usize>(word: impl AsRef<[u8]>, lower_case: &[u8; N]) -> bool {
    let differences = |word: &[u8; N]| {
        (0..N).fold(0, |bits, index| bits | (word[index] | 0x20) ^ lower_case[index])
    };
    word.as_ref().as_array().is_some_and(|word| differences(word) == 0)
}
