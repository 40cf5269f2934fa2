//! What a BucketDriver's status should say.

use bucketwright_api::{
    Condition,
    bucket_driver::{BucketDriverStatus, Description, Input},
};
use bucketwright_driver::{self as driver, InputKind};
use jiff::Timestamp;

use super::loader::{Loaded, Outcome};

pub(super) const READY: &str = "Ready";
const SERVING: &str = "Serving";
const STORE_WARNING: &str = "StoreWarning";
const SWEEP_FAILED: &str = "SweepFailed";
pub(super) const LOADING: &str = "Loading";
pub(super) const IN_USE: &str = "InUse";

/// `stored`, brought up to date. `users` counts what keeps a deleted BucketDriver.
pub(super) fn desired(
    stored: &BucketDriverStatus,
    loaded: &Loaded,
    users: usize,
    now: Timestamp,
) -> BucketDriverStatus {
    let mut status = stored.clone();
    status.inventory = loaded.inventory.clone().or(status.inventory);
    let Some((generation, outcome)) = &loaded.outcome else { return status };
    let (mut is_ready, mut reason, mut message) = match outcome {
        // After a restart, what is stored most likely still holds.
        Outcome::Loading if stored.observed_generation == Some(*generation) => return status,
        Outcome::Loading => (false, LOADING, "the driver is being fetched, compiled and checked".to_owned()),
        Outcome::Ready => match loaded.outage() {
            Some(failure) => (false, failure.reason.as_str(), failure.message.clone()),
            None => (true, "Loaded", "the driver is loaded and passed its check".to_owned()),
        },
        Outcome::Failed(failure) => (false, failure.reason.as_str(), failure.message.clone()),
    };
    let serving = match &loaded.serving {
        Some(_) if *outcome == Outcome::Ready => (true, "Current", "the present spec serves"),
        Some(version) if version.is_good => (true, "LastGood", "the last good version keeps serving"),
        Some(_) => (true, "Unchecked", "it takes calls, though it has yet to pass its check"),
        None => (false, "NoVersion", "no version can serve"),
    };
    if !is_ready && serving.0 {
        message = format!("{}. Meanwhile {}", message.trim_end_matches('.'), serving.2);
    }
    if users > 0 {
        let waiting = format!("it is being deleted, and stays until its {users} Buckets and AccessRecords are gone");
        (reason, message) = if is_ready { (IN_USE, waiting) } else { (reason, format!("{message}; {waiting}")) };
        is_ready = false;
    }

    let condition = |type_: &str, (holds, reason, message): (bool, &str, &str)| {
        let message = &message[..message.floor_char_boundary(4000)];
        Condition::new(type_, holds, reason, message, *generation).following(&stored.conditions, now)
    };
    status.conditions = vec![condition(READY, (is_ready, reason, &message)), condition(SERVING, serving)];
    match loaded.serving.as_ref().and_then(|version| version.warnings.as_deref()) {
        Some([]) => {}
        Some(all @ [first, ..]) => {
            let messages: Vec<_> = all.iter().map(|warning| warning.message.as_str()).collect();
            status.conditions.push(condition(STORE_WARNING, (true, &first.reason, &messages.join(". "))));
        }
        // A store that is away has not been mended.
        None => status.conditions.extend(stored.conditions.iter().find(|it| it.type_ == STORE_WARNING).cloned()),
    }
    match &loaded.sweep {
        Some(Ok(())) => {}
        Some(Err(error)) => status.conditions.push(condition(SWEEP_FAILED, (true, &error.reason, &error.message))),
        None => status.conditions.extend(stored.conditions.iter().find(|it| it.type_ == SWEEP_FAILED).cloned()),
    }
    status.observed_generation = Some(*generation);
    // While nothing serves these stay as they are, or an outage at a restart would unpin the image.
    if let Some(version) = &loaded.serving {
        status.digest = Some(version.digest.clone());
        status.module_digest = Some(version.module_digest.clone());
        status.spec_hash = Some(version.spec_hash.clone());
        status.description = Some(describe(version.serving.driver.description()));
    }
    status
}

fn describe(description: &driver::Description) -> Description {
    let input = |input: &driver::Input| Input {
        name: input.name.clone(),
        kind: match input.kind {
            InputKind::Config => "config",
            InputKind::Secret => "secret",
            InputKind::BucketParameter => "bucket-parameter",
            InputKind::AccountParameter => "account-parameter",
        }
        .to_owned(),
        help: input.help.clone(),
        required: input.required,
        locates_store: input.locates_store,
    };
    Description {
        name: description.name.clone(),
        version: description.version.clone(),
        protocols: description.protocols.clone(),
        features: description.features.clone(),
        inputs: description.inputs.iter().map(input).collect(),
    }
}
