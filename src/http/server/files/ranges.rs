//! Reading a `Range` field (RFC 9110, 14.1 and 14.2).

use std::ops::Range;

/// A request for more parts than this gets the whole file, which costs less to send.
const MAX_RANGES: usize = 32;

/// The parts that `field` asks for of a file of `length` bytes. No two of them overlap, so they
/// never add up to more than the file. There are none if all lie past its end.
///
/// `None` means that the field is to be ignored.
pub(super) fn parse(field: &str, length: u64) -> Option<Vec<Range<u64>>> {
    let (_, list) = field.split_once('=').filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes"))?;
    let members = list.split(',').map(str::trim).filter(|member| !member.is_empty());
    let mut ranges = members
        .take(MAX_RANGES + 1)
        .map(|member| parse_one(member, length))
        .collect::<Option<Vec<_>>>()?;
    // No part of an empty file can be described, but all of it can be sent.
    if ranges.is_empty() || ranges.len() > MAX_RANGES || length == 0 {
        return None;
    }
    ranges.retain(|range| !range.is_empty());
    let merged = merge(ranges.clone());
    // The client's order is kept where it can be.
    Some(if merged.len() < ranges.len() { merged } else { ranges })
}

fn parse_one(member: &str, length: u64) -> Option<Range<u64>> {
    match member.split_once('-')? {
        ("", suffix) => Some(length.saturating_sub(number(suffix)?)..length),
        (first, "") => Some(number(first)?..length),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..last.saturating_add(1).min(length))
        }
    }
}

/// A number that is too large to hold is still past the end of any file.
fn number(text: &str) -> Option<u64> {
    let is_decimal = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_decimal.then(|| text.parse().unwrap_or(u64::MAX))
}

fn merge(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn each_byte_that_is_asked_for_is_sent_once(
            asked in prop::collection::vec((0..60_u64, 0..20_u64), 1..8),
            length in 1..50_u64,
        ) {
            let list: Vec<_> = asked.iter().map(|(at, more)| format!("{at}-{}", at + more)).collect();
            let ranges = parse(&format!("bytes={}", list.join(", ")), length).unwrap();
            let mut sent: Vec<_> = ranges.into_iter().flatten().collect();
            sent.sort_unstable();
            let is_asked = |byte: &u64| asked.iter().any(|(at, more)| (*at..=at + more).contains(byte));
            prop_assert_eq!(sent, (0..length).filter(is_asked).collect::<Vec<_>>());
        }

        #[test]
        fn no_field_gives_a_range_outside_the_file(list in "([0-9]{0,22}[-, +]){0,5}", length: u64) {
            let ranges = parse(&format!("bytes={list}"), length).unwrap_or_default();
            prop_assert!(ranges.iter().all(|range| range.start < range.end && range.end <= length));
        }
    }
}
