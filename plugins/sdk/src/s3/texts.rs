//! The text settings that the S3 API itself offers, one row each.

use super::Client;
use crate::{Bucket, Error, ErrorKind, Pairs, Result, feature};

struct Row {
    key: &'static str,
    read: fn(&Client, &str) -> Result<String>,
    write: fn(&Client, &str, &str) -> Result<()>,
}

/// Tags are not here, since each has a key of its own.
const ROWS: [Row; 5] = [
    Row { key: feature::OBJECT_LOCK, read: Client::default_retention, write: Client::set_default_retention },
    Row { key: feature::ENCRYPTION, read: Client::encryption, write: Client::set_encryption },
    Row { key: feature::CORS, read: Client::cors, write: Client::set_cors },
    Row { key: feature::PUBLIC_READ, read: Client::public_read, write: Client::set_public_read },
    Row { key: feature::LIFECYCLE, read: Client::portable_rules, write: Client::set_portable_rules },
];

pub(super) fn invalid(key: &str, form: &str) -> Error {
    Error::needs_change("InvalidSetting", format!("{key} must be {form}"))
}

/// `None` if the store lacks the call, or the key lacks the right to it.
pub(super) fn if_allowed<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::NeedsChange => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Client {
    /// For [`Settings::read_text_settings`](crate::Settings::read_text_settings), with one request for each of these
    /// `features`: `tags`, `object-lock`, `encryption`, `cors`, `public-read` and `lifecycle`.
    ///
    /// A setting that the admin may not read is left out, so that only those who use it need the right.
    pub fn read_text_settings(&self, bucket: &str, features: &[&str]) -> Result<Pairs> {
        let mut found = Pairs::new();
        if features.contains(&feature::TAGS) {
            found.extend(if_allowed(self.tag_settings(bucket))?.unwrap_or_default());
        }
        for row in ROWS.iter().filter(|row| features.contains(&row.key)) {
            found.extend(if_allowed((row.read)(self, bucket))?.map(|value| (row.key.to_owned(), value)));
        }
        Ok(found)
    }

    /// For [`Settings::write_text_settings`](crate::Settings::write_text_settings), with the same features.
    pub fn write_text_settings(&self, bucket: &Bucket, changes: &[(String, String)]) -> Result<()> {
        let mut tags = Vec::new();
        for (key, value) in changes {
            match (key.strip_prefix(feature::TAG_KEY_START), ROWS.iter().find(|row| row.key == key)) {
                (Some(tag), _) => tags.push((tag, value.as_str())),
                (None, Some(row)) => (row.write)(self, bucket.id_or_name(), value)?,
                (None, None) => return Err(crate::setting::unsupported(key)),
            }
        }
        if tags.is_empty() { Ok(()) } else { self.change_tags(bucket, &tags) }
    }
}
