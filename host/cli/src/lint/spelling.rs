//! "Did you mean".

use bucketwright_api::names::PREFIX;

/// Longer text is no slip of a name, and comparing it takes long.
const LONGEST: usize = 300;

/// The candidate that `written` is most likely a slip for.
pub(super) fn closest<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let (written, most) = (plain(written), (written.len() / 4).clamp(1, 3));
    let candidates = candidates.into_iter().filter(|_| written.len() <= LONGEST);
    let scored = candidates.map(|candidate| (strsim::osa_distance(&written, &plain(candidate)), candidate));
    scored.filter(|(distance, _)| *distance <= most).min().map(|(_, candidate)| candidate.to_owned())
}

/// The option that `written` is a slip for, whatever prefix it was given.
pub(super) fn closest_option<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let names: Vec<_> = known.into_iter().filter_map(|key| key.strip_prefix(PREFIX)).collect();
    let name = written.rsplit('/').next()?;
    let extended =
        || names.iter().find(|known| name.len() >= 4 && (known.starts_with(name) || name.starts_with(**known)));
    let meant = closest(name, names.iter().copied()).or_else(|| extended().map(|known| (*known).to_owned()))?;
    Some(format!("{PREFIX}{meant}")).filter(|meant| meant != written)
}

/// Like [`closest`], for names that users choose. `logs-2` is no slip for `logs-1`, nor `app-b` for `app-a`.
pub(super) fn closest_name<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let stem = |name: &str| {
        let words = name.split(['-', '.']).map(|word| word.trim_matches(|c: char| c.is_ascii_digit()));
        words.filter(|word| word.len() > 2).collect::<Vec<_>>().join("-")
    };
    closest(written, names.into_iter().filter(|name| stem(name) != stem(written)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_another_name() {
        let names = ["standard", "logs-1", "app-a", "read-write", "gold", "store-eu"];
        for (written, meant) in [
            ("standrad", Some("standard")),
            ("readwrite", Some("read-write")),
            ("Gold", Some("gold")),
            ("logs-2", None),
            ("app-b", None),
            ("store-us", None),
            ("read-only", None),
        ] {
            assert_eq!(closest_name(written, names).as_deref(), meant, "{written}");
        }
    }

    #[test]
    fn an_option_is_found_under_any_prefix() {
        let known = ["bucketwright.io/max-size", "bucketwright.io/protect"];
        for (written, meant) in [
            ("bucketwright.io/maxSize", Some(known[0])),
            ("bucketwrite.io/max-size", Some(known[0])),
            ("protected", Some(known[1])),
            ("bucketwright.io/protection", Some(known[1])),
            ("bucketwright.io/protect", None),
            ("bucketwright.io/colour", None),
        ] {
            assert_eq!(closest_option(written, known).as_deref(), meant, "{written}");
        }
    }
}
