//! A hash of all that happens in a run and, for the self-check, the list that it was made from.

use crate::Origin;
use crate::event_loop::observer::Call;
use crate::event_loop::watcher::Request;
use crate::timer::clock::Nanos;

use super::world::HostId;

#[derive(Default)]
pub(super) struct Journal {
    pub digest: u64,
    pub steps: Option<Vec<Step>>,
}

/// One callback.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub at: Nanos,
    pub host: HostId,
    pub kind: &'static str,
    pub origin: Origin,
    /// Whether it only sends or frees what the callbacks before it left behind.
    pub is_cleanup: bool,
    /// The digest just before it began.
    pub digest: u64,
}

impl Journal {
    #[inline]
    pub fn add(&mut self, word: u64) {
        self.digest = (self.digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 1;
    }

    /// Adds the first `length` bytes of `parts`. How they are divided makes no difference, since
    /// that depends on which buffers the thread had to spare.
    pub fn add_bytes<'a>(&mut self, parts: impl Iterator<Item = &'a [u8]>, mut length: usize) {
        let (mut word, mut filled) = ([0; 8], 0);
        for part in parts {
            let mut part = &part[..part.len().min(length)];
            length -= part.len();
            while !part.is_empty() {
                if filled == 0 {
                    let (words, rest) = part.as_chunks();
                    words.iter().for_each(|word| self.add(u64::from_le_bytes(*word)));
                    part = rest;
                }
                let taken = part.len().min(word.len() - filled);
                word[filled..][..taken].copy_from_slice(&part[..taken]);
                (part, filled) = (&part[taken..], filled + taken);
                if filled == word.len() {
                    self.add(u64::from_le_bytes(std::mem::take(&mut word)));
                    filled = 0;
                }
            }
        }
        self.add(u64::from_le_bytes(word) ^ ((filled as u64) << 56));
    }

    /// The keys in `call` are left out, since their numbers go on from one run to the next.
    #[inline]
    pub fn add_call(&mut self, at: Nanos, host: HostId, call: Call, origin: Origin) {
        let kind = match call {
            Call::Script => "main script",
            Call::Tick => "tick",
            Call::Microtask => "promise or task",
            Call::Timer(_) => "timer",
            Call::Immediate(_) => "immediate",
            Call::Job => "job",
            Call::Ready(_) => "event",
            Call::Requested(Request::Close, _) => "close",
            Call::Requested(..) | Call::Drop => "callback",
            Call::Listener(name) => name,
        };
        if let Some(steps) = &mut self.steps {
            let is_cleanup = matches!(call, Call::Drop | Call::Requested(Request::EndOfPhase, _));
            steps.push(Step { at, host, kind, origin, is_cleanup, digest: self.digest });
        }
        self.add(at ^ ((host as u64) << 48));
        let place = (u64::from(origin.line()) << 32) | (u64::from(origin.column()) << 8);
        self.add(place | kind.len() as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_count_by_what_they_are_and_not_by_how_they_are_divided() {
        let digest = |bytes: &[u8], piece, length| {
            let mut journal = Journal::default();
            journal.add_bytes(bytes.chunks(piece), length);
            journal.digest
        };
        let text = b"twenty-seven bytes in all..";
        for piece in 1..text.len() {
            assert_eq!(digest(text, piece, 21), digest(&text[..21], 21, 21));
            assert_ne!(digest(text, piece, 21), digest(text, piece, 22));
            assert_ne!(digest(text, piece, 21), digest(&text[1..], piece, 21));
        }
    }
}
