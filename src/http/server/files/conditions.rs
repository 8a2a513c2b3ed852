//! Conditional requests, in the order of RFC 9110, 13.2.2.

use std::time::SystemTime;

use super::validators::Validators;
use crate::http::Fields;

pub(super) enum Verdict {
    Send,
    NotModified,
    Failed,
}

/// Judges a `GET` or a `HEAD`. A tag is exact where a date is not, so it overrules the date.
pub(super) fn judge(request: &Fields, file: &Validators) -> Verdict {
    let is_as_expected = has_tag(request, "if-match", |tag| tag == file.etag)
        .or_else(|| Some(file.last_modified <= date(request, "if-unmodified-since")?));
    let matches_weakly = |tag: &str| tag.strip_prefix("W/").unwrap_or(tag) == file.etag;
    let client_has_it = has_tag(request, "if-none-match", matches_weakly)
        .or_else(|| Some(file.last_modified <= date(request, "if-modified-since")?));
    match (is_as_expected, client_has_it) {
        (Some(false), _) => Verdict::Failed,
        (_, Some(true)) => Verdict::NotModified,
        _ => Verdict::Send,
    }
}

/// Whether a part would fit what the client has, as far as `If-Range` says.
pub(super) fn allows_range(request: &Fields, file: &Validators) -> bool {
    request.get("if-range").is_none_or(|validator| {
        validator == file.etag || date(request, "if-range") == Some(file.last_modified)
    })
}

/// `None` if there is no such field. Our tags have no commas, so splitting another's does no harm.
fn has_tag(request: &Fields, name: &str, matches: impl Fn(&str) -> bool) -> Option<bool> {
    let lists = request.get_all(name);
    lists.map(|list| list == "*" || list.split(',').map(str::trim).any(&matches)).max()
}

/// A date that is invalid, or is given twice, counts as none.
fn date(request: &Fields, name: &str) -> Option<SystemTime> {
    let mut values = request.get_all(name);
    let only = values.next().filter(|_| values.next().is_none())?;
    httpdate::parse_http_date(only).ok()
}
