//! May this bucket go?

use bucketwright_api::{
    Key, Kind,
    names::{admin, option},
    record::Origin,
};
use bucketwright_driver::{self as driver, Title};
use jiff::Timestamp;

use crate::{
    decide::{
        namesake::{Namesake, Sameness, sameness},
        protection::{refuse_if_misplaced, refuse_if_protected, refuse_if_stray, strays_among},
    },
    item::Item,
    model::bucket::{Bucket, bucket_request},
    options::{self, policies::Disposal},
    problem::{Problem, Step, Stop},
    reason::Reason,
    time::{ServerTime, later},
};

type Condition = fn(&PurgeFacts<'_>) -> Result<(), Refusal>;

/// All of these must hold, and the first that doesn't decides. `docs/guarantees.md` has the same list.
const CONDITIONS: [Condition; 15] = [
    deletion_was_requested,
    api_is_not_being_uninstalled,
    nothing_is_paused_or_protected,
    every_key_is_revoked,
    no_admin_has_abandoned_it,
    policy_is_delete,
    this_cluster_owns_it,
    class_is_understood,
    undo_window_is_over,
    bucket_object_is_deleted,
    every_bucket_and_class_is_listed,
    nothing_else_may_mean_the_same_data,
    spec_and_record_name_one_bucket,
    driver_points_at_its_store,
    no_earlier_call_may_take_effect,
];

/// Decides whether a bucket's data may be destroyed. The store makes the last check: that the bucket carries our mark.
pub(crate) fn authorize_purge(facts: &PurgeFacts<'_>) -> Result<Purge, Refusal> {
    CONDITIONS.iter().try_for_each(|condition| condition(facts))?;
    let bucket = facts.bucket;
    let title = match bucket.was_made() {
        _ if bucket.is_vouched_for() => Title::Adopted,
        true => Title::Marked,
        false => Title::Reserved,
    };
    Ok(Purge { bucket: bucket_request(&bucket.record.backend, title), may_empty: disposal(facts)?.may_purge })
}

/// Leave to delete one bucket. Only [`authorize_purge`] can make this, and the call needs it.
#[derive(Debug)]
pub(crate) struct Purge {
    bucket: driver::Bucket,
    may_empty: bool,
}

/// What to do instead.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// Change nothing until this is settled.
    Hold(Stop),
    /// Keep the data, and the Bucket as its record. With a time, ask again then.
    Release { delete_at: Option<Timestamp> },
    /// Delete the Bucket object, which binds it for good, and ask again.
    DeleteObject,
    /// Keep the data for this reason, and let the Bucket go.
    Leave(String),
}

/// The Bucket, its claim, its CRD and the time are read live. The rest is from the cache.
pub(crate) struct PurgeFacts<'a> {
    pub bucket: &'a Bucket,
    /// The very claim that the Bucket records, if it exists.
    pub claim: Option<&'a Item>,
    /// The claim vanished just as it got its finalizer, before it was ever ready.
    pub claim_vanished: bool,
    pub is_being_uninstalled: bool,
    /// `None` where no undo window can begin or end.
    pub time: Option<ServerTime>,
    pub cluster: &'a str,
    /// The accesses of the claim's own namespace.
    pub accesses: Vec<Item>,
    pub keys_revoked: Step<()>,
    /// Its class, whose options the Bucket's record has just copied.
    pub class: Option<Item>,
    /// `None` while Buckets or classes of some API are being listed.
    pub namesakes: Option<Vec<Namesake>>,
    /// Whether the store that it was made on takes deletes.
    pub store: Step<()>,
    pub outcome_unknown: bool,
}

fn deletion_was_requested(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    let bucket = facts.bucket;
    let is_requested = match facts.claim {
        Some(claim) => claim.is_deleting(),
        None if facts.claim_vanished && bucket.may_follow_vanished_claim() => true,
        None => bucket.item.is_deleting() || bucket.record.delete_at.is_some(),
    };
    if is_requested { Ok(()) } else { Err(Refusal::Hold(Stop::Again)) }
}

/// Deleting a CRD deletes its objects just as a user would.
fn api_is_not_being_uninstalled(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    if facts.is_being_uninstalled { Err(Refusal::Hold(Stop::Again)) } else { Ok(()) }
}

fn nothing_is_paused_or_protected(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    Ok(refuse_if_deletion_is_held(facts.bucket, facts.claim, &facts.accesses)?)
}

fn every_key_is_revoked(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    facts.keys_revoked.clone().map_err(Refusal::Hold)
}

fn no_admin_has_abandoned_it(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    if !facts.bucket.is_abandoned() {
        return Ok(());
    }
    bucket_object_is_deleted(facts)?;
    Err(Refusal::Leave(format!("an admin set {}", admin::ABANDON)))
}

fn policy_is_delete(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    let spec = &facts.bucket.spec;
    if spec.deletes_data() { Ok(()) } else { Err(keep(facts, format!("its policy is {:?}", spec.policy))) }
}

fn this_cluster_owns_it(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    let is_ours = facts.bucket.record.home.cluster == facts.cluster;
    if is_ours { Ok(()) } else { Err(keep(facts, "another cluster owns it".to_owned())) }
}

/// A misspelt undo window looks like none.
fn class_is_understood(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    let bucket = facts.bucket;
    let checked = options::check_class(Kind::Class(bucket.api), bucket.class_name(), &bucket.record.options);
    match &facts.class {
        Some(class) => checked.and_then(|()| refuse_if_stray(class))?,
        // Replacing a class in order to correct it removes it for a moment.
        None if bucket.item.annotation(option::UNDO_WINDOW).is_none() => {
            let fix = format!(
                "The class is gone. An admin can create it again, or annotate {} with {}",
                bucket.item.key,
                option::UNDO_WINDOW
            );
            let stray = strays_among(&bucket.record.options).next().map(|(key, _)| {
                Problem::new(
                    Reason::Protected,
                    format!("Its class had {key}, which may have been meant to protect the data"),
                )
            });
            checked.and(stray.map_or(Ok(()), Err)).map_err(|problem| problem.and(&fix))?;
        }
        None => {}
    }
    disposal(facts).map(drop)
}

/// An object lock counts as a window. An admin who deletes the Bucket ends the window, and then the store decides.
fn undo_window_is_over(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    let (bucket, window) = (facts.bucket, facts.bucket.kept_for()?);
    let may_hold_data = bucket.was_made() || !bucket.record.backend.origin.is_made_by_us();
    if bucket.item.is_deleting() || (!bucket.is_released() && (window.is_zero() || !may_hold_data)) {
        return Ok(());
    }
    let time = facts.time.ok_or(Refusal::Hold(Stop::Again))?;
    match (bucket.record.delete_at, bucket.item.annotation(admin::RESTORE_TO)) {
        _ if !bucket.is_released() => Err(Refusal::Release { delete_at: Some(later(time.latest, window)) }),
        (None, _) => Err(Refusal::Release { delete_at: None }),
        (Some(end), _) if time.earliest < end => Err(in_undo_window(bucket, end).into()),
        (Some(_), Some(claim)) => Err(awaits_restore_to(claim).into()),
        (Some(_), None) => facts.store.clone().map_err(Refusal::Hold),
    }
}

fn bucket_object_is_deleted(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    if facts.bucket.item.is_deleting() { Ok(()) } else { Err(Refusal::DeleteObject) }
}

fn every_bucket_and_class_is_listed(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    let message =
        "The Buckets and classes have not all been listed, so another may name this bucket. See the controller's log";
    facts.namesakes.as_ref().map(drop).ok_or_else(|| Problem::new(Reason::ApiError, message).after_seconds(30).into())
}

fn nothing_else_may_mean_the_same_data(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    let bucket = facts.bucket;
    let find = |wanted| facts.namesakes.iter().flatten().find(|other| sameness(bucket, other) == wanted);
    if bucket.record.backend.origin == Origin::Shared {
        Err(Refusal::Leave("a class names it".to_owned()))
    } else if let Some(other) = find(Sameness::Same) {
        Err(Refusal::Leave(format!("{} refers to it too", other.key())))
    } else {
        // Deleting might destroy the other's data, and going on without would forget ours.
        find(Sameness::Perhaps).map_or(Ok(()), |other| Err(perhaps_in_use(bucket, other.key()).into()))
    }
}

fn spec_and_record_name_one_bucket(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    Ok(facts.bucket.require_same_name()?)
}

fn driver_points_at_its_store(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    facts.store.clone().map_err(Refusal::Hold)
}

fn no_earlier_call_may_take_effect(facts: &PurgeFacts<'_>) -> Result<(), Refusal> {
    if !facts.outcome_unknown {
        return Ok(());
    }
    let message = "An earlier call to the store got no answer and may still take effect, so the deletion waits for one call timeout";
    Err(Problem::waiting(Reason::WaitingForStore, message).and(&facts.bucket.how_to_abandon()).into())
}

/// The keys stay valid too while this refuses.
pub(crate) fn refuse_if_deletion_is_held(
    bucket: &Bucket,
    claim: Option<&Item>,
    accesses: &[Item],
) -> Result<(), Problem> {
    claim.into_iter().chain([&bucket.item]).try_for_each(|item| refuse_if_protected(item, bucket))?;
    accesses.iter().filter(|_| bucket.is_to_be_destroyed()).try_for_each(refuse_if_misplaced)
}

fn keep(facts: &PurgeFacts<'_>, why: String) -> Refusal {
    if facts.bucket.item.is_deleting() { Refusal::Leave(why) } else { Refusal::Release { delete_at: None } }
}

fn disposal(facts: &PurgeFacts<'_>) -> Result<Disposal, Refusal> {
    Ok(Disposal::read(|key| facts.bucket.option(key))?)
}

pub(crate) fn in_undo_window(bucket: &Bucket, end: Timestamp) -> Problem {
    let locked = if bucket.record.object_lock.is_some() { ", once its object lock has ended" } else { "" };
    let message = format!(
        "Its claim was deleted, and the data will be destroyed at {end:.0}{locked}. Until then, `bucketwright restore {}` \
         brings it back",
        bucket.item.name
    );
    Problem::waiting(Reason::UndoWindow, message)
}

fn awaits_restore_to(claim: &str) -> Problem {
    let message = format!(
        "The undo window has ended, but the data is kept for the claim {claim}, which has not bound it yet. Create that \
         claim, or remove the annotation {} to let the data be destroyed",
        admin::RESTORE_TO
    );
    Problem::new(Reason::Restoring, message).after_seconds(3)
}

fn perhaps_in_use(bucket: &Bucket, other: &Key) -> Problem {
    let message = format!(
        "{other} names a bucket {} too, perhaps this one. An admin must remove that object, or keep the data with: {}. If \
         it is another bucket, let the deletion go on with: kubectl annotate --overwrite {} {} {}={}",
        bucket.record.backend.name,
        bucket.annotate_command(admin::ABANDON),
        bucket.item.key.kind().plural(),
        bucket.item.name,
        admin::DISTINCT_FROM,
        options::list(bucket.item.annotation(admin::DISTINCT_FROM).unwrap_or_default())
            .chain([other.name()])
            .collect::<Vec<_>>()
            .join(",")
    );
    Problem::new(Reason::BucketInUse, message).after_seconds(3)
}

impl Purge {
    pub fn bucket(&self) -> &driver::Bucket {
        &self.bucket
    }

    /// Whether a bucket that holds objects may go.
    pub fn may_empty(&self) -> bool {
        self.may_empty
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self::Hold(problem.into())
    }
}
