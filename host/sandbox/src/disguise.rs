//! Swaps secrets for random stand-ins, in text that has to stay usable, such as a recorded reply.

use std::{cmp::Reverse, collections::BTreeMap, sync::LazyLock};

use regex::Regex;

use crate::redact::{encodings, named_values, pattern};

/// A whole value in JSON or XML, commas and spaces too, under more names than a log needs.
static WHOLE_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let names = "(?i-u:secret|password|passphrase|token|session(?:[_-]?id)?|(?:api|private|secret)[_-]?key)";
    pattern(&format!(r#"{names}(?:" ?: ?"([^"\\]+)"|>([^<]+)</)"#))
});

/// One secret has one stand-in, wherever it appears.
#[derive(Default)]
pub struct Disguise(BTreeMap<String, String>);

impl Disguise {
    /// Anything shorter also turns up by chance, where swapping it would garble the text.
    pub const SHORTEST_SECRET: usize = 8;

    /// Returns the secret's stand-in.
    pub fn learn(&mut self, secret: &str) -> String {
        if secret.len() < Self::SHORTEST_SECRET {
            return secret.to_owned();
        }
        self.0.entry(secret.to_owned()).or_insert_with(|| stand_in(secret)).clone()
    }

    pub fn learn_as(&mut self, secret: String, stand_in: String) {
        self.0.insert(secret, stand_in);
    }

    /// Learns each value that follows a name such as `password` or `token`.
    pub fn learn_named(&mut self, text: &str) {
        named_values(text).for_each(|range| drop(self.learn(&text[range])));
        WHOLE_VALUE
            .captures_iter(text)
            .filter_map(|found| found.get(1).or(found.get(2)))
            .for_each(|value| drop(self.learn(value.as_str())));
    }

    /// `text` without the values that [`Self::learn_named`] would learn.
    pub fn blank_named(text: &str) -> String {
        let mut blanked = text.to_owned();
        for range in named_values(text).collect::<Vec<_>>().into_iter().rev() {
            blanked.replace_range(range, "…");
        }
        blanked
    }

    /// A function that swaps every secret learnt so far, also where it is escaped or encoded.
    pub fn swapper(&self) -> impl Fn(&str) -> String + use<> {
        let forms = self.0.iter().flat_map(|(secret, stand_in)| encodings(secret).into_iter().zip(encodings(stand_in)));
        let mut forms: Vec<_> = forms.filter(|(form, _)| form.len() >= Self::SHORTEST_SECRET).collect();
        // One secret may be part of another.
        forms.sort_by_key(|(form, _)| Reverse(form.len()));
        let mut seen = std::collections::HashSet::new();
        forms.retain(|(form, _)| seen.insert(form.clone()));
        move |text| {
            let swap = |text: String, (form, stand_in): &(String, String)| match text.contains(form) {
                true => text.replace(form, stand_in),
                false => text,
            };
            forms.iter().fold(text.to_owned(), swap)
        }
    }
}

/// Of the same length, and still hex or base64 if the secret was.
fn stand_in(secret: &str) -> String {
    let (digits, padding) = secret.split_at(secret.trim_end_matches('=').len());
    // In base64, the last digit before padding has bits that must be zero.
    let end = if padding.is_empty() { String::new() } else { format!("A{padding}") };
    let random =
        std::iter::repeat_with(|| fastrand::digit(16)).take((digits.len() + padding.len()).saturating_sub(end.len()));
    random.chain(end.chars()).collect()
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    #[test]
    fn a_secret_has_one_stand_in_whatever_its_form() {
        let mut disguise = Disguise::default();
        let (id, secret) = (disguise.learn("admin-id"), disguise.learn("admin-id/s3cret&"));
        disguise.learn_named(r#"{"access_token": "a-new-session", "showSecretKey": "true"}"#);
        let swapped = disguise.swapper()("admin-id admin-id%2Fs3cret%26 admin-id/s3cret&amp; a-new-session true");
        assert_eq!(swapped, format!("{id} {secret} {secret} {} true", disguise.learn("a-new-session")));
        assert!(!swapped.contains("admin") && !swapped.contains("session"), "{swapped}");
    }

    #[test]
    fn a_named_value_is_learnt_whole() {
        let (mut disguise, text) =
            (Disguise::default(), r#"{"apiKey": "abcdefgh1", "password":"ab,cd efghi"}<Session>jklmnopqr</Session>"#);
        disguise.learn_named(text);
        let swapped = disguise.swapper()(text);
        assert!(["abcdefgh1", "efghi", "jklmnopqr"].iter().all(|secret| !swapped.contains(secret)), "{swapped}");
    }

    #[test]
    fn a_key_in_base64_stays_base64() {
        for length in 30..33 {
            let stand_in = Disguise::default().learn(&BASE64_STANDARD.encode(vec![251; length]));
            assert_eq!(BASE64_STANDARD.decode(stand_in).unwrap().len(), length);
        }
    }
}
