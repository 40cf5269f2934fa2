//! Whether anyone still means the data that the host is about to destroy.
//!
//! This looks at the cluster as it truly is, whatever the host has cached, so it holds after a restore of etcd too.

use bucketwright_api::Kind;

use super::{
    Scene, Verdict, require,
    timeline::{Heard, Timeline},
    view,
};
use crate::{cluster::Stored, store::StoredBucket};

/// A Bucket that we were to make means only a bucket with its own mark. Any other means whatever has the name.
fn means(object: &Stored, name: &str, bucket: &StoredBucket) -> bool {
    let backend =
        view::record_on(object).map(|record| &record.backend).filter(|backend| backend.origin.is_made_by_us());
    // A takeover changes the cluster's part of the mark, on the store first.
    let maker = |mark: &str| mark.rsplit('.').next().map(str::to_owned);
    let is_anothers = backend.is_some_and(|own| match &bucket.mark {
        Some(mark) => maker(mark) != maker(&own.mark),
        None => bucket.objects == 0,
    });
    view::name_on_store(object) == name && !is_anothers
}

impl Timeline {
    pub fn check_nobody_means(&self, name: &str, bucket: &StoredBucket, heard: Heard, scene: Scene<'_>) -> Verdict {
        for object in scene.cluster.list(Kind::Bucket(scene.plan.api)).filter(|object| means(object, name, bucket)) {
            let is_it = |version: Option<&Stored>| version.is_some_and(|version| version.uid == object.uid);
            // No host can know of a Bucket that was made a moment ago.
            if !self.since(&object.key, heard.buckets).next().is_some_and(is_it) {
                continue;
            }
            // One that retains goes whatever is misspelt on it, and then holds nothing.
            let is_misprotected = |it: &Stored| view::deletes_data(object, scene.plan.api) && view::is_misprotected(it);
            let claim = view::record_on(object).and_then(|record| scene.cluster.with_uid(&record.claim.as_ref()?.uid));
            if let Some(claim) = claim {
                require!(claim.is_deleting(), WrongDelete, "{name} is destroyed under the live {}", claim.key);
                require!(
                    !is_misprotected(claim),
                    WrongDelete,
                    "{name} is destroyed, but {} was meant to be protected",
                    claim.key
                );
            }
            require!(object.is_deleting(), WrongDelete, "{name} is destroyed, but {} means it", object.key);
            require!(
                !is_misprotected(object),
                WrongDelete,
                "{name} is destroyed, but {} was meant to be protected",
                object.key
            );
        }
        Ok(())
    }
}
