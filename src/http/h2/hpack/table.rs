//! The table of fields (RFC 7541, 2.3 and 4): 61 fixed ones, and behind them the latest that were
//! added, the newest first. Indices start at 1.

use std::collections::VecDeque;

use crate::http::message::syntax::{is_field_value, is_token};

/// What both sides assume until a setting says otherwise. We never ask for more, or use more.
pub(super) const DEFAULT_SIZE: usize = 4096;

/// What the RFC adds to the size of each field, for the cost of keeping it.
const OVERHEAD: usize = 32;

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
    size: usize,
    max_size: usize,
}

#[derive(Debug)]
struct Entry {
    name_and_value: Box<[u8]>,
    name_length: u32,
    is_valid: bool,
}

impl Entry {
    #[inline]
    fn field(&self) -> Field<'_> {
        let (name, value) = self.name_and_value.split_at(self.name_length as usize);
        Field { name, value, is_valid: self.is_valid }
    }
}

impl Default for Table {
    fn default() -> Self {
        Self { entries: VecDeque::new(), size: 0, max_size: DEFAULT_SIZE }
    }
}

impl Table {
    #[inline]
    pub fn get(&self, index: usize) -> Option<Field<'_>> {
        match FIXED.get(index.checked_sub(1)?) {
            Some((name, value)) => {
                Some(Field { name: name.as_bytes(), value: value.as_bytes(), is_valid: true })
            }
            None => self.entries.get(index - 1 - FIXED.len()).map(Entry::field),
        }
    }

    /// The index of a field that has been added. `name` may be in any letter case.
    #[inline]
    pub fn find_added(&self, name: &[u8], value: &[u8]) -> Option<usize> {
        let position = self.entries.iter().position(|entry| {
            entry.name_and_value.len() == name.len() + value.len()
                && entry.field().value == value
                && entry.field().name.eq_ignore_ascii_case(name)
        });
        Some(FIXED.len() + 1 + position?)
    }

    pub fn add(&mut self, field: Field<'_>) {
        // One that is too large for the whole table only empties it.
        self.evict_down_to(self.max_size.saturating_sub(field.size()));
        if field.size() <= self.max_size {
            self.size += field.size();
            self.entries.push_front(Entry {
                name_and_value: [field.name, field.value].concat().into(),
                name_length: field.name.len() as u32,
                is_valid: field.is_valid,
            });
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
        while let Some(oldest) = self.entries.pop_back_if(|_| self.size > size) {
            self.size -= oldest.field().size();
        }
    }
}

/// The index of the first fixed field called `name`, in any letter case.
#[inline]
pub(super) fn find_fixed_name(name: &[u8]) -> Option<usize> {
    FIXED.iter().position(|(fixed, _)| name.eq_ignore_ascii_case(fixed.as_bytes())).map(|it| it + 1)
}
