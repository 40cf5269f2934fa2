//! Showing a tenant its own bucket and key.

use std::time::Duration;

use bucketwright_api::{
    Api, Kind,
    names::stored,
    record::{AccessRecord, Origin},
    summary::{KeyHolder, KeySummary, Summary},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    audit::{bucket_list, mode_list},
    cache::{SummaryPlace, index::Topic},
    decide::protection::refuse_if_paused,
    item::Item,
    json::merge_patch,
    model::{
        bucket::Bucket,
        record::{Record, is_pending},
    },
    options::settings,
    reconcile::{access::record::record_of, context::Context, lookup::recorded_bucket},
};

/// The claim must stay small enough to write.
const MOST_HOLDERS: usize = 64;

/// Keeps the annotation up to date where the CRD has no other place, and otherwise gives the patch for `status.summary`.
///
/// It is a courtesy, so a write that fails stops nothing.
pub(crate) async fn show_summary(cx: &Context<'_>, item: &mut Item, status: &Value) -> Option<Value> {
    let (place, api) = (cx.shared.cache.summary_place(item.key.kind())?, item.key.kind().api()?);
    let summary = Some(summarize(cx, item, api)).filter(|summary| *summary != Summary::default()).map(|it| json!(it));
    let text = summary.as_ref().filter(|_| place == SummaryPlace::Annotation).map(Value::to_string);
    if !item.is_deleting()
        && refuse_if_paused(item).is_ok()
        && let Err(stop) = cx.annotate(item, stored::SUMMARY, text.as_deref()).await
    {
        tracing::debug!(?stop, "could not write the summary");
        cx.poll(item.creation_timestamp.unwrap_or_default(), Duration::from_secs(1));
    }
    let summary = summary.unwrap_or_default();
    (place == SummaryPlace::Status && summary != status["summary"]).then(|| merge_patch(&status["summary"], &summary))
}

fn summarize(cx: &Context<'_>, item: &Item, api: Api) -> Summary {
    let bound = (item.key.kind() == Kind::Claim(api)).then(|| recorded_bucket(cx, item, api)).flatten();
    let bucket = bound.filter(Bucket::was_made);
    let mut summary = bucket.map(|bucket| of_bucket(cx, item, &bucket)).unwrap_or_default();
    let record = (item.key.kind() == api.access()).then(|| record_of(cx, item).ok()?).flatten();
    if let Some(record) = record.filter(|record| !record.item.is_deleting()) {
        summary.key = of_key(&record);
        if summary.key.is_some() && summary.bucket.is_empty() {
            summary.bucket = bucket_list(&record.spec);
        }
    }
    summary
}

fn of_bucket(cx: &Context<'_>, claim: &Item, bucket: &Bucket) -> Summary {
    Summary {
        bucket: bucket.record.backend.name.clone(),
        deletion_policy: if bucket.is_to_be_destroyed() { "Delete" } else { "Retain" }.to_owned(),
        undo_window: bucket.undo_window().unwrap_or_default().to_owned(),
        protected: bucket.is_protected(Some(claim)),
        settings: settings::in_force(&bucket.record.settings),
        // A bucket that a class names holds other tenants' data too.
        usage: bucket.usage().filter(|_| bucket.record.backend.origin != Origin::Shared),
        shared_with: consumers(cx, bucket),
        key: None,
    }
}

fn consumers(cx: &Context<'_>, bucket: &Bucket) -> Vec<KeyHolder> {
    let holder = |item: &Item| {
        let AccessRecord { spec } = item.object.parse().ok()?;
        let mut grants = spec.grants.iter().filter(|grant| grant.bucket == bucket.item.name);
        let grant = grants.find(|grant| grant.backend.name == bucket.record.backend.name)?;
        let (mode, prefix) = (grant.mode, grant.scope.prefix.clone());
        (!spec.accounts.is_empty()).then_some(KeyHolder {
            namespace: spec.access.namespace,
            name: spec.access.name,
            mode,
            prefix,
        })
    };
    let mut holders: Vec<_> = cx.find(Topic::ConsumersOfBucket(&bucket.item.key)).iter().filter_map(holder).collect();
    holders.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    holders.truncate(MOST_HOLDERS);
    holders
}

fn of_key(record: &Record) -> Option<KeySummary> {
    let (current, scope) = (record.current()?, &record.spec.grants.first()?.scope);
    let whole = |time: Timestamp| Timestamp::from_second(time.as_second()).unwrap_or(time);
    let older = record.spec.accounts.iter().filter(|it| *it != current && !is_pending(it) && it.doubt_until.is_none());
    Some(KeySummary {
        mode: mode_list(&record.spec),
        prefix: scope.prefix.clone(),
        keeps_versions: scope.keeps_versions,
        issued_at: whole(current.issued_at),
        expires_at: current.expires_at.map(whole),
        older_alive: older.count(),
    })
}
