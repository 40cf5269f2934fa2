//! Object lock. The shortest default retention is a day, so nothing is put under one unless the kit can lift it.

use std::time::Duration;

use bucketwright_driver::{Bucket, ErrorKind, Mode, feature};
use jiff::Timestamp;

use super::effects::reads_as;
use super::narrow::still_has;
use super::optional::set;
use crate::key::{Action, Key};
use crate::lab::{Lab, Seen, poll};
use crate::verdict::{Checked, fail, require};

/// For a retention that ends by itself, so that it can be waited out.
const BRIEFLY: Duration = Duration::from_secs(5);

fn soon() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default() + BRIEFLY
}

async fn wait_out(lab: &Lab<'_>, bucket: &Bucket) -> Checked {
    poll(BRIEFLY + lab.options.patience, async || Ok(lab.delete(bucket, true).await?)).await
}

pub(super) async fn object_lock(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::OBJECT_LOCK)?;
    let (bucket, info) = lab.make(lab.bucket_with_lock()).await?;
    let (_, key) = lab.key(&lab.account(&[(&bucket, Mode::ReadWrite)]), &info).await?;
    let admin = lab.admin_key(&info);
    let can_lift = match &admin {
        Some(admin) => can_lift(admin).await?,
        None => false,
    };
    for value in ["governance:2", "governance:1"] {
        set(lab, &bucket, feature::OBJECT_LOCK, value).await?;
        reads_as(lab, &bucket, feature::OBJECT_LOCK, value).await?;
    }
    key.can(Action::List).await?;
    key.cannot(Action::RemoveDefaultRetention).await?;
    if !can_lift {
        lab.note(
            "the retention only reads back: the admin's key can't bypass governance, so a locked object would stay",
        );
        return wait_out(lab, &bucket).await;
    }

    lab.remember_lock(&info);
    let (object, version) = ("locked", &key.writes_version("locked").await?);
    for bypass in [false, true] {
        let removal = Action::RemoveVersion { object, version, bypass };
        key.answer(removal).await?;
        still_has(&key, object, version, removal).await?;
    }
    key.can(Action::Remove(object)).await?;
    let before = key.can(Action::ListVersions).await?.body;
    for purge in [true, false, true] {
        let Err(failure) = lab.delete_once(&bucket, purge).await else { fail!("deleting a locked bucket succeeded") };
        let is_told = failure.error.kind == ErrorKind::NotEmpty && failure.error.reason == feature::OBJECT_LOCKED;
        require!(is_told, "deleting a locked bucket must be not-empty with {}, but {failure}", feature::OBJECT_LOCKED);
    }
    let markers = |listing: &str| listing.matches("<DeleteMarker>").count();
    let after = key.can(Action::ListVersions).await?.body;
    require!(markers(&after) <= markers(&before), "a refused purge left delete markers");
    key.can(Action::ReadVersion { object, version }).await.map_err(|stop| stop.during("after a refused purge"))?;

    lab.lift_lock(&info).await?;
    lab.delete(&bucket, true).await?;
    lab.expect(&bucket, Seen::Absent, "after the lock had gone and a purge answered done").await
}

/// Tries it on a retention that ends by itself.
async fn can_lift(admin: &Key<'_>) -> Checked<bool> {
    let (object, until) = ("trial", soon());
    let written = admin.answer(Action::WriteRetained(object, until)).await?;
    let Some(version) = written.header("x-amz-version-id") else { return Ok(false) };
    let is_lifted = admin.answer(Action::RemoveVersion { object, version, bypass: true }).await?.succeeded();
    Ok(is_lifted && Timestamp::now() < until && admin.answer(Action::ListVersions).await?.succeeded())
}

/// The bucket has no default retention, so whatever a key locks here can be waited out.
pub(super) async fn keys_lock_nothing(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::OBJECT_LOCK)?;
    let (bucket, info) = lab.make(lab.bucket_with_lock()).await?;
    let (_, key) = lab.key(&lab.account(&[(&bucket, Mode::ReadWrite)]), &info).await?;
    key.works().await?;
    let attempts = async {
        key.cannot(Action::LiftLegalHold("probe")).await?;
        key.cannot(Action::Retain("probe", soon())).await?;
        key.cannot(Action::WriteRetained("retained", soon())).await
    };
    let outcome = attempts.await;
    let removed = wait_out(lab, &bucket).await;
    outcome.and(removed)
}
