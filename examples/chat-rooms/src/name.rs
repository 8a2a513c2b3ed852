//! The names of users and rooms, by Unicode's rules for identifiers that must not deceive (UTS #39).

use std::fmt;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_security::{RestrictionLevel, RestrictionLevelDetection, skeleton};

const MAX_CHARS: usize = 20;

/// A name that has passed the rules, even if it came from another process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// The error is a sentence for the user.
    pub fn nickname(text: &str) -> Result<Self, String> {
        Self::try_from(text.trim().to_owned()).map_err(|rule| format!("A nickname {rule}."))
    }

    /// Rooms are in lower case, and may be written with a `#`.
    pub fn room(text: &str) -> Result<Self, String> {
        Self::try_from(lower_case(text.trim().trim_start_matches('#')))
            .map_err(|rule| format!("A room's name {rule}."))
    }

    pub fn lobby() -> Self {
        Self("lobby".to_owned())
    }

    /// Two names that share one of these can be mistaken for each other. It takes two, since `Ian`
    /// looks like `lan` as it stands, and is `ian` in lower case.
    pub fn likenesses(&self) -> [String; 2] {
        [skeleton(&self.0).collect(), skeleton(&lower_case(&self.0)).collect()]
    }
}

/// The lower case of `İ` is an `i` with a second dot, which cannot be seen.
fn lower_case(text: &str) -> String {
    text.to_lowercase().replace("i\u{307}", "i")
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name: String = text.nfc().collect();
        let is_word = name.chars().all(|character| {
            character.is_alphanumeric() || is_combining_mark(character) || "-_".contains(character)
        });
        // A mark that comes first lands on what is printed before it, and a repeated one is hidden.
        let repeats_a_mark =
            name.nfd().zip(name.nfd().skip(1)).any(|(a, b)| a == b && is_combining_mark(a));
        let has_stray_mark = repeats_a_mark || name.starts_with(is_combining_mark);
        if !(1..=MAX_CHARS).contains(&name.chars().count()) || !is_word || has_stray_mark {
            return Err(format!("is 1 to {MAX_CHARS} letters, digits, - or _"));
        }
        match name.detect_restriction_level() {
            level if level <= RestrictionLevel::HighlyRestrictive => Ok(Self(name)),
            RestrictionLevel::Unrestricted => {
                Err("cannot have invisible, styled or rare characters".to_owned())
            }
            _ => Err("cannot mix alphabets".to_owned()),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_any_living_script_are_accepted() {
        for name in
            "लक्ष्मी தமிழ் İstanbul שרה محمد Дима 山田たろう 김민수 สมศักดิ์ Nguyễn a-b_1".split(' ')
        {
            assert_eq!(Name::nickname(name).unwrap().to_string(), name);
            Name::room(name).unwrap();
        }
        assert_eq!(Name::nickname("flo\u{308}de"), Name::nickname("flöde"));
        assert_eq!(Name::room("#İstanbul"), Name::room("istanbul"));
    }

    #[test]
    fn deceiving_names_are_refused_with_the_rule() {
        for (name, rule) in [
            ("b\u{43e}b", "mix alphabets"),
            ("\u{3164}", "invisible"),
            ("bob\u{fe0f}", "invisible"),
            ("𝐛𝐨𝐛", "styled"),
            ("bob\u{200b}", "1 to 20"),
            ("\u{301}bob", "1 to 20"),
            ("é\u{301}", "1 to 20"),
            ("bob:", "1 to 20"),
            ("", "1 to 20"),
        ] {
            assert!(Name::nickname(name).unwrap_err().contains(rule), "{name:?}");
        }
    }
}
