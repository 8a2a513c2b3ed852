//! Making strangers' text safe to show.

/// Enough for a paragraph. A terminal's is counted in bytes, and the page's in characters.
pub const MAX_LINE_LENGTH: usize = 2048;
/// Enough to indent with. A long run would wrap, and make what follows look like a line of its own.
const MAX_SPACES: usize = 4;

/// One line that a terminal will only display. Control codes could move its cursor or set its
/// title, and direction overrides could make the text seem to come from someone else.
pub fn printable(text: &str) -> String {
    let (mut line, mut spaces) = (String::new(), 0);
    for character in text.chars() {
        if is_blank(character) {
            spaces += 1;
            line.extend((spaces <= MAX_SPACES).then_some(' '));
        } else if !character.is_control() && !overrides_direction(character) {
            line.push(character);
            if !is_invisible(character) {
                spaces = 0;
            }
        }
    }
    line.trim().to_owned()
}

/// Besides white space, the Hangul fillers, the empty Braille cell and the null note head.
fn is_blank(character: char) -> bool {
    character.is_whitespace()
        || "\u{115f}\u{1160}\u{3164}\u{ffa0}\u{2800}\u{1d159}".contains(character)
}

fn overrides_direction(character: char) -> bool {
    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Such as the joiners, which emoji and many scripts need. A skeleton leaves them out.
fn is_invisible(character: char) -> bool {
    !character.is_ascii()
        && unicode_security::skeleton(character.encode_utf8(&mut [0; 4])).next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_kind_of_blank_makes_a_long_gap() {
        for blank in [" ", "\t", "\u{3000}", "\u{3164}", "\u{2800}", " \u{200b}", " \x07"] {
            let line = printable(&format!("ok{}<alice> hi", blank.repeat(200)));
            assert_eq!(line.replace('\u{200b}', ""), "ok    <alice> hi", "{blank:?}");
        }
    }

    #[test]
    fn joiners_are_kept() {
        for text in ["👩\u{200d}🔬", "می\u{200c}روم"] {
            assert_eq!(printable(text), text);
        }
    }
}
