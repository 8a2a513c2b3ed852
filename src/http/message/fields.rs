//! Received header fields: one copy of the bytes, and offsets into it.

use std::cell::OnceCell;
use std::fmt;
use std::mem::MaybeUninit;

use crate::http::HeadLimits;

/// The header or trailer fields of a received message, in order. Names match in any case.
#[derive(Clone, Default)]
pub struct Fields {
    bytes: Vec<u8>,
    spans: Vec<(Span, Span)>,
    /// Every value as text. Made only when one that is not UTF-8 is asked for.
    repaired: OnceCell<Vec<String>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    start: usize,
    length: usize,
}

impl Span {
    /// Where `part` lies in `whole`.
    #[inline]
    pub fn of(part: &[u8], whole: &[u8]) -> Self {
        let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        Self { start, length: part.len() }
    }
}

impl Fields {
    /// The first value of the field `name`. Bytes that are not UTF-8 become U+FFFD.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_all(name).next()
    }

    /// Every value of the field `name`.
    pub fn get_all(&self, name: &str) -> impl Iterator<Item = &str> {
        let matches = move |index: &usize| {
            self.bytes(self.spans[*index].0).eq_ignore_ascii_case(name.as_bytes())
        };
        (0..self.spans.len()).filter(matches).map(|index| self.value(index))
    }

    /// Every name, as it was spelled, with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.spans
            .iter()
            .enumerate()
            .map(|(index, (name, _))| (self.text(*name), self.value(index)))
    }

    /// Like [`iter`](Self::iter), with the values exactly as they arrived.
    pub fn iter_raw(&self) -> impl ExactSizeIterator<Item = (&str, &[u8])> {
        self.spans.iter().map(|(name, value)| (self.text(*name), self.bytes(*value)))
    }

    #[cfg(feature = "fetch")]
    pub(crate) fn remove(&mut self, name: &str) {
        let mut spans = std::mem::take(&mut self.spans);
        spans
            .retain(|(candidate, _)| !self.bytes(*candidate).eq_ignore_ascii_case(name.as_bytes()));
        (self.spans, self.repaired) = (spans, OnceCell::new());
    }

    /// Replaces the contents with `parsed`, which points into `block`, reusing the memory.
    #[inline]
    pub(crate) fn fill(&mut self, block: &[u8], parsed: &[httparse::Header<'_>]) {
        self.bytes.clear();
        self.bytes.extend_from_slice(block);
        self.spans.clear();
        for field in parsed {
            self.spans.push((Span::of(field.name.as_bytes(), block), Span::of(field.value, block)));
        }
        if self.repaired.get().is_some() {
            self.repaired.take();
        }
    }

    #[inline]
    pub(crate) fn bytes(&self, span: Span) -> &[u8] {
        // An empty part may point anywhere.
        self.bytes.get(span.start..span.start.wrapping_add(span.length)).unwrap_or_default()
    }

    /// For the parts that httparse has checked to be text.
    pub(crate) fn text(&self, span: Span) -> &str {
        str::from_utf8(self.bytes(span)).unwrap_or_default()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<(Span, Span)>()
    }

    fn value(&self, index: usize) -> &str {
        str::from_utf8(self.bytes(self.spans[index].1)).unwrap_or_else(|_| {
            let repair = |(_, value): (_, &[u8])| String::from_utf8_lossy(value).into_owned();
            &self.repaired.get_or_init(|| self.iter_raw().map(repair).collect())[index]
        })
    }
}

/// For filling it a field at a time.
#[cfg(feature = "http2")]
impl Fields {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.fill(&[], &[]);
    }

    #[inline]
    pub(crate) fn store(&mut self, bytes: &[u8]) -> Span {
        self.bytes.extend_from_slice(bytes);
        Span { start: self.bytes.len() - bytes.len(), length: bytes.len() }
    }

    #[inline]
    pub(crate) fn push(&mut self, name: &[u8], value: Span) {
        let name = self.store(name);
        self.spans.push((name, value));
    }

    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.spans.len()
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

/// Lends httparse room for `count` fields. Up to the default limit it is on the stack, and it is
/// left uninitialised, since clearing it would cost more than parsing a small head.
#[inline]
pub(crate) fn with_field_room<'a, R>(
    count: usize,
    parse: impl FnOnce(&mut [MaybeUninit<httparse::Header<'a>>]) -> R,
) -> R {
    let mut on_stack = [const { MaybeUninit::uninit() }; HeadLimits::MAX_FIELDS];
    let mut on_heap;
    parse(match on_stack.get_mut(..count) {
        Some(room) => room,
        None => {
            on_heap = Box::new_uninit_slice(count);
            &mut on_heap
        }
    })
}
