//! The character set that a response declares.

use encoding_rs::{Encoding, UTF_8};

use crate::http::Fields;

/// The `charset` of the last `Content-Type` that has a known one, or else UTF-8. Labels mean what
/// they do in browsers, so `latin1` is windows-1252.
pub(super) fn declared_charset(fields: &Fields) -> &'static Encoding {
    fields.get_all("content-type").filter_map(charset_of).last().unwrap_or(UTF_8)
}

fn charset_of(media_type: &str) -> Option<&'static Encoding> {
    let (mut quoted, mut escaped) = (false, false);
    let ends_a_parameter = move |character| {
        quoted ^= character == '"' && !escaped;
        escaped = quoted && character == '\\' && !escaped;
        matches!(character, ';' | ',') && !quoted
    };
    let (_, label) = media_type
        .split(ends_a_parameter)
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Encoding::for_label_no_replacement(label.trim().trim_matches(['"', '\'']).as_bytes())
}
