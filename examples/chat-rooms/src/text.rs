//! Making strangers' text safe to show.

/// Enough for a paragraph.
pub const MAX_LINE_BYTES: usize = 2048;
pub const MAX_NAME_CHARS: usize = 20;

/// One line that a terminal will only display. Control codes could move its cursor or set its
/// title, and direction overrides could make the text seem to come from someone else.
pub fn printable(text: &str) -> String {
    let overrides_direction =
        |character| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spaced =
        text.chars().map(|character| if character.is_whitespace() { ' ' } else { character });
    spaced.filter(|character| !character.is_control() && !overrides_direction(*character)).collect()
}

/// Whether `text` will do as a nickname or a room's name.
pub fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_CHARS).contains(&text.chars().count())
        && text.chars().all(|character| character.is_alphanumeric() || "-_".contains(character))
}
