//! Attempts to protect a bucket that miss the right spelling or the right place.

use bucketwright_api::Kind;
use serde_json::json;

use crate::{checker::view::MISSPELT_PROTECTIONS, time::SECOND, world::World};

impl World {
    pub(super) fn misprotect(&mut self) -> Option<()> {
        let (claims, buckets) = (Kind::Claim(self.plan.api), Kind::Bucket(self.plan.api));
        let (kind, (place, name)) = (self.pick([claims, claims, buckets]), self.pick(MISSPELT_PROTECTIONS));
        let key = self.any(kind).filter(|object| !object.is_deleting())?.key.clone();
        self.saw("misspelt protection");
        self.checker.is_obstructed = true;
        self.patch(&key, &json!({"metadata": {place: {name: "true"}}}));
        if self.random.bool() {
            let delay = self.random.u64(..SECOND);
            self.after(delay, move |world| world.delete(&key));
        }
        Some(())
    }

    pub fn lift_misspelt_protections(&mut self) {
        for (place, name) in MISSPELT_PROTECTIONS {
            let bearers = self.cluster.all().filter(|object| !object.json["metadata"][place][name].is_null());
            for key in bearers.map(|object| object.key.clone()).collect::<Vec<_>>() {
                self.patch(&key, &json!({"metadata": {place: {name: null}}}));
            }
        }
    }
}
