//! Giving a granted access a key that covers one more claim. Taking a claim away ends keys, and so is in `enforce`.

use bucketwright_api::{Api, record::Stage};

use crate::{
    audit::cause,
    decide::authorize::authorize,
    item::Item,
    model::record::{Record, set_rights},
    problem::{Step, Stop},
    reconcile::{
        access::{
            evidence::gather,
            first_grant::further_grants,
            keys::read_details,
            record::{add_account, record_of, save},
        },
        context::Context,
    },
};

/// Records the new grants together with the account that will have them. It is then a rotation like any other.
pub(crate) async fn add_further_claims(cx: &Context<'_>, access: &Item, api: Api) -> Step<()> {
    let extended = || -> Step<Option<Record>> {
        let Some(mut record) = record_of(cx, access)? else { return Ok(None) };
        let Ok(store) = cx.store_at(&record.spec.home) else { return Ok(None) };
        let added = further_grants(cx, access, api, &store, &record.spec.grants)?;
        let is_ready = record.current().is_some() && record.pending().is_none() && !record.item.is_deleting();
        record.spec.grants.extend(added);
        Ok((is_ready && record.spec.grants != record.saved.grants).then_some(record))
    };
    let Some(first_look) = extended()? else { return Ok(()) };
    let lock = cx.lock(first_look.bucket_names()).await;
    // A claim may have been deleted while we waited for the lock.
    let mut record =
        extended()?.filter(|record| record.bucket_names().iter().all(|name| lock.covers(name))).ok_or(Stop::Again)?;
    let (store, first) = (cx.store_at(&record.spec.home)?, record.saved.grants.len());
    let (mut evidence, request) = gather(cx, access, &record.spec, Some(&store), true);
    evidence.buckets.iter_mut().skip(first).for_each(|bucket| bucket.granted = None);
    let authorization = authorize(&evidence, &request)?;
    set_rights(&mut record.spec, first, authorization.modes(), authorization.scopes());
    read_details(cx, &store, access, &mut record.spec).await?;
    add_account(cx, &mut record.spec, Stage::Issuing);
    record.pending_mut().into_iter().for_each(|account| account.issued_for = Some(cause::FURTHER_CLAIMS.to_owned()));
    save(cx, &mut record).await.and(Err(Stop::Again))
}
