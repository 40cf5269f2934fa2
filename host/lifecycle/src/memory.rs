//! What this process knows about an object beyond what is stored. Every field's default is the cautious answer.

use bucketwright_api::record::Usage;
use bucketwright_driver::{BucketInfo, Credentials, Error};
use jiff::Timestamp;

use crate::store::calls::StoreVersion;

#[derive(Default)]
pub(crate) struct Memory {
    /// Driver calls that failed, and may not be repeated yet.
    pub backoffs: Vec<Backoff>,
    /// The present problem's reason, and since when it has lasted.
    pub problem: Option<(&'static str, Timestamp)>,
    /// The reason of the failure that shows on an object that is not ready.
    pub stuck: Option<&'static str>,
    /// The object's owner can settle the present problem.
    pub is_for_owner: bool,
    /// Since when reconciles have ended in a conflict or an API error.
    pub retrying_since: Option<Timestamp>,
    /// On a claim or access that nobody has taken up: the driver that its class names, and no BucketDriver serves.
    pub unserved_driver: Option<String>,
    /// On an access, or a record that has lost its access: the most pressing work on its keys.
    pub due: Option<Due>,
    pub bucket: BucketMemory,
    /// On an access: we have revoked all of its accounts, whatever its status still says.
    pub is_revoked: bool,
    /// On an access: since when its scheduled rotation has been due, with no fault of the store's or an admin's.
    pub overdue_since: Option<Timestamp>,
    /// On an access whose claim is deleted: since when we have tried to delete it too.
    pub deleting_since: Option<Timestamp>,
    /// On an access: what ended all of its keys, and so asks for the next.
    pub keys_ended_for: Option<&'static str>,
    /// On an access: the account that a sweep has found to be gone from the store.
    pub lost_account: Option<Box<str>>,
    /// On an AccessRecord: what became of the grant for this generation.
    pub grant: Option<(u32, GrantProgress)>,
    /// On an AccessRecord: the last account whose grant got no answer, and until when it may still take effect.
    pub late_grant: Option<(String, Timestamp)>,
}

/// A [`Memory`] between two uses. Every settled Bucket and AccessRecord has one, so theirs are kept small.
#[derive(Default)]
pub(crate) enum PackedMemory {
    #[default]
    Blank,
    /// Nothing but that the grant for this generation was published.
    Published(u32),
    Bucket(Box<BucketMemory>),
    Whole(Box<Memory>),
}

impl From<Memory> for PackedMemory {
    fn from(memory: Memory) -> Self {
        match (memory.is_settled(), memory.bucket != BucketMemory::default(), &memory.grant) {
            (true, false, None) => Self::Blank,
            (true, false, Some((generation, GrantProgress::Published))) => Self::Published(*generation),
            (true, true, None) => Self::Bucket(Box::new(memory.bucket)),
            _ => Self::Whole(Box::new(memory)),
        }
    }
}

impl From<PackedMemory> for Memory {
    fn from(packed: PackedMemory) -> Self {
        match packed {
            PackedMemory::Blank => Self::default(),
            PackedMemory::Published(generation) => {
                Self { grant: Some((generation, GrantProgress::Published)), ..Self::default() }
            }
            PackedMemory::Bucket(bucket) => Self { bucket: *bucket, ..Self::default() },
            PackedMemory::Whole(memory) => *memory,
        }
    }
}

impl Memory {
    /// Whether it holds nothing besides `bucket` and `grant`.
    fn is_settled(&self) -> bool {
        // Every field is named, so that a new one can't be lost in the packing.
        matches!(self, Self {
            backoffs,
            problem: None,
            stuck: None,
            is_for_owner: _,
            retrying_since: None,
            unserved_driver: None,
            due: None,
            bucket: _,
            is_revoked: false,
            overdue_since: None,
            deleting_since: None,
            keys_ended_for: None,
            lost_account: None,
            grant: _,
            late_grant: None,
        } if backoffs.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyWork {
    Revocation,
    /// Replacing a key before it expires.
    Renewal,
    Rotation,
}

impl KeyWork {
    pub const ALL: [Self; 3] = [Self::Revocation, Self::Renewal, Self::Rotation];

    pub fn name(self) -> &'static str {
        match self {
            Self::Revocation => "revocation",
            Self::Renewal => "renewal",
            Self::Rotation => "rotation",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Due {
    pub work: KeyWork,
    pub since: Timestamp,
    pub is_overdue: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Create,
    Mark,
    Get,
    Delete,
    Grant,
    Revoke,
    Settings,
}

pub(crate) struct Backoff {
    pub operation: Operation,
    pub target: String,
    /// A new module or config deserves a new try at once.
    pub version: StoreVersion,
    pub failures: u32,
    pub until: Timestamp,
    pub error: Error,
}

#[derive(Default, PartialEq)]
pub(crate) struct BucketMemory {
    /// `outcome_unknown_until` accounts for whatever an earlier process may have left in flight.
    pub is_known: bool,
    /// Until then, a call that got no answer may still take effect.
    pub outcome_unknown_until: Option<Timestamp>,
    /// The reply to a create whose result is not stored yet, so that only the write is retried.
    pub created: Option<Box<BucketInfo>>,
    /// We made this Bucket, and its claim has not been ready, nor been held by our finalizer, since.
    ///
    /// The API server decides that an object has no finalizers before it deletes it, and does not look again. So a claim
    /// that is deleted just as it gets ours can still vanish, and that deletion is a request like any other.
    pub has_unproven_claim: bool,
    /// The store has confirmed the deletion.
    pub is_deleted: bool,
    pub next_check: Option<Timestamp>,
    pub next_measurement: Option<Timestamp>,
    /// What a sweep has found, until it is noted on the Bucket.
    pub listed_usage: Option<Usage>,
    /// The driver's config at the last check.
    pub config_digest: Option<u64>,
}

#[derive(Clone)]
pub(crate) enum GrantProgress {
    /// Never sent, or refused with a clear answer, so it is safe to repeat.
    Unsent,
    Answered(Box<Credentials>),
    Published,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn word_for_a_bucket_is_kept_until_its_first_reconcile() {
        let bucket = BucketMemory { next_check: Some(Timestamp::UNIX_EPOCH), ..BucketMemory::default() };
        let packed = PackedMemory::from(Memory { bucket, ..Memory::default() });
        assert_eq!(Memory::from(packed).bucket.next_check, Some(Timestamp::UNIX_EPOCH));
    }
}
