//! Makes a driver's text fit for logs, events and status.
//!
//! This guards against accidents, such as a store that echoes a request in its error. A driver that means to leak a
//! secret can always find an encoding of its own.

use std::{
    collections::HashSet,
    ops::Range,
    sync::{LazyLock, OnceLock},
};

use base64::{Engine, engine::general_purpose as b64};
use bucketwright_driver::is_unprintable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

const MASK: &str = "[redacted]";
/// This much of a secret is hidden wherever it appears, so one that was cut, wrapped or partly escaped is too.
pub(crate) const FRAGMENT: usize = 16;
/// Hiding anything shorter would garble every message and protect nothing.
const SHORTEST_SECRET: usize = 4;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The value after a telling name in a query, in JSON or in XML, and that of an `Authorization` header.
static NAMED_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?i-u:(?:secret|password|token|signature|\bsig)(?:[_-]?access)?(?:[_-]?key)?(?:\\?" ?: ?\\?"|=|>))"#,
        r#"([^"&<, ]+)|(?i-u:authorization"?: ?"?(?:basic|bearer|sharedkey|aws) )([^"<, ]+)"#,
    ))
});
static KEY_SHAPED: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z0-9+/_%-]{20,}"));

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use each")]
pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

pub(crate) fn named_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    NAMED_VALUE.captures_iter(text).filter_map(|found| Some(found.get(1).or(found.get(2))?.range()))
}

/// Secret values. Most calls produce no text, so their encodings are worked out on first use.
#[derive(Default)]
pub(crate) struct Secrets {
    values: Vec<String>,
    index: OnceLock<Index>,
}

#[derive(Default)]
struct Index {
    fragments: HashSet<[u8; FRAGMENT]>,
    short: HashSet<String>,
}

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let values = values.into_iter().filter(|value| value.len() >= SHORTEST_SECRET).collect();
        Self { values, index: OnceLock::new() }
    }

    #[must_use]
    pub fn and(self, further: &[String]) -> Self {
        Self::new(self.values.into_iter().chain(further.iter().cloned()))
    }

    pub fn contains(&self, value: &str) -> bool {
        self.values.iter().any(|secret| secret == value)
    }

    /// Whether `data` holds a secret that is too long to be there by chance.
    pub fn appear_in(&self, data: &str) -> bool {
        self.values.iter().any(|value| value.len() >= FRAGMENT && data.contains(value))
    }

    fn find(&self, text: &str, hide: &mut impl FnMut(Range<usize>)) {
        let index = self.index.get_or_init(|| {
            let mut index = Index::default();
            for form in self.values.iter().flat_map(|value| encodings(value)) {
                index.fragments.extend(form.as_bytes().array_windows());
                if (SHORTEST_SECRET..FRAGMENT).contains(&form.len()) {
                    index.short.insert(form);
                }
            }
            index
        });
        for (start, window) in text.as_bytes().array_windows().enumerate() {
            if index.fragments.contains(window) {
                hide(start..start + FRAGMENT);
            }
        }
        for (start, found) in index.short.iter().flat_map(|form| text.match_indices(form.as_str())) {
            hide(start..start + found.len());
        }
    }
}

/// The ways in which a value turns up in a request, or in a store's account of one.
pub(crate) fn encodings(value: &str) -> Vec<String> {
    let percent = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let escaped = |escape: fn(char) -> String| -> String {
        value.chars().map(|c| if "\"'&<>".contains(c) { escape(c) } else { c.into() }).collect()
    };
    let json = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let xml = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let lower_percent = percent(value).replace("%2F", "%2f").replace("%2B", "%2b").replace("%3D", "%3d");
    let mut forms = vec![
        printable(value, usize::MAX),
        percent(value),
        percent(value).replace("%20", "+"),
        percent(&percent(value)),
        lower_percent,
        json.replace('/', r"\/"),
        json,
        escaped(|c| format!("\\u{:04x}", u32::from(c))),
        xml.replace('"', "&quot;").replace('\'', "&apos;"),
        xml.replace('"', "&#34;").replace('\'', "&#39;"),
        xml,
        hex::encode(value),
        hex::encode_upper(value),
        // As in the `CanonicalRequestBytes` of an S3 signature error.
        value.bytes().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "),
    ];
    // Inside a longer text, such as `user:password`, base64 depends on where the value starts.
    for skipped in 0..3 {
        let bytes = &value.as_bytes()[skipped..];
        let whole_groups = &bytes[..bytes.len() / 3 * 3];
        forms.extend([b64::STANDARD.encode(whole_groups), b64::URL_SAFE.encode(whole_groups)]);
    }
    forms.push(b64::STANDARD.encode(value));
    forms
}

/// What to hide from the text of one call.
#[derive(Clone, Copy)]
pub(crate) struct Redactor<'a> {
    pub admin: &'a Secrets,
    pub issued: Option<&'a Secrets>,
    /// Set for a call that handles keys that it may never return. Whatever looks random is then hidden too, apart from
    /// these names.
    pub public_names: Option<&'a [String]>,
}

impl Redactor<'_> {
    /// One printable line of about `limit` bytes at most, without secrets.
    pub fn clean(&self, text: &str, limit: usize) -> String {
        // Cut generously first, so that a secret across the limit is still recognised.
        let text = printable(text, limit + 4 * FRAGMENT);
        let mut hidden = vec![false; text.len()];
        let mut hide = |range: Range<usize>| hidden[range].fill(true);
        // What that cut left of a secret is too short to recognise, and masks may shrink the text enough to show it.
        if text.len() > limit + 3 * FRAGMENT {
            hide(text.len() - FRAGMENT - '…'.len_utf8()..text.len());
        }
        for secrets in [Some(self.admin), self.issued].into_iter().flatten() {
            secrets.find(&text, &mut hide);
        }
        named_values(&text).for_each(&mut hide);
        if let Some(names) = self.public_names {
            let rest = names.iter().fold(text.clone(), |rest, name| rest.replace(name, &" ".repeat(name.len())));
            KEY_SHAPED.find_iter(&rest).filter(|word| looks_random(word.as_str())).for_each(|word| hide(word.range()));
        }

        let mut cleaned = String::with_capacity(text.len());
        let mut masking = false;
        for (at, character) in text.char_indices() {
            match (hidden[at], masking) {
                (true, true) => {}
                (true, false) => cleaned.push_str(MASK),
                (false, _) => cleaned.push(character),
            }
            masking = hidden[at];
        }
        printable(&cleaned, limit)
    }
}

/// Tells a generated key from a path or a CamelCase code, by how often it switches between kinds of character.
fn looks_random(word: &str) -> bool {
    let switches = word.as_bytes().array_windows().filter(|[a, b]| {
        let digit_and_letter = a.is_ascii_digit() != b.is_ascii_digit();
        let hump = a.is_ascii_lowercase() && b.is_ascii_uppercase();
        a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric() && (digit_and_letter || hump)
    });
    switches.count() * 5 >= word.len() || word.split(['/', '-', '_']).any(|part| part.len() >= 40)
}

/// `text` on one line, without control characters, and cut after `limit` bytes.
pub(crate) fn printable(text: &str, limit: usize) -> String {
    let mut line = String::new();
    let spaced = text.trim().chars().map(|c| if matches!(c, '\n' | '\t') { ' ' } else { c });
    for character in spaced.filter(|c| !is_unprintable(*c)) {
        if line.len() + character.len_utf8() > limit {
            line.push('…');
            break;
        }
        line.push(character);
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "wJalr/XUtn+FEMI&K7<MD=ENG\"bPx";

    fn clean(secret: &str, text: &str) -> String {
        let admin = Secrets::new([secret.to_owned()]);
        Redactor { admin: &admin, issued: None, public_names: None }.clean(text, 200)
    }

    #[test]
    fn a_secret_is_hidden_in_every_form_that_a_store_echoes() {
        for form in [
            SECRET,
            "wJalr%2FXUtn%2BFEMI%26K7%3CMD%3DENG%22bPx",
            "wJalr%252FXUtn%252BFEMI%2526K7%253CMD%253DENG%2522bPx",
            r#"wJalr\/XUtn+FEMI&K7<MD=ENG\"bPx"#,
            "wJalr/XUtn+FEMI&amp;K7&lt;MD=ENG&#34;bPx",
            &SECRET.bytes().map(|byte| format!("{byte:x}")).collect::<Vec<_>>().join(" "),
            "wJalr/XUtn\u{0}+FEMI&K7<MD=ENG\"bPx",
            &SECRET[..20],
            &b64::STANDARD.encode(SECRET),
        ] {
            assert_eq!(clean(SECRET, &format!("got {form} from you")), "got [redacted] from you", "{form}");
        }
    }

    #[test]
    fn a_secret_inside_longer_base64_is_hidden_at_any_offset() {
        for user in ["a:", "ab:", "abc:"] {
            let cleaned = clean(SECRET, &b64::STANDARD.encode(format!("{user}{SECRET}")));
            assert!(cleaned.contains(MASK) && cleaned.len() <= MASK.len() + 12, "{cleaned}");
        }
    }

    #[test]
    fn short_secrets_are_hidden_whole_and_tiny_ones_not_at_all() {
        assert_eq!(clean("hunter2", "hunter2 is no hunter"), "[redacted] is no hunter");
        assert_eq!(clean("a", "a bad day"), "a bad day");
    }

    #[test]
    fn a_secret_across_the_limit_leaves_nothing() {
        let cleaned = clean(SECRET, &format!("{}{SECRET}", ".".repeat(192)));
        assert!(!cleaned.contains("wJ") && cleaned.len() <= 203, "{cleaned}");
    }

    #[test]
    fn a_secret_that_masks_bring_within_the_limit_leaves_nothing() {
        for length in 220..260 {
            let cleaned = clean(SECRET, &format!("token={} {SECRET} and more", "x".repeat(length)));
            assert!(!cleaned.contains("wJ"), "{cleaned}");
        }
    }

    #[test]
    fn values_with_telling_names_are_hidden() {
        for (text, expected) in [
            ("<SecretAccessKey>abc</SecretAccessKey>", "<SecretAccessKey>[redacted]</SecretAccessKey>"),
            (r#"{"secret_key": "abc", "user": "u"}"#, r#"{"secret_key": "[redacted]", "user": "u"}"#),
            ("/admin/user?secret-key=abc&uid=u", "/admin/user?secret-key=[redacted]&uid=u"),
            ("sv=2021&sig=abc%3D", "sv=2021&sig=[redacted]"),
            ("Authorization: Bearer abc", "Authorization: Bearer [redacted]"),
            ("the secret is wrong: check secretAccessKey", "the secret is wrong: check secretAccessKey"),
        ] {
            assert_eq!(clean(SECRET, text), expected);
        }
    }

    #[test]
    fn a_key_that_was_never_returned_is_hidden_by_its_look() {
        let (admin, names) = (Secrets::default(), ["ba-3f9a1c2e7b4d4e0f9a1c2e7b-1".to_owned()]);
        let redactor = Redactor { admin: &admin, issued: None, public_names: Some(&names) };
        let kept = format!("XMinioAdminInvalidSecretKey at /minio/admin/v3/add-user for {}:", names[0]);
        let cleaned = redactor.clean(&format!("{kept} je7MtGbClwBF/2Zp9Utk/h3yCo8nvbEXAMPLEKEY"), 200);
        assert_eq!(cleaned, format!("{kept} [redacted]"));
    }

    #[test]
    fn text_is_one_bounded_line() {
        assert_eq!(printable("a\x1b[2J\r\nb\u{202e}c\n", 20), "a[2J bc");
        assert_eq!(printable("ééé", 5), "éé…");
    }
}
