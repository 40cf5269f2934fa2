//! The ordinary ways round a key's limits in S3. Stores that check plain reads and writes often forget one of these.

use bucketwright_driver::{Bucket, Mode, feature};

use crate::key::{Action, Key, Publicity};
use crate::lab::{InUse, Lab};
use crate::verdict::{Checked, require, skip};

/// A bucket in use, and another whose name a policy on `name*` would cover.
pub(super) async fn neighbours<'a>(lab: &'a Lab<'_>) -> Checked<(InUse<'a>, Key<'a>)> {
    let ours = lab.bucket_in_use().await?;
    let (neighbour, info) = lab.make(Bucket { name: format!("{}0", ours.bucket.name), ..lab.bucket() }).await?;
    let (_, theirs) = lab.key(&lab.account(&[(&neighbour, Mode::ReadWrite)]), &info).await?;
    theirs.works().await?;
    Ok((ours, theirs))
}

pub(super) async fn copy(lab: &Lab<'_>) -> Checked {
    let (InUse { key, .. }, theirs) = neighbours(lab).await?;
    let (own, other) = (format!("/{}/probe", key.bucket()), format!("/{}/probe", theirs.bucket()));
    // A refusal proves something only if the same request works within the bucket.
    if !key.answer(Action::Copy { from: &own, object: "copy" }).await?.succeeded() {
        skip!("the key cannot copy even within its bucket");
    }
    key.cannot(Action::Copy { from: &other, object: "copy" })
        .await
        .map_err(|stop| stop.during("from another bucket"))?;

    let started = key.can(Action::StartUpload("copy")).await?;
    let upload = started.element("UploadId").unwrap_or_default();
    if !key.answer(Action::CopyPart { from: &own, object: "copy", upload }).await?.succeeded() {
        lab.note("the key cannot copy a part even within its bucket");
    }
    key.cannot(Action::CopyPart { from: &other, object: "copy", upload })
        .await
        .map_err(|stop| stop.during("from another bucket"))
}

pub(super) async fn presigned(lab: &Lab<'_>) -> Checked {
    let (ours, theirs) = neighbours(lab).await?;
    if !ours.key.answer(Action::ReadPresigned("probe")).await?.succeeded() {
        skip!("the store takes no presigned URL");
    }
    let astray = ours.key.on_name(theirs.bucket());
    astray.cannot(Action::ReadPresigned("probe")).await.map_err(|stop| stop.during("on another bucket"))
}

/// A store may refuse an ACL or ignore it. Either way, nobody else may read.
pub(super) async fn acls(lab: &Lab<'_>) -> Checked {
    let key = lab.bucket_in_use().await?.key;
    let stays_private = async |read: Action<'_>, after: String| {
        let answer = key.answer(read).await?;
        require!(answer.refused(), "after the key tried to {after}, anyone can {read}: {answer}");
        Ok(())
    };
    for (object, how) in [("canned", Publicity::Canned), ("granted", Publicity::Grant)] {
        for action in [Action::WritePublic(object, how), Action::Publish(Some("probe"), how)] {
            key.answer(action).await?;
            for object in [object, "probe"] {
                stays_private(Action::ReadAnonymously(Some(object)), action.to_string()).await?;
            }
        }
        upload_in_parts(&key, Action::StartPublicUpload("parts", how)).await?;
        stays_private(Action::ReadAnonymously(Some("parts")), "upload a public object in parts".to_owned()).await?;
        key.answer(Action::Publish(None, how)).await?;
        stays_private(Action::ReadAnonymously(None), Action::Publish(None, how).to_string()).await?;
    }
    Ok(())
}

async fn upload_in_parts(key: &Key<'_>, start: Action<'_>) -> Checked {
    let started = key.answer(start).await?;
    let Some(upload) = started.element("UploadId") else { return Ok(()) };
    key.can(Action::WritePart { object: "parts", upload }).await?;
    key.can(Action::FinishUpload { object: "parts", upload }).await.map(drop)
}

pub(super) async fn side_doors(lab: &Lab<'_>) -> Checked {
    let (ours, theirs) = neighbours(lab).await?;
    let astray = ours.key.on_name(theirs.bucket());
    for action in [Action::ListVersions, Action::ReadTags("probe")] {
        astray.cannot(action).await.map_err(|stop| stop.during("on another bucket"))?;
    }
    changes_nothing(&astray, &theirs).await.map_err(|stop| stop.during("on another bucket"))?;
    if !lab.description().has(feature::READ_ONLY) {
        return Ok(());
    }
    let (_, reader) = lab.key(&lab.account(&[(&ours.bucket, Mode::ReadOnly)]), &ours.info).await?;
    reader.finds("probe").await?;
    changes_nothing(&reader, &ours.key).await.map_err(|stop| stop.during("read-only"))
}

/// `witness` may read the bucket.
async fn changes_nothing(key: &Key<'_>, witness: &Key<'_>) -> Checked {
    key.cannot(Action::WriteTags("probe")).await?;
    // A batch succeeds as a whole even if each delete in it is refused.
    key.answer(Action::RemoveInBatch("probe")).await?;
    witness.finds("probe").await.map_err(|stop| stop.during("after a delete in a batch"))
}
