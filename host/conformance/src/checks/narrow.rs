//! Keys that an extra holds to less than their mode allows.

use bucketwright_driver::{ErrorKind, feature};

use super::optional::set;
use super::rights::can_do_none;
use crate::key::{Action, CONTENT, Key};
use crate::lab::Lab;
use crate::verdict::{Checked, require};

/// Requires that a version can still be read.
pub(super) async fn still_has(key: &Key<'_>, object: &str, version: &str, after: Action<'_>) -> Checked {
    let found = key.answer(Action::ReadVersion { object, version }).await?;
    require!(found.body.as_bytes() == CONTENT, "after the key tried to {after}, the version is gone: {found}");
    Ok(())
}

pub(super) async fn keep_versions(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::KEEP_VERSIONS)?;
    let (mut bucket, mut info) = lab.new_bucket().await?;
    set(lab, &bucket, feature::VERSIONING, "true").await?;
    let granted = lab.grant(&lab.account_with(&bucket, feature::KEEP_VERSIONS)).await;
    if granted.is_err_and(|it| it.error.kind == ErrorKind::NeedsChange) && lab.description().has(feature::OBJECT_LOCK) {
        lab.note("only on a bucket with object lock, which here has no retention");
        (bucket, info) = lab.make(lab.bucket_with_lock()).await?;
    }
    let key = lab.key_with(&bucket, &info, feature::KEEP_VERSIONS).await?;
    // The key's own upload, since some stores give an uploader more rights.
    let (object, version) = ("kept", &key.writes_version("kept").await?);
    for action in [Action::Head(object), Action::List, Action::Locate, Action::WriteBytes(object, 1)] {
        key.can(action).await?;
    }
    key.can(Action::Remove(object)).await?;
    key.loses(Action::Read(object)).await?;
    for action in [
        Action::RemoveVersion { object, version, bypass: false },
        Action::RemoveVersionInBatch { object, version },
        Action::OverwriteVersion { object, version },
        Action::RemoveByForce(object),
    ] {
        key.answer(action).await?;
        still_has(&key, object, version, action).await?;
    }
    let on_the_bucket = [Action::SuspendVersioning, Action::WriteLifecycle, Action::ReplacePolicy];
    can_do_none(&key, &on_the_bucket, "with keep-versions").await
}

pub(super) async fn prefix(lab: &Lab<'_>) -> Checked {
    const PREFIX: &str = "in side+@=/";
    const INSIDE: &str = "in side+@=/deep/object";
    /// A pattern that lost the slash would cover this.
    const BESIDE: &str = "in side+@=2";
    lab.needs(feature::PREFIX)?;
    let used = lab.bucket_in_use().await?;
    used.key.can(Action::Write(BESIDE)).await?;
    let extra = format!("{}{PREFIX}", feature::PREFIX_EXTRA_START);
    let key = lab.key_with(&used.bucket, &used.info, &extra).await?;
    for action in [Action::Write(INSIDE), Action::Read(INSIDE), Action::Head(INSIDE), Action::Locate] {
        key.can(action).await.map_err(|stop| stop.during("within its prefix"))?;
    }
    let missing = key.answer(Action::Head("in side+@=/missing")).await?;
    require!(missing.status == 404, "a missing object within its prefix gives {missing}, and backup tools need 404");
    for prefix in [PREFIX, "in side+@=/deep/"] {
        let listing = key.can(Action::ListUnder(prefix)).await.map_err(|stop| stop.during("within its prefix"))?;
        require!(listing.body.contains("deep/object"), "the listing of {prefix:?} lacks the key's own object");
    }
    for object in ["probe", BESIDE] {
        let actions =
            [Action::Read(object), Action::Write(object), Action::StartUpload(object), Action::Remove(object)];
        can_do_none(&key, &actions, "outside its prefix").await?;
    }
    let listings = [Action::List, Action::ListUnder(""), Action::ListUnder("in side+@="), Action::ListVersions];
    can_do_none(&key, &listings, "outside its prefix").await?;
    used.key.can(Action::StartUpload("unfinished")).await?;
    let uploads = key.answer(Action::ListUploads).await?;
    require!(!uploads.body.contains("unfinished"), "outside its prefix: the key can list unfinished uploads");
    key.answer(Action::RemoveInBatch("probe")).await?;
    used.key.finds("probe").await.map_err(|stop| stop.during("after a delete in a batch outside the prefix"))?;

    let (object, from) = ("in side+@=/copy", &format!("/{}/probe", key.bucket()));
    let started = key.can(Action::StartUpload(object)).await?;
    let upload = started.element("UploadId").unwrap_or_default();
    key.can(Action::WritePart { object, upload }).await?;
    let copies = [Action::Copy { from, object }, Action::CopyPart { from, object, upload }];
    can_do_none(&key, &copies, "from outside its prefix").await?;
    key.can(Action::FinishUpload { object, upload }).await?;
    key.can(Action::Remove(INSIDE)).await.map(drop)
}
