//! What a driver says of itself, the form of its replies, and `check`.

use std::collections::BTreeSet;

use bucketwright_driver::{Driver, ErrorKind, InputKind, Mode, Pairs, feature, keys};
use jiff::Timestamp;

use crate::key::Action;
use crate::lab::{Lab, Seen};
use crate::verdict::{CallError, Checked, fail, refused, require, skip};

const FEATURES: [&str; 8] = [
    feature::READ_ONLY,
    feature::WRITE_ONLY,
    feature::MULTI_BUCKET,
    feature::SERVICE_ACCOUNT,
    feature::CONFIGURE_BUCKET,
    feature::KEEP_VERSIONS,
    feature::PREFIX,
    feature::LIFECYCLE_UPLOADS,
];

/// The keys of credentials whose values must be kept secret.
pub(crate) const CONFIDENTIAL: [&str; 4] =
    [keys::S3_SECRET_ACCESS_KEY, keys::S3_SESSION_TOKEN, keys::AZURE_SAS_TOKEN, keys::GCS_ACCESS_SECRET];

/// The details and the secrets that an application needs.
fn needed_keys(protocol: &str) -> Option<(&'static [&'static str], &'static [&'static str])> {
    Some(match protocol {
        "s3" => (
            &[keys::S3_ENDPOINT, keys::S3_REGION, keys::S3_BUCKET, keys::S3_ADDRESSING_STYLE],
            &[keys::S3_ACCESS_KEY_ID, keys::S3_SECRET_ACCESS_KEY],
        ),
        "azure" => (&[keys::AZURE_ENDPOINT, keys::AZURE_ACCOUNT, keys::AZURE_CONTAINER], &[keys::AZURE_SAS_TOKEN]),
        "gcs" => (&[keys::GCS_PROJECT, keys::GCS_BUCKET], &[keys::GCS_ACCESS_ID, keys::GCS_ACCESS_SECRET]),
        _ => return None,
    })
}

pub(super) async fn description(lab: &Lab<'_>) -> Checked {
    let description = lab.description();
    require!(!description.name.is_empty() && !description.version.is_empty(), "the name or the version is empty");
    require!(!description.protocols.is_empty(), "no protocol is declared");
    for protocol in &description.protocols {
        require!(needed_keys(protocol).is_some(), "the protocol {protocol:?} is none of s3, azure and gcs");
    }
    for declared in &description.features {
        let is_setting = feature::is_setting(declared);
        require!(
            is_setting || FEATURES.contains(&declared.as_str()),
            "the feature {declared:?} is unknown to this host"
        );
        require!(!is_setting || description.exports_settings, "{declared} is declared, but `settings` is not exported");
    }
    for (declared, needed) in
        [(feature::KEEP_VERSIONS, feature::VERSIONING), (feature::LIFECYCLE_UPLOADS, feature::LIFECYCLE)]
    {
        require!(!description.has(declared) || description.has(needed), "{declared} is declared without {needed}");
    }
    let mut seen = BTreeSet::new();
    for input in &description.inputs {
        let name = &input.name;
        require!(seen.insert((name, input.kind as u8)), "the input {name:?} is described twice");
        require!(!input.help.trim().is_empty(), "the input {name:?} has no help text");
        require!(!name.starts_with("bucketwright.io/"), "the input {name:?} has the host's own prefix");
        require!(
            !input.locates_store || input.kind == InputKind::Config,
            "{name:?} locates the store, but is not config"
        );
    }
    Ok(())
}

pub(super) async fn replies(lab: &Lab<'_>) -> Checked {
    let (bucket, info) = lab.new_bucket().await?;
    require!(!info.id.is_empty(), "create-bucket gave an empty id");
    for protocol in &lab.description().protocols {
        let Some((details, secrets)) = needed_keys(protocol) else { continue };
        let mut account = lab.account(&[(&bucket, Mode::ReadWrite)]);
        account.protocol.clone_from(protocol);
        let granted = lab.grant(&account).await?;
        has_all(&info.details, details, "the bucket's details")?;
        has_all(&granted.secrets, secrets, "the credentials")?;
        require!(!granted.id.is_empty(), "grant gave an empty id");
        require!(granted.expires_at.is_none_or(|end| end > Timestamp::now()), "the credentials have already expired");
        for (key, secret) in
            granted.secrets.iter().filter(|(key, value)| CONFIDENTIAL.contains(&key.as_str()) && !value.is_empty())
        {
            let exposed = granted.state.values().chain([&granted.id]).any(|stored| stored.contains(secret));
            require!(!exposed, "{key} is also in the account's id or state, which are stored in the clear");
        }
    }
    if let Some(key) = CONFIDENTIAL.iter().find(|key| info.details.contains_key(**key)) {
        fail!("the bucket's details hold the credential {key}");
    }
    if let Some(style) = info.details.get(keys::S3_ADDRESSING_STYLE) {
        require!(style == "path" || style == "virtual", "the addressing style {style:?} is neither path nor virtual");
    }
    Ok(())
}

fn has_all(pairs: &Pairs, keys: &[&str], place: &str) -> Checked {
    for key in keys {
        require!(pairs.get(*key).is_some_and(|value| !value.is_empty()), "{place} lack {key}");
    }
    Ok(())
}

pub(super) async fn check(lab: &Lab<'_>) -> Checked {
    let (result, exchanges) = lab.tap.watch(lab.check()).await;
    result?;
    require!(!exchanges.is_empty(), "check succeeded without asking the store");
    match exchanges.iter().find(|exchange| exchange.changed_the_store()) {
        Some(write) => fail!("check sent {write}"),
        None => Ok(()),
    }
}

pub(super) async fn inspect(lab: &Lab<'_>) -> Checked {
    let (report, exchanges) = lab.tap.watch(lab.inspect()).await;
    let Some(report) = report? else { skip!("the driver does not export `store`") };
    if let Some(write) = exchanges.iter().find(|exchange| exchange.changed_the_store()) {
        fail!("inspect sent {write}");
    }
    report.warnings.into_iter().for_each(|warning| lab.note(warning.message));
    Ok(())
}

/// A runtime's allocator can go wrong only once replies are large enough to start its garbage collector.
pub(super) async fn large_replies(lab: &Lab<'_>) -> Checked {
    const SIZE: usize = 900_000;
    const UPLOADS: usize = 3;
    lab.tap.pad_replies(SIZE);
    let life = async {
        lab.check().await?;
        let used = lab.bucket_in_use().await?;
        for number in 0..UPLOADS {
            used.key.can(Action::StartUpload(&format!("unfinished-{number}"))).await?;
        }
        lab.revoke(&used.account).await?;
        lab.delete(&used.bucket, true).await?;
        lab.expect(&used.bucket, Seen::Absent, "after a purge").await
    };
    // A retry would hide a crash that comes only now and then.
    lab.without_retrying_crashes(life).await.map_err(|stop| stop.during(format!("with replies of {SIZE} bytes")))
}

pub(super) async fn wrong_secret(lab: &Lab<'_>) -> Checked {
    let Some(impostor) = lab.with_secrets(|secret| secret.chars().map(other_of_its_kind).collect()).await? else {
        skip!("the driver was given no secret");
    };
    let checked = impostor.check().await.map_err(|error| CallError { function: "check", error });
    refused(checked, ErrorKind::NeedsChange, "a check with wrong credentials")
}

/// Keeps hex digits hex and base64 base64, so that it is the store that objects, and not a parser.
fn other_of_its_kind(character: char) -> char {
    match character {
        'a' => 'b',
        'b'..='z' => 'a',
        '0' => '4',
        '1'..='9' => '0',
        'A' => 'E',
        'B'..='Z' => 'A',
        other => other,
    }
}
