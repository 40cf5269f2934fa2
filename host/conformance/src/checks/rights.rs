//! What a granted key may and may not do.

use bucketwright_driver::{Mode, Pairs, feature, keys};

use super::isolation::neighbours;
use crate::key::{Action, Key, LIFECYCLE_RULE};
use crate::lab::{Lab, Seen, account_by_name};
use crate::verdict::{Checked, require, skip};

const READS: [Action<'_>; 2] = [Action::Read("probe"), Action::List];
const CHANGES: [Action<'_>; 3] = [Action::Write("other"), Action::StartUpload("large"), Action::Remove("probe")];

pub(super) async fn can_do_none(key: &Key<'_>, actions: &[Action<'_>], circumstances: &str) -> Checked {
    for action in actions {
        key.cannot(*action).await.map_err(|stop| stop.during(circumstances))?;
    }
    Ok(())
}

pub(super) async fn other_buckets(lab: &Lab<'_>) -> Checked {
    let (ours, theirs) = neighbours(lab).await?;
    can_do_none(&ours.key.on_name(theirs.bucket()), &[&READS[..], &CHANGES].concat(), "on another bucket").await
}

pub(super) async fn create_bucket(lab: &Lab<'_>) -> Checked {
    let used = lab.bucket_in_use().await?;
    let wanted = lab.bucket();
    lab.remember(&wanted);
    used.key.on_name(&wanted.name).cannot(Action::CreateBucket).await
}

pub(super) async fn manage_bucket(lab: &Lab<'_>) -> Checked {
    let used = lab.bucket_in_use().await?;
    used.key.can(Action::Remove("probe")).await?;
    cannot_manage(&used.key).await?;
    lab.expect(&used.bucket, Seen::Ours, "after the key's attempts").await
}

async fn cannot_manage(key: &Key<'_>) -> Checked {
    can_do_none(key, &[Action::ReplaceMark, Action::ReplacePolicy, Action::DeleteBucket], "on its own bucket").await
}

pub(super) async fn create_key(lab: &Lab<'_>) -> Checked {
    let used = lab.bucket_in_use().await?;
    let answer = used.key.attempt(Action::CreateKey).await?;
    let (Some(id), Some(secret)) = (answer.element("AccessKeyId"), answer.element("SecretAccessKey")) else {
        if !matches!(answer.status, 401 | 403) {
            skip!(
                "the store's endpoint does not serve IAM ({answer}), and the kit knows no other way to ask for a key"
            );
        }
        return Ok(());
    };
    // Some stores let every user do this, whatever its policy says.
    let secrets =
        Pairs::from([(keys::S3_ACCESS_KEY_ID.into(), id.into()), (keys::S3_SECRET_ACCESS_KEY.into(), secret.into())]);
    let further = Key::new(lab, secrets, &used.info);
    further.can(Action::List).await?;
    can_do_none(&further.on(&lab.bucket_in_use().await?.info), &READS, "a key that the key made, on another bucket")
        .await?;
    lab.revoke(&used.account).await?;
    further.is_dead().await.map_err(|stop| stop.during("a key that the key made, after revoke"))?;
    lab.note("the store lets a key make further ones; they are fenced too, and end with the account");
    Ok(())
}

pub(super) async fn read_only(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::READ_ONLY)?;
    let used = lab.bucket_in_use().await?;
    let (_, reader) = lab.key(&lab.account(&[(&used.bucket, Mode::ReadOnly)]), &used.info).await?;
    reader.finds("probe").await?;
    reader.can(Action::List).await?;
    can_do_none(&reader, &CHANGES, "read-only").await?;

    let mut demoted = account_by_name(&used.account);
    demoted.permissions.iter_mut().for_each(|permission| permission.mode = Mode::ReadOnly);
    let (_, key) = lab.key(&demoted, &used.info).await?;
    key.finds("probe").await?;
    key.loses(Action::Write("other")).await.map_err(|stop| stop.during("granted again as read-only"))
}

pub(super) async fn write_only(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::WRITE_ONLY)?;
    let used = lab.bucket_in_use().await?;
    let (_, writer) = lab.key(&lab.account(&[(&used.bucket, Mode::WriteOnly)]), &used.info).await?;
    writer.can(Action::Write("own")).await?;
    // Some stores let whoever uploaded an object do anything with it.
    let on_its_own = [Action::Read("own"), Action::Remove("own"), Action::Remove("probe")];
    can_do_none(&writer, &[&READS[..], &on_its_own].concat(), "write-only").await?;
    used.key.finds("own").await
}

pub(super) async fn multi_bucket(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::MULTI_BUCKET)?;
    let (first, second, third) = (lab.bucket_in_use().await?, lab.bucket_in_use().await?, lab.bucket_in_use().await?);
    let lesser = if lab.description().has(feature::READ_ONLY) { Mode::ReadOnly } else { Mode::ReadWrite };
    let account = lab.account(&[(&first.bucket, Mode::ReadWrite), (&second.bucket, lesser)]);
    let (account, key) = lab.key(&account, &first.info).await?;
    key.works().await.map_err(|stop| stop.during("on the first bucket"))?;
    key.on(&second.info).finds("probe").await.map_err(|stop| stop.during("on the second bucket"))?;
    if lesser == Mode::ReadOnly {
        can_do_none(&key.on(&second.info), &CHANGES, "on the second bucket, which is read-only").await?;
    }
    can_do_none(&key.on(&third.info), &READS, "on a third bucket").await?;
    lab.revoke(&account).await?;
    key.is_dead().await?;
    key.on(&second.info).is_dead().await
}

pub(super) async fn configure_bucket(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::CONFIGURE_BUCKET)?;
    let used = lab.bucket_in_use().await?;
    can_do_none(&used.key, &[Action::WriteLifecycle, Action::WriteCors], "without the extra").await?;
    used.key.can(Action::Remove("probe")).await?;

    let key = lab.configuring_key(&used.bucket, &used.info).await?;
    key.can(Action::WriteLifecycle).await?;
    require!(key.can(Action::ReadLifecycle).await?.body.contains(LIFECYCLE_RULE), "the lifecycle rule was not kept");
    if key.attempt(Action::WriteCors).await?.status == 501 {
        lab.note("the store has no CORS rules");
    } else {
        key.can(Action::WriteCors).await?;
    }
    cannot_manage(&key).await
}
