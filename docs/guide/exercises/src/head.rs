//! Exercise 8: an HTTP head that arrives in pieces. Run `cargo test --test head`.
//!
//! A head ends with a blank line, so its last four bytes are `\r\n\r\n`. The function `parse` is
//! finished, and understands a whole head. For now [`HeadReader::feed`] assumes that each read holds
//! exactly one. Make it so that:
//!
//! 1. It gathers bytes until it has a whole head, wherever the input is cut.
//! 2. It leaves the bytes behind the head in `input`, and is then ready for another head.
//! 3. It fails with `TooLarge` as soon as it has [`MAX_HEAD_BYTES`] bytes that are not a whole head.

pub const MAX_HEAD_BYTES: usize = 8 * 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Head {
    pub method: String,
    pub path: String,
    pub fields: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum BadHead {
    Malformed,
    TooLarge,
}

#[derive(Default)]
pub struct HeadReader {
    // TODO: remember the bytes that have arrived so far.
}

impl HeadReader {
    /// Takes bytes off the front of `input`, by making that slice shorter. `Ok(None)` means that it
    /// has taken them all and needs more.
    pub fn feed(&mut self, input: &mut &[u8]) -> Result<Option<Head>, BadHead> {
        let everything = std::mem::take(input); // TODO
        parse(everything).map(Some).ok_or(BadHead::Malformed)
    }
}

/// Parses exactly one head, with its blank line. A real parser is much stricter.
fn parse(head: &[u8]) -> Option<Head> {
    let mut lines = str::from_utf8(head).ok()?.strip_suffix("\r\n\r\n")?.split("\r\n");
    let words: Vec<_> = lines.next()?.split(' ').collect();
    let [method, path, "HTTP/1.0" | "HTTP/1.1"] = words[..] else { return None };
    let field = |line: &str| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    let fields = lines.map(field).collect::<Option<_>>()?;
    Some(Head { method: method.into(), path: path.into(), fields })
}
