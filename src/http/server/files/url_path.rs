//! From a URL's path to the name of a file, and which names may be served.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

/// Decodes a path that is empty or begins with a slash. `None` if it names nothing that is served.
pub(super) fn to_relative(url_path: &str) -> Option<PathBuf> {
    let mut segments = url_path.split('/');
    segments.next().filter(|before_the_slash| before_the_slash.is_empty())?;
    let mut path = PathBuf::with_capacity(url_path.len());
    for segment in segments.filter(|segment| !segment.is_empty()) {
        let name = percent_decode_str(segment).decode_utf8().ok()?;
        if !is_one_name(&name) {
            return None;
        }
        path.push(&*name);
    }
    is_visible(&path).then_some(path)
}

/// An encoded slash is refused, or it would get past a route that guards a part of the folder.
fn is_one_name(name: &str) -> bool {
    // Windows has a second separator, drives and streams, and ignores a name's last dots and spaces.
    let is_odd_on_windows = || name.contains(['\\', ':']) || name.ends_with(['.', ' ']);
    name != "." && !name.contains(['/', '\0']) && !(cfg!(windows) && is_odd_on_windows())
}

/// Whether `path` has plain names only: no `..`, no root, and nothing hidden such as `.git`.
pub(super) fn is_visible(path: &Path) -> bool {
    path.components().enumerate().all(|(depth, part)| match part {
        Component::Normal(name) if depth == 0 && name == ".well-known" => true,
        Component::Normal(name) => !name.as_encoded_bytes().starts_with(b"."),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mix_of_awkward_pieces_climbs_or_reaches_a_hidden_name() {
        let pieces = ["/", ".", "..", "%2e", "%2F", "%00", "%", "\\", "a", "%ff"];
        let mut accepted = 0;
        for number in 0..100_000 {
            let tail: String =
                (0..5).map(|place| pieces[number / 10_usize.pow(place) % 10]).collect();
            let Some(path) = to_relative(&format!("/{tail}")) else { continue };
            let text = path.to_str().unwrap();
            assert!(path.is_relative() && !text.contains('\0'), "{tail}");
            assert!(
                text.split(std::path::is_separator).all(|name| !name.starts_with('.')),
                "{tail}"
            );
            accepted += 1;
        }
        assert!(accepted > 100);
    }
}
