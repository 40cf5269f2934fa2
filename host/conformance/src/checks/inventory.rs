//! The `inventory` interface.

use std::collections::BTreeSet;

use bucketwright_driver::{ListedAccount, ListedBucket, Marking, Page};

use crate::lab::Lab;
use crate::verdict::{Called, Checked, require, skip};

/// The entries of every page.
async fn all<T>(list: impl AsyncFn(Option<&str>) -> Called<Option<Page<T>>>) -> Checked<Vec<T>> {
    let (mut entries, mut cursor, mut seen) = (Vec::new(), None::<String>, BTreeSet::new());
    loop {
        let Some(page) = list(cursor.as_deref()).await? else { skip!("the driver does not export `inventory`") };
        entries.extend(page.entries);
        let Some(next) = page.next else { return Ok(entries) };
        require!(seen.insert(next.clone()), "the listing never ends: the cursor {next:?} came twice");
        cursor = Some(next);
    }
}

async fn all_buckets(lab: &Lab<'_>) -> Checked<Vec<ListedBucket>> {
    all(async |cursor| lab.list_buckets(cursor).await).await
}

async fn all_accounts(lab: &Lab<'_>) -> Checked<Vec<ListedAccount>> {
    all(async |cursor| lab.list_accounts(cursor).await).await
}

pub(super) async fn buckets(lab: &Lab<'_>) -> Checked {
    let list = async || all_buckets(lab).await;
    list().await?;
    let (bucket, info) = lab.new_bucket().await?;
    let find = async || -> Checked<_> { Ok(list().await?.into_iter().find(|listed| listed.name == bucket.name)) };
    let is_listed = async || {
        let found = find().await?;
        require!(found.is_some(), "a new bucket is not listed");
        for listed in found.iter() {
            let id = listed.id.as_ref().unwrap_or(&listed.name);
            require!(*id == info.id, "create-bucket gave the id {:?}, and the listing {id:?}", info.id);
            let is_true = listed.marking == Marking::Unknown || listed.marking == Marking::Marked(bucket.mark.clone());
            require!(is_true, "our bucket is listed as {:?}", listed.marking);
        }
        Ok(())
    };
    lab.eventually(is_listed).await?;
    lab.delete(&bucket, false).await?;
    let is_gone = async || {
        require!(find().await?.is_none(), "a deleted bucket is still listed");
        Ok(())
    };
    lab.eventually(is_gone).await
}

pub(super) async fn accounts(lab: &Lab<'_>) -> Checked {
    let list = async || all_accounts(lab).await;
    list().await?;
    let account = lab.bucket_in_use().await?.account;
    let agrees = async |exists: bool| {
        let found = list().await?.into_iter().find(|listed| Some(&listed.id) == account.id.as_ref());
        require!(found.is_some() == exists, "the account is {}listed", if exists { "not " } else { "still " });
        let name = found.and_then(|listed| listed.name);
        require!(name.as_ref().is_none_or(|name| *name == account.name), "the account is listed as {name:?}");
        require!(lab.has_account(&account).await? == Some(exists), "has-account does not answer {exists}");
        Ok(())
    };
    lab.eventually(async || agrees(true).await).await.map_err(|stop| stop.during("after grant"))?;
    lab.revoke(&account).await?;
    lab.eventually(async || agrees(false).await).await.map_err(|stop| stop.during("after revoke"))
}

pub(super) async fn leaks(lab: &Lab<'_>) -> Checked {
    let is_clean = async || {
        let buckets = all_buckets(lab).await?.into_iter().map(|bucket| bucket.name);
        let accounts = all_accounts(lab).await?.into_iter().map(|account| account.name.unwrap_or(account.id));
        let left: Vec<_> = buckets.chain(accounts).filter(|name| name.contains(lab.run_prefix())).collect();
        require!(left.is_empty(), "after everything was revoked and deleted, the store still has {}", left.join(", "));
        Ok(())
    };
    lab.eventually(is_clean).await
}
