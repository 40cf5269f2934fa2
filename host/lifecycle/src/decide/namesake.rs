//! Whether another object that has a bucket's name or id means the same data.
//!
//! Two BucketDrivers can spell one store differently, so a different location proves nothing.

use bucketwright_api::{
    Key,
    names::admin,
    record::{Home, Trouble},
};

use crate::{model::bucket::Bucket, options};

/// A Bucket or StorageClass that has the name or id of the bucket in question.
pub(crate) enum Namesake {
    /// `is_leaving`: it is being deleted too, and nothing holds that.
    Bucket { bucket: Box<Bucket>, is_leaving: bool },
    /// A Bucket that has no record, or a damaged one.
    Unrecorded(Key),
    /// `is_on_same_store`: its BucketDriver is the bucket's, or has the same location.
    Class { key: Key, is_on_same_store: bool },
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Sameness {
    Same,
    Perhaps,
    Distinct,
}

impl Namesake {
    pub fn key(&self) -> &Key {
        match self {
            Self::Bucket { bucket, .. } => &bucket.item.key,
            Self::Unrecorded(key) | Self::Class { key, .. } => key,
        }
    }
}

pub(crate) fn sameness(bucket: &Bucket, other: &Namesake) -> Sameness {
    let mut vouched = options::list(bucket.item.annotation(admin::DISTINCT_FROM).unwrap_or_default());
    match other {
        // If each waited for the other, the data would be forgotten.
        Namesake::Bucket { is_leaving: true, .. } => Sameness::Distinct,
        // The other would not delete it either, so again the data would be forgotten.
        Namesake::Bucket { bucket: other, .. } if have_own_marks(bucket, other) && has_lost_the_name(other) => {
            Sameness::Distinct
        }
        Namesake::Bucket { bucket: other, .. } if other.record.home.store == bucket.record.home.store => Sameness::Same,
        Namesake::Class { is_on_same_store: true, .. } => Sameness::Same,
        Namesake::Bucket { bucket: other, .. } if have_own_marks(bucket, other) => Sameness::Distinct,
        _ if vouched.any(|name| name == other.key().name()) => Sameness::Distinct,
        _ => Sameness::Perhaps,
    }
}

/// Whether `other` keeps a new claim from choosing its name for a bucket at `home`.
pub(crate) fn holds_the_name(other: &Bucket, home: &Home) -> bool {
    // A BucketDriver's new location may yet be confirmed as the same store.
    let is_there = other.record.home.store == home.store || other.record.home.driver == home.driver;
    // Until its bucket is made, the store can't say that the name is taken.
    is_there || (other.record.backend.origin.is_made_by_us() && !other.was_made() && !other.is_released())
}

fn has_lost_the_name(bucket: &Bucket) -> bool {
    !bucket.was_made() || bucket.record.trouble == Some(Trouble::Foreign)
}

/// A bucket carries one mark, and the store refuses to delete it under another. So a tenant can't hold up someone's
/// deletion by choosing the same name on another store.
fn have_own_marks(one: &Bucket, other: &Bucket) -> bool {
    let is_marked = |bucket: &Bucket| bucket.record.backend.origin.is_made_by_us() && !bucket.is_vouched_for();
    is_marked(one) && is_marked(other) && one.record.backend.mark != other.record.backend.mark
}
