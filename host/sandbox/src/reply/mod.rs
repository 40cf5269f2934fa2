//! The guest's replies as the host's types.
//!
//! Text for people is cleaned. Data that is stored and handed back cannot be altered, so it is refused instead.

mod store;

use std::time::Duration;

use bucketwright_driver::{
    BucketInfo, Credentials, Deletion, Description, Error, ErrorKind, Input, InputKind, Pairs, Presence, Usage,
    feature, is_unprintable, keys,
};
use jiff::Timestamp;

use crate::{
    bindings::{types as wit, usage::Amounts},
    limits::{KIB, Size, Violation},
    redact::{Redactor, Secrets, printable},
};

/// Fits an event, with room for what the host adds.
pub(crate) const MAX_MESSAGE: usize = 700;
const MAX_REASON: usize = 64;
const MAX_ID: usize = 2 * KIB;
const MAX_PAIRS: usize = 16 * KIB;
/// A bucket's policy and its lifecycle rules may both be long.
const MAX_SETTINGS: usize = 512 * KIB;
/// S3 takes 64 KiB of CORS rules.
const MAX_SHARED_SETTING: usize = 64 * KIB;
const MAX_LIST: usize = 128;
const MAX_DELAY: Duration = Duration::from_secs(3600);

/// The value of a successful call.
pub(crate) trait Reply {
    type Checked;

    fn check(self, admin: &Secrets) -> Result<Self::Checked, Violation>;

    /// The keys that it hands out.
    fn issued(&self) -> Option<Secrets> {
        None
    }
}

impl Reply for () {
    type Checked = ();

    fn check(self, _: &Secrets) -> Result<(), Violation> {
        Ok(())
    }
}

impl Reply for wit::Pairs {
    type Checked = Pairs;

    fn check(mut self, admin: &Secrets) -> Result<Pairs, Violation> {
        // Other people write these too, and an odd one must not keep the bucket's other settings from being managed.
        self.retain(|(key, value)| {
            let is_shared = [feature::TAGS, feature::CORS, feature::LIFECYCLE].contains(&feature::of_setting(key));
            !is_shared || check_data(key, [key.as_str(), value].into_iter(), MAX_SHARED_SETTING, &[admin]).is_ok()
        });
        check_data("settings", self.iter().flat_map(|(key, value)| [key.as_str(), value]), MAX_SETTINGS, &[admin])?;
        Ok(self.into_iter().collect())
    }
}

impl Reply for wit::BucketInfo {
    type Checked = BucketInfo;

    fn check(self, admin: &Secrets) -> Result<BucketInfo, Violation> {
        Ok(BucketInfo {
            id: id(self.id, &[admin])?,
            state: pairs("state", self.state, &[admin])?,
            details: pairs("details", self.details, &[admin])?,
        })
    }
}

impl Reply for wit::Presence {
    type Checked = Presence;

    fn check(self, admin: &Secrets) -> Result<Presence, Violation> {
        Ok(match self {
            Self::Absent => Presence::Absent,
            Self::Ours(info) => Presence::Ours(info.check(admin)?),
            Self::Unmarked(info) => Presence::Unmarked(info.check(admin)?),
            Self::Foreign(info) => Presence::Foreign(info.check(admin)?),
        })
    }
}

impl Reply for wit::Deletion {
    type Checked = Deletion;

    fn check(self, _: &Secrets) -> Result<Deletion, Violation> {
        Ok(match self {
            Self::Done => Deletion::Done,
            Self::InProgress => Deletion::InProgress,
        })
    }
}

impl Reply for Amounts {
    type Checked = Usage;

    fn check(self, _: &Secrets) -> Result<Usage, Violation> {
        Ok(Usage { bytes: self.bytes, objects: self.objects })
    }
}

impl Reply for wit::Credentials {
    type Checked = Credentials;

    fn check(self, admin: &Secrets) -> Result<Credentials, Violation> {
        let issued = self.issued().unwrap_or_default();
        // A time past the year 9999 is as good as never.
        let expires_at = self.expires_at.and_then(|seconds| Timestamp::from_second(seconds.try_into().ok()?).ok());
        Ok(Credentials {
            id: id(self.id, &[admin, &issued])?,
            state: pairs("state", self.state, &[admin, &issued])?,
            secrets: pairs("secrets", self.secrets, &[])?,
            expires_at,
        })
    }

    fn issued(&self) -> Option<Secrets> {
        // These name an account, often by the very name that the host chose, and open nothing.
        let names = [
            keys::S3_ACCESS_KEY_ID,
            keys::S3_ROLE_ARN,
            keys::GCS_ACCESS_ID,
            keys::GCS_SERVICE_ACCOUNT,
            keys::GCS_PRIVATE_KEY_NAME,
        ];
        let mut secret: Vec<_> = self.secrets.iter().filter(|(key, _)| !names.contains(&key.as_str())).collect();
        secret.sort_by_key(|(_, value)| value.len());
        // A longer reply is refused, and indexing all of it would be slow.
        let mut room = MAX_PAIRS;
        let values = secret.into_iter().map(|(key, value)| {
            let value = &value[..value.floor_char_boundary(room)];
            room -= value.len();
            // The rest of a SAS token says what it is for, and may name the account.
            let signature = value.split('&').find_map(|part| part.strip_prefix("sig="));
            signature.filter(|_| key == keys::AZURE_SAS_TOKEN).unwrap_or(value).to_owned()
        });
        Some(Secrets::new(values))
    }
}

fn id(id: String, hidden: &[&Secrets]) -> Result<String, Violation> {
    check_data("id", [id.as_str()].into_iter(), MAX_ID, hidden)?;
    Ok(id)
}

fn pairs(field: &str, pairs: wit::Pairs, hidden: &[&Secrets]) -> Result<Pairs, Violation> {
    check_data(field, pairs.iter().flat_map(|(key, value)| [key.as_str(), value]), MAX_PAIRS, hidden)?;
    Ok(pairs.into_iter().collect())
}

fn check_data<'a>(
    field: &str,
    mut texts: impl Iterator<Item = &'a str> + Clone,
    limit: usize,
    hidden: &[&Secrets],
) -> Result<(), Violation> {
    let problem = if texts.clone().map(|text| text.len().max(1)).sum::<usize>() > limit {
        format!("is larger than the fixed limit of {}", Size(limit))
    } else if texts.clone().any(|text| text.contains(is_unprintable)) {
        "holds a control character".to_owned()
    } else if texts.any(|text| hidden.iter().any(|secrets| secrets.appear_in(text))) {
        "holds a secret, and would be stored in the clear".to_owned()
    } else {
        return Ok(());
    };
    Err(Violation::BadReply(format!("`{field}` {problem}")))
}

pub(crate) fn error(error: wit::Error, redactor: Redactor<'_>) -> Error {
    let kind = match error.kind {
        wit::ErrorKind::Retry => ErrorKind::Retry,
        wit::ErrorKind::RetryAfter(seconds) => {
            ErrorKind::RetryAfter(Duration::from_secs(seconds.into()).min(MAX_DELAY))
        }
        wit::ErrorKind::NeedsChange => ErrorKind::NeedsChange,
        wit::ErrorKind::Conflict => ErrorKind::Conflict,
        wit::ErrorKind::NotFound => ErrorKind::NotFound,
        wit::ErrorKind::NotEmpty => ErrorKind::NotEmpty,
    };
    let (reason, message) = (reason(&error.reason, redactor), redactor.clean(&error.message, MAX_MESSAGE));
    Error { kind, reason, message, may_land: error.may_land }
}

/// Kubernetes takes only a word that starts with a letter as a condition's reason.
fn reason(given: &str, redactor: Redactor<'_>) -> String {
    let mut reason = Redactor { public_names: None, ..redactor }.clean(given, MAX_REASON);
    reason.retain(|character| character.is_ascii_alphanumeric());
    if !reason.starts_with(|character: char| character.is_ascii_alphabetic()) {
        reason.insert_str(0, "DriverError");
    }
    reason
}

/// `describe` is given no secret, so there is none to hide.
pub(crate) fn description(description: wit::Description) -> Result<Description, Violation> {
    let wit::Description { name, version, protocols, features, inputs } = description;
    if protocols.len().max(features.len()).max(inputs.len()) > MAX_LIST {
        return Err(Violation::BadReply(format!("a list is longer than the fixed limit of {MAX_LIST} entries")));
    }
    let word = |text: &String| printable(text, 128);
    let input = |input: &wit::Input| Input {
        name: word(&input.name),
        kind: match input.kind {
            wit::InputKind::Config => InputKind::Config,
            wit::InputKind::Secret => InputKind::Secret,
            wit::InputKind::BucketParameter => InputKind::BucketParameter,
            wit::InputKind::AccountParameter => InputKind::AccountParameter,
        },
        help: printable(&input.help, 500),
        required: input.required,
        locates_store: input.locates_store,
    };
    Ok(Description {
        name: word(&name),
        version: word(&version),
        protocols: protocols.iter().map(word).collect(),
        features: features.iter().map(word).collect(),
        inputs: inputs.iter().map(input).collect(),
        ..Description::default()
    })
}
