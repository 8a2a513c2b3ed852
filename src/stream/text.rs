//! Turning pieces of bytes into pieces of text without cutting a character in two.

use super::endpoint::listen;
use super::{Event, Events, Source};

#[track_caller]
pub(crate) fn on_text(source: &impl Source, mut listener: impl FnMut(&str) + 'static) {
    let mut held_back = Vec::new();
    listen(source, Events::DATA | Events::END, move |event| {
        let mut bytes = std::mem::take(&mut held_back);
        if let Event::Data(data) = event {
            bytes.extend_from_slice(data);
            held_back = bytes.split_off(bytes.len() - unfinished_length(&bytes));
        }
        if !bytes.is_empty() {
            listener(&String::from_utf8_lossy(&bytes));
        }
    });
}

/// How many of the last bytes are the beginning of a character.
fn unfinished_length(bytes: &[u8]) -> usize {
    let is_a_beginning = |length: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - length..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_a_beginning).unwrap_or(0)
}
