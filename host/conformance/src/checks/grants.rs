//! Granting and revoking.

use bucketwright_driver::{Account, Bucket, ErrorKind, Mode, Title};

use crate::key::Action;
use crate::lab::{Lab, Seen, account_by_name, by_name};
use crate::verdict::{Checked, refused, require};

pub(super) async fn works(lab: &Lab<'_>) -> Checked {
    let key = lab.bucket_in_use().await?.key;
    require!(key.can(Action::List).await?.body.contains("probe"), "the listing lacks the object that the key wrote");
    key.can(Action::StartUpload("large")).await?;
    key.can(Action::Remove("probe")).await?;
    key.loses(Action::Read("probe")).await
}

pub(super) async fn twice(lab: &Lab<'_>) -> Checked {
    let used = lab.bucket_in_use().await?;
    let mut earlier = vec![used.key];
    // More grants than the two keys that IAM allows a user.
    for again in [account_by_name(&used.account), account_by_name(&used.account), used.account.clone()] {
        let (granted, key) = lab.key(&again, &used.info).await?;
        require!(granted.id == used.account.id, "the id changed from {:?} to {:?}", used.account.id, granted.id);
        key.works().await.map_err(|stop| stop.during("after a repeated grant"))?;
        for replaced in earlier.iter().filter(|replaced| replaced.secrets != key.secrets) {
            replaced.loses(Action::List).await.map_err(|stop| stop.during("a repeated grant replaced a key"))?;
        }
        earlier.push(key);
    }
    Ok(())
}

pub(super) async fn missing_bucket(lab: &Lab<'_>) -> Checked {
    let account = lab.account(&[(&lab.bucket(), Mode::ReadWrite)]);
    refused(lab.grant(&account).await, ErrorKind::NotFound, "a grant on a missing bucket")
}

pub(super) async fn side_by_side(lab: &Lab<'_>) -> Checked {
    let old = lab.bucket_in_use().await?;
    let successor = Account { name: format!("{}0", old.account.name), ..account_by_name(&old.account) };
    let (_, new) = lab.key(&successor, &old.info).await?;
    new.finds("probe").await.map_err(|stop| stop.during("a second account"))?;
    old.key.works().await.map_err(|stop| stop.during("after a second account was granted"))?;
    lab.revoke(&old.account).await?;
    old.key.is_dead().await.map_err(|stop| stop.during("after revoke"))?;
    new.works().await.map_err(|stop| stop.during("after the other account was revoked"))
}

pub(super) async fn revoke_by_name(lab: &Lab<'_>) -> Checked {
    let used = lab.bucket_in_use().await?;
    lab.revoke(&account_by_name(&used.account)).await?;
    used.key.is_dead().await.map_err(|stop| stop.during("after a revoke by name"))?;
    lab.expect(&used.bucket, Seen::Ours, "after revoke").await?;
    let (_, next) = lab.key(&lab.account(&[(&used.bucket, Mode::ReadWrite)]), &used.info).await?;
    next.finds("probe").await.map_err(|stop| stop.during("after the object's writer was revoked"))?;
    used.key.cannot(Action::List).await.map_err(|stop| stop.during("revoked, after another account was granted"))
}

pub(super) async fn revoke_by_id(lab: &Lab<'_>) -> Checked {
    let used = lab.bucket_in_use().await?;
    lab.revoke(&Account { name: lab.account(&[]).name, ..used.account }).await?;
    used.key.is_dead().await.map_err(|stop| stop.during("after a revoke with the right id and another name"))
}

pub(super) async fn revoke_missing(lab: &Lab<'_>) -> Checked {
    let (bucket, info) = lab.new_bucket().await?;
    let (revoked, _) = lab.key(&lab.account(&[(&bucket, Mode::ReadWrite)]), &info).await?;
    lab.revoke(&revoked).await?;
    lab.revoke(&revoked).await?;
    lab.revoke(&lab.account(&[(&bucket, Mode::ReadWrite)])).await?;
    Ok(lab.revoke(&lab.account(&[(&lab.bucket(), Mode::ReadWrite)])).await?)
}

pub(super) async fn revoke_after_delete(lab: &Lab<'_>) -> Checked {
    let used = lab.bucket_in_use().await?;
    lab.delete(&used.bucket, true).await?;
    // The one view of a deleted bucket that does not come from the driver.
    used.key.loses(Action::List).await.map_err(|stop| stop.during("after delete-bucket answered done"))?;
    lab.revoke(&account_by_name(&used.account)).await?;
    // On most stores rights follow the name, so a key that was left behind would reach the next bucket to bear it.
    let (_, info) = lab.make(Bucket { title: Title::Reserved, ..by_name(&used.bucket) }).await?;
    used.key.on(&info).is_dead().await.map_err(|stop| stop.during("revoked while its bucket was gone"))
}
