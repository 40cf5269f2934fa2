//! The account of an ObjectBucket that an earlier provisioner orphaned. That object is the only record of it.

use bucketwright_api::Strings;
use bucketwright_driver::{self as driver, Identity, Permission, Title};

use crate::{
    audit::{Action, Entry, cause},
    memory::Operation,
    model::bucket::{Bucket, bucket_request},
    naming,
    problem::{Step, Stop},
    reconcile::{
        bucket::record::{requester_for, update_record},
        context::Context,
        lookup::{is_another_clusters, live_claim_of},
    },
};

/// Revokes the account and releases the ObjectBucket. Returns whether there was one.
pub(crate) async fn revoke_upstream_account(cx: &Context<'_>, bucket: &mut Bucket) -> Step<bool> {
    let Some(id) = &bucket.spec.account_id else { return Ok(false) };
    let is_orphan = !bucket.is_released() && live_claim_of(cx, bucket).is_none();
    if !is_orphan || bucket.is_abandoned() || is_another_clusters(cx, bucket) {
        return Ok(false);
    }
    let store = cx.store_at(&bucket.record.home).map_err(|stop| stop.and(&bucket.how_to_abandon()))?;
    store.require_deletes()?;
    let permission = Permission {
        bucket: bucket_request(&bucket.record.backend, Title::Marked),
        mode: driver::Mode::ReadWrite,
        extras: Vec::new(),
    };
    let account = driver::Account {
        name: naming::upstream_account_name(&bucket.item.uid),
        id: Some(id.clone()),
        state: bucket.spec.state.clone(),
        parameters: Strings::new(),
        protocol: store.capabilities().require_protocol("")?,
        identity: Identity::Key,
        permissions: vec![permission],
    };
    let who = requester_for(cx, bucket);
    let revoke = async {
        tracing::info!(account = id, asked_by = format!("the deletion of {}", bucket.item.key), "revoking access");
        store.revoke(&who, &account).await
    };
    let revoked = cx.call(&store, &bucket.item, (Operation::Revoke, id), revoke).await;
    revoked.map_err(|failed| Stop::from(failed).and(&bucket.how_to_abandon()))?;
    let subject = (bucket.item.key.clone(), bucket.item.uid.clone());
    let entry = Entry::of_bucket(Action::Revocation, cause::CLAIM_DELETED, subject, bucket);
    let entry = Entry { account: id.clone(), mode: "ReadWrite".to_owned(), ..entry };
    cx.audit(&entry, entry.subject.clone(), 0);
    update_record(cx, bucket, |record| record.released_at = Some(cx.now())).await.map(|()| true)
}
