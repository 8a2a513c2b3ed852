//! A solution to exercise 8: an HTTP head that arrives in pieces.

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
    gathered: Vec<u8>,
}

impl HeadReader {
    /// Takes bytes off the front of `input`, by making that slice shorter. `Ok(None)` means that it
    /// has taken them all and needs more.
    pub fn feed(&mut self, input: &mut &[u8]) -> Result<Option<Head>, BadHead> {
        // Only the last four bytes are compared, so the work is linear however the input is cut.
        while let Some(byte) = input.split_off_first() {
            self.gathered.push(*byte);
            if self.gathered.ends_with(b"\r\n\r\n") {
                let head = std::mem::take(&mut self.gathered);
                return parse(&head).map(Some).ok_or(BadHead::Malformed);
            }
            if self.gathered.len() >= MAX_HEAD_BYTES {
                return Err(BadHead::TooLarge);
            }
        }
        Ok(None)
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
