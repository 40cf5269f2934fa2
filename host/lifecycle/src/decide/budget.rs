//! Does this bucket, or this quota, fit in its namespace's budget?
//!
//! The count is in the Buckets' records, so no crash can lose it. A request is written there first, and granted only
//! once every earlier write has been seen. Of two requests at one moment, the later so counts the earlier.

use bucketwright_api::{
    Key,
    names::option::{MAX_SIZE, NAMESPACE_MAX_BUCKETS, NAMESPACE_MAX_SIZE},
    record::{Allotment, Origin},
};
use bucketwright_driver::feature;

use crate::{
    model::bucket::Bucket,
    options::{budget::Budget, values::quantity},
    problem::Problem,
    reason::Reason,
};

/// What some buckets of one class and namespace take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub buckets: u64,
    pub bytes: u64,
    /// Those of `buckets` whose claim was deleted. Their tenant can't see them.
    pub released: u64,
}

impl Tally {
    pub fn add(&mut self, bucket: &Bucket) {
        let Some(bytes) = share_of(bucket) else { return };
        self.add_new(bytes);
        self.released += u64::from(bucket.is_released());
    }

    pub fn add_new(&mut self, bytes: u64) {
        (self.buckets, self.bytes) = (self.buckets + 1, self.bytes.saturating_add(bytes));
    }
}

/// The bytes that a bucket counts with, or `None` if it does not count. Lowering a quota frees no room that data takes.
fn share_of(bucket: &Bucket) -> Option<u64> {
    let asked = bucket.record.allotment.and_then(|it| it.asked).filter(|_| !bucket.is_released());
    let held = granted(bucket).max(asked).filter(|_| bucket.record.backend.origin != Origin::Shared)?;
    Some(held.max(bucket.usage().map_or(0, |usage| usage.bytes)))
}

/// The quota that a bucket may have without asking. One that is older than the budget keeps what it has.
pub(crate) fn granted(bucket: &Bucket) -> Option<u64> {
    let written = bucket.written_number(feature::MAX_BYTES);
    bucket.record.allotment.map_or(Some(0), |it| it.granted).map(|granted| granted.max(written.unwrap_or(0)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// The bucket may go on, once its record says this.
    Nothing(Option<Allotment>),
    Room(Demand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Demand {
    /// One more bucket, and not only a higher quota.
    pub is_new: bool,
    pub quota: Option<u64>,
}

/// What must happen before `bucket` is made, or gets `quota`.
pub(crate) fn need(bucket: &Bucket, budget: Budget, quota: Option<u64>) -> Need {
    let Some(granted) = granted(bucket) else { return Need::Room(Demand { is_new: true, quota }) };
    let keep = |granted| Need::Nothing(Some(Allotment { granted: Some(granted), asked: None }));
    let is_there = bucket.was_made() || !bucket.record.backend.origin.is_made_by_us();
    // Any quota is less than none.
    let is_unbounded = is_there && granted == 0 && !bucket.record.settings.contains_key(feature::MAX_BYTES);
    match quota {
        _ if budget.bytes.is_none() && bucket.record.allotment.is_none() => Need::Nothing(None),
        _ if budget.bytes.is_none() => keep(granted),
        _ if is_unbounded => keep(quota.unwrap_or(0)),
        Some(quota) if quota <= granted => keep(granted),
        _ => Need::Room(Demand { is_new: false, quota }),
    }
}

/// The allotment once the bucket's settings have been written. A lowered quota gives room back only when it is certain.
pub(crate) fn settled_allotment(bucket: &Bucket) -> Option<Allotment> {
    let written = bucket.record.settings.get(feature::MAX_BYTES).map_or(Some(0), |it| it.as_ref()?.parse().ok());
    bucket.record.allotment.map(|it| Allotment { granted: it.granted.map(|held| written.unwrap_or(held)), ..it })
}

/// `others` leaves out the bucket that asks.
pub(crate) fn require_room(
    class: &Key,
    namespace: &str,
    budget: Budget,
    others: Tally,
    demand: Demand,
) -> Result<(), Problem> {
    if budget.bytes.is_some() && demand.quota.is_none() {
        return Err(Problem::invalid(format!(
            "{class} has a {NAMESPACE_MAX_SIZE}, so each bucket needs a quota. Set {MAX_SIZE} on the claim"
        )));
    }
    let quota = demand.quota.unwrap_or(0);
    let (what, option) = match (budget.buckets, budget.bytes) {
        (Some(most), _) if demand.is_new && others.buckets >= most => {
            (format!("{most} buckets, and it has {}", others.buckets), NAMESPACE_MAX_BUCKETS)
        }
        (_, Some(most)) if others.bytes.saturating_add(quota) > most => {
            let [most, taken, quota] = [most, others.bytes, quota].map(quantity);
            (format!("{most}. Its other buckets take {taken}, and this one asks for {quota}"), NAMESPACE_MAX_SIZE)
        }
        _ => return Ok(()),
    };
    let kept = match others.released {
        0 => String::new(),
        count => format!(" That includes {count} kept from deleted claims."),
    };
    let message = format!(
        "{class} allows the namespace {namespace} {what}.{kept} This goes on by itself when there is room. Free some, \
         or have an admin raise {option}"
    );
    Err(Problem::new(Reason::BudgetExceeded, message))
}
