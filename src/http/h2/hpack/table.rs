//! The table of fields (RFC 7541, 2.3 and 4): 61 fixed ones, and behind them the latest that were
//! added, the newest first. Indices start at 1.

use std::collections::VecDeque;

use crate::http::message::syntax::{is_field_value, is_token};

/// What both sides assume until a setting says otherwise. We never ask for more, or use more.
pub(super) const DEFAULT_SIZE: usize = 4096;

/// What the RFC adds to the size of each field, for the cost of keeping it.
const OVERHEAD: usize = 32;

/// The fixed fields begin with this many pseudo-fields.
const PSEUDO_FIELDS: usize = 14;

const FIXED: [(&str, &str); 61] = [
    (":authority", ""),
    (":method", "GET"),
    (":method", "POST"),
    (":path", "/"),
    (":path", "/index.html"),
    (":scheme", "http"),
    (":scheme", "https"),
    (":status", "200"),
    (":status", "204"),
    (":status", "206"),
    (":status", "304"),
    (":status", "400"),
    (":status", "404"),
    (":status", "500"),
    ("accept-charset", ""),
    ("accept-encoding", "gzip, deflate"),
    ("accept-language", ""),
    ("accept-ranges", ""),
    ("accept", ""),
    ("access-control-allow-origin", ""),
    ("age", ""),
    ("allow", ""),
    ("authorization", ""),
    ("cache-control", ""),
    ("content-disposition", ""),
    ("content-encoding", ""),
    ("content-language", ""),
    ("content-length", ""),
    ("content-location", ""),
    ("content-range", ""),
    ("content-type", ""),
    ("cookie", ""),
    ("date", ""),
    ("etag", ""),
    ("expect", ""),
    ("expires", ""),
    ("from", ""),
    ("host", ""),
    ("if-match", ""),
    ("if-modified-since", ""),
    ("if-none-match", ""),
    ("if-range", ""),
    ("if-unmodified-since", ""),
    ("last-modified", ""),
    ("link", ""),
    ("location", ""),
    ("max-forwards", ""),
    ("proxy-authenticate", ""),
    ("proxy-authorization", ""),
    ("range", ""),
    ("referer", ""),
    ("refresh", ""),
    ("retry-after", ""),
    ("server", ""),
    ("set-cookie", ""),
    ("strict-transport-security", ""),
    ("transfer-encoding", ""),
    ("user-agent", ""),
    ("vary", ""),
    ("via", ""),
    ("www-authenticate", ""),
];

/// A field that has been decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    /// Its name, which for a pseudo-field such as `:path` begins with a colon.
    pub name: &'a [u8],
    /// Its value.
    pub value: &'a [u8],
    /// Whether both have only the characters that HTTP/2 allows (RFC 9113, 8.2.1). The table
    /// remembers this, so that one byte of input cannot make us check 4 KiB again.
    pub is_valid: bool,
}

impl<'a> Field<'a> {
    pub(super) fn new(name: &'a [u8], value: &'a [u8]) -> Self {
        let word = name.strip_prefix(b":").unwrap_or(name);
        let is_valid = is_token(word)
            && !word.iter().any(u8::is_ascii_uppercase)
            && is_field_value(value)
            && value.trim_ascii().len() == value.len();
        Self { name, value, is_valid }
    }

    /// What it counts for, in the table and against the limit on a head.
    pub fn size(&self) -> usize {
        self.name.len() + self.value.len() + OVERHEAD
    }
}

#[derive(Debug)]
pub(super) struct Table {
    entries: VecDeque<Entry>,
    /// Their names and values, the oldest first. With one buffer, a new entry needs no allocation.
    text: Vec<u8>,
    /// How many bytes have ever been taken off the front of `text`. Like an entry's start, it wraps.
    evicted_bytes: u16,
    size: usize,
    max_size: usize,
}

/// Sixteen bits are enough, since no table is larger than [`DEFAULT_SIZE`].
#[derive(Clone, Copy, Debug)]
struct Entry {
    /// Where it would lie in the text if nothing had been evicted.
    start: u16,
    name_length: u16,
    value_length: u16,
    is_valid: bool,
}

impl Default for Table {
    fn default() -> Self {
        let (entries, text) = Default::default();
        Self { entries, text, evicted_bytes: 0, size: 0, max_size: DEFAULT_SIZE }
    }
}

impl Table {
    #[inline]
    pub fn get(&self, index: usize) -> Option<Field<'_>> {
        match FIXED.get(index.checked_sub(1)?) {
            Some((name, value)) => {
                Some(Field { name: name.as_bytes(), value: value.as_bytes(), is_valid: true })
            }
            None => self.entries.get(index - 1 - FIXED.len()).map(|entry| self.field(*entry)),
        }
    }

    /// The index of a field. `name` may be in any letter case.
    #[inline]
    pub fn find(&self, name: &[u8], value: &[u8]) -> Option<usize> {
        // Hardly any other fixed field has a value.
        let fixed = if name.starts_with(b":") { &FIXED[..PSEUDO_FIELDS] } else { &[] };
        let is_fixed = |it: &(&str, &str)| it.1.as_bytes() == value && it.0.as_bytes() == name;
        if let Some(position) = fixed.iter().position(is_fixed) {
            return Some(1 + position);
        }
        let position = self.entries.iter().position(|entry| {
            usize::from(entry.value_length) == value.len()
                && self.field(*entry).value == value
                && self.field(*entry).name.eq_ignore_ascii_case(name)
        });
        Some(FIXED.len() + 1 + position?)
    }

    pub fn add(&mut self, field: Field<'_>) {
        // One that is too large for the whole table only empties it.
        self.evict_down_to(self.max_size.saturating_sub(field.size()));
        if field.size() <= self.max_size {
            self.size += field.size();
            self.entries.push_front(Entry {
                start: self.evicted_bytes.wrapping_add(self.text.len() as u16),
                name_length: field.name.len() as u16,
                value_length: field.value.len() as u16,
                is_valid: field.is_valid,
            });
            self.text.extend_from_slice(field.name);
            self.text.extend_from_slice(field.value);
        }
    }

    pub fn max_size(&self) -> usize {
        self.max_size
    }

    pub fn resize(&mut self, max_size: usize) {
        self.max_size = max_size;
        self.evict_down_to(max_size);
    }

    fn evict_down_to(&mut self, size: usize) {
        let mut evicted = 0;
        while let Some(oldest) = self.entries.pop_back_if(|_| self.size > size) {
            let length = oldest.name_length + oldest.value_length;
            self.size -= usize::from(length) + OVERHEAD;
            evicted += length;
        }
        self.text.drain(..usize::from(evicted));
        self.evicted_bytes = self.evicted_bytes.wrapping_add(evicted);
    }

    #[inline]
    fn field(&self, entry: Entry) -> Field<'_> {
        let text = &self.text[usize::from(entry.start.wrapping_sub(self.evicted_bytes))..];
        let (name, rest) = text.split_at(entry.name_length.into());
        Field { name, value: &rest[..entry.value_length.into()], is_valid: entry.is_valid }
    }
}

/// The index of the first fixed field called `name`, in any letter case.
#[inline]
pub(super) fn find_fixed_name(name: &[u8]) -> Option<usize> {
    FIXED.iter().position(|(fixed, _)| name.eq_ignore_ascii_case(fixed.as_bytes())).map(|it| it + 1)
}
