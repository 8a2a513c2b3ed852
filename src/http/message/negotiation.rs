//! Choosing a content coding by `Accept-Encoding` (RFC 9110, 12.5.3).

use super::fields::Fields;

/// The codings among `offered` that the client accepts, the best first. Of those that it likes
/// equally, the earlier in `offered` comes first.
pub(crate) fn accepted_codings<'a>(request: &Fields, offered: &[&'a str]) -> Vec<&'a str> {
    let weight = |coding| weight_of(request, coding).or_else(|| weight_of(request, "*"));
    let least = weight_of(request, "identity").unwrap_or(0.0);
    let mut accepted: Vec<_> =
        offered.iter().filter_map(|coding| Some((weight(coding)?, *coding))).collect();
    accepted.retain(|(weight, _)| *weight > 0.0 && *weight >= least);
    accepted.sort_by(|a, b| b.0.total_cmp(&a.0));
    accepted.into_iter().map(|(_, coding)| coding).collect()
}

fn weight_of(request: &Fields, coding: &str) -> Option<f32> {
    let mut members = request.get_all("accept-encoding").flat_map(|value| value.split(','));
    members.find_map(|member| {
        let (name, parameter) = member.split_once(';').unwrap_or((member, "q=1"));
        let weight = || parameter.split_once('=').and_then(|(_, it)| it.trim().parse().ok());
        name.trim().eq_ignore_ascii_case(coding).then(|| weight().unwrap_or(0.0))
    })
}
