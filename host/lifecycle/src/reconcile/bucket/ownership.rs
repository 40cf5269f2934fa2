//! Whose a bucket on the store is, and marking it as ours again when an admin says so.

use bucketwright_api::{
    names::admin,
    record::{Origin, Trouble},
};
use bucketwright_driver::{BucketInfo, Error, ErrorKind, Presence, Title};

use crate::{
    memory::Operation,
    model::bucket::Bucket,
    naming,
    problem::{Problem, Step},
    reason::Reason,
    reconcile::{
        bucket::record::{request_for, take_reply, update_record},
        context::Context,
        lookup::is_another_clusters,
    },
    store::calls::Store,
};

const TROUBLES: [Trouble; 3] = [Trouble::Missing, Trouble::Unmarked, Trouble::Foreign];

fn reason_for(trouble: Trouble) -> String {
    format!("Bucket{trouble:?}")
}

/// Whether what the store holds under `name` is the bucket that we recorded.
///
/// A bad answer counts as a failed call, so that asking again backs off.
pub(crate) fn verify_ownership(presence: Presence, name: &str, origin: Origin) -> Result<BucketInfo, Error> {
    let (kind, trouble) = match presence {
        Presence::Absent => (ErrorKind::NotFound, Trouble::Missing),
        Presence::Unmarked(_) if origin.is_made_by_us() => (ErrorKind::Conflict, Trouble::Unmarked),
        Presence::Foreign(_) if origin.is_made_by_us() => (ErrorKind::Conflict, Trouble::Foreign),
        Presence::Ours(info) | Presence::Unmarked(info) | Presence::Foreign(info) => return Ok(info),
    };
    let message = format!("{name} is no longer the claim's bucket. The claim's events say what to do");
    Err(Error::new(kind, reason_for(trouble), message))
}

/// What [`verify_ownership`] found, if the error is its own.
fn trouble_in(error: &Error) -> Option<Trouble> {
    TROUBLES.into_iter().find(|trouble| error.reason == reason_for(*trouble))
}

impl Bucket {
    pub(crate) fn problem_for(&self, trouble: Trouble) -> Problem {
        let (name, adopt) = (&self.record.backend.name, self.annotate_command(admin::ADOPT));
        let is_ours = self.record.backend.origin.is_made_by_us();
        match trouble {
            Trouble::Missing if is_ours || self.record.backend.id.is_some() => Problem::new(
                Reason::BucketMissing,
                format!(
                    "The bucket {name} is not on the store, and no empty one is made in its place. Delete the claim, or \
                     have an admin put the bucket back and run: {adopt}"
                ),
            ),
            Trouble::Missing => Problem::new(
                Reason::BucketMissing,
                format!(
                    "The bucket {name} is not on the store. An admin must make it there, or correct {}",
                    self.item.key
                ),
            ),
            Trouble::Unmarked | Trouble::Foreign => Problem::new(
                Reason::BucketNotOurs,
                format!(
                    "The bucket {name} {}, so it gets no new keys and is not deleted. If it is this claim's bucket, an \
                     admin confirms that with: {adopt}",
                    if trouble == Trouble::Foreign { "carries another owner's mark" } else { "has lost our mark" }
                ),
            ),
        }
    }
}

/// Asks the store whether the bucket is there and ours, and records the answer.
pub(crate) async fn look_for(cx: &Context<'_>, store: &Store, bucket: &mut Bucket) -> Step<BucketInfo> {
    let (who, request) = request_for(cx, bucket, Title::Marked);
    let origin = bucket.record.backend.origin;
    let look = async { verify_ownership(store.get_bucket(&who, &request).await?, &request.name, origin) };
    let failed = match cx.call(store, &bucket.item, (Operation::Get, ""), look).await {
        Ok(info) => return keep_reply(cx, bucket, &info).await.map(|()| info),
        Err(failed) => failed,
    };
    let Some(trouble) = trouble_in(&failed.error).or(bucket.record.trouble) else { return Err(failed.into()) };
    update_record(cx, bucket, |record| record.trouble = Some(trouble)).await?;
    Err(bucket.problem_for(trouble).into())
}

pub(crate) async fn keep_reply(cx: &Context<'_>, bucket: &mut Bucket, info: &BucketInfo) -> Step<()> {
    update_record(cx, bucket, |record| {
        take_reply(&mut record.backend, info);
        record.trouble = None;
    })
    .await
}

/// Puts our mark back on a bucket that an admin vouches for.
pub(crate) async fn remark_on_request(cx: &Context<'_>, store: &Store, bucket: &mut Bucket) -> Step<()> {
    if !bucket.is_vouched_for() {
        return Ok(());
    }
    if bucket.record.backend.id.is_some() {
        find_again(cx, store, bucket).await?;
    }
    if bucket.record.backend.origin.is_made_by_us() && !is_another_clusters(cx, bucket) {
        let mark = bucket.record.backend.mark.clone();
        write_mark(cx, store, bucket, &mark).await?;
    }
    cx.remember(&bucket.item, |memory| memory.backoffs.clear());
    cx.annotate(&mut bucket.item, admin::ADOPT, None).await
}

/// A bucket that was deleted and put back has its old name and a new id.
async fn find_again(cx: &Context<'_>, store: &Store, bucket: &mut Bucket) -> Step<()> {
    let (who, mut request) = request_for(cx, bucket, Title::Adopted);
    let look = async {
        let mut presence = store.get_bucket(&who, &request).await?;
        if matches!(presence, Presence::Absent) {
            request.id = None;
            presence = store.get_bucket(&who, &request).await?;
        }
        verify_ownership(presence, &request.name, Origin::Adopted)
    };
    match cx.call(store, &bucket.item, (Operation::Get, "adopt"), look).await {
        Ok(info) => update_record(cx, bucket, |record| take_reply(&mut record.backend, &info)).await,
        Err(failed) if trouble_in(&failed.error).is_some() => Err(bucket.problem_for(Trouble::Missing).into()),
        Err(failed) => Err(failed.into()),
    }
}

async fn write_mark(cx: &Context<'_>, store: &Store, bucket: &Bucket, mark: &str) -> Step<()> {
    let (who, mut request) = request_for(cx, bucket, Title::Adopted);
    request.mark = mark.to_owned();
    cx.call(store, &bucket.item, (Operation::Mark, ""), store.create_bucket(&who, &request)).await?;
    tracing::info!(bucket = request.name, mark, "marked the bucket");
    Ok(())
}

/// Records what an admin has confirmed on the BucketDriver: that the store has moved, or that this cluster owns it.
pub(crate) async fn follow_driver(cx: &Context<'_>, bucket: &mut Bucket) -> Step<()> {
    let Ok(store) = cx.store_at(&bucket.record.home) else { return Ok(()) };
    let takes_over = is_another_clusters(cx, bucket) && store.is_taken_over_by(cx.cluster_uid());
    let mut mark = bucket.record.backend.mark.clone();
    if takes_over && bucket.record.backend.origin.is_made_by_us() {
        mark = fence(cx, &store, bucket).await?;
    }
    update_record(cx, bucket, |record| {
        store.location().clone_into(&mut record.home.store);
        if takes_over {
            (record.home.cluster, record.backend.mark) = (cx.cluster_uid().to_owned(), mark);
            record.created |= record.released_at.is_none();
        }
    })
    .await
}

/// Replaces the other cluster's mark with ours, so that tearing that cluster down can't delete the bucket.
async fn fence(cx: &Context<'_>, store: &Store, bucket: &Bucket) -> Step<String> {
    let (who, request) = request_for(cx, bucket, Title::Marked);
    let mark = naming::mark(cx.cluster_uid(), request.mark.rsplit('.').next().unwrap_or_default());
    let presence = cx.call(store, &bucket.item, (Operation::Get, "takeover"), store.get_bucket(&who, &request));
    // Anything else is marked already, or is trouble that the next look reports.
    if let Presence::Ours(_) = presence.await? {
        write_mark(cx, store, bucket, &mark).await?;
    }
    Ok(mark)
}
