//! What little is done for an API that is being uninstalled, or that another controller still serves.

use bucketwright_api::{
    Api, Kind,
    names::{self, stored},
};

use crate::{
    adapter,
    item::Item,
    model::bucket::Bucket,
    problem::{Problem, Step},
    reason::Reason,
    reconcile::{claim::marks::set_unproven, classes::class_of, context::Context, report::warn},
};

/// Lets deleted objects go, so that their CRD can, and leaves every bucket and key on its store.
pub(crate) async fn retain_while_uninstalling(cx: &Context<'_>, mut item: Item, api: Api) -> Step<()> {
    let rules = adapter::of(api).rules();
    let kind = item.key.kind();
    let is_kind_going = cx.shared.cache.installed(kind).is_some_and(|installed| installed.terminating);
    // A Bucket or AccessRecord is the last record of something on a store, so it stays as long as its own CRD does.
    let (may_go, finalizers) = match kind {
        Kind::Claim(_) => (item.annotation(stored::DRIVER).is_some(), &[rules.claim_finalizer][..]),
        Kind::Access(_) => (item.annotation(stored::DRIVER).is_some(), &[rules.access_finalizer][..]),
        Kind::Bucket(_) => (is_kind_going && item.annotation(stored::RECORD).is_some(), rules.bucket_finalizers),
        _ => (is_kind_going, &[names::FINALIZER][..]),
    };
    if !item.is_deleting() || !may_go {
        return Ok(());
    }
    set_unproven(cx, &item, api, false);
    let bucket = Bucket::record_in(&item).ok().flatten().map(|record| record.backend.name);
    tracing::warn!(bucket, "a CRD of {} is missing or being deleted, so nothing is removed from the store", api.name());
    cx.remove_finalizers(&mut item, finalizers).await
}

/// Writes nothing but an event, and that only where someone is waiting for us.
pub(crate) async fn hold_off(cx: &Context<'_>, item: &Item, api: Api, lease: &str) -> Step<()> {
    let Kind::Claim(_) = item.key.kind() else { return Ok(()) };
    let Ok(claim) = adapter::of(api).claim(item) else { return Ok(()) };
    if claim.is_ready && !item.is_deleting() {
        return Ok(());
    }
    let Ok(class) = class_of(cx, item, api) else { return Ok(()) };
    if cx.driver_for_class(api, &class).is_err() {
        return Ok(());
    }
    let message = format!(
        "Another COSI controller holds the Lease {lease}, and two would undo each other's work. Bucketwright takes \
         over once an admin has stopped it"
    );
    let problem = Problem::new(Reason::AnotherControllerIsLive, message);
    warn(cx, item, problem.reason, &problem).await
}
