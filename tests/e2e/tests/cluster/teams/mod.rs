//! Many teams on one cluster: who may have what, what each can see, and a leaked key.

mod audit;
mod before_merge;
mod budgets;
mod preview;
mod revoke;
mod two_teams;

use crate::{
    features::{assert_says, ours},
    harness::*,
};

impl World {
    /// The summary of a claim or access, wherever its CRD has room for one.
    async fn wait_summary(&self, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        self.app.wait(kind, name, |object| holds(&summary_in(object))).await.map(|object| summary_in(&object))
    }

    /// Sets an option on the class of that name that it is about.
    async fn set_on_class(&self, class: &str, key: &str, value: impl Into<Value>) -> Result<()> {
        self.annotate(self.flavour.class_kind(), class, &ours(key), value).await
    }

    fn access_class_kind(&self) -> &'static str {
        if self.flavour.api == Api::Obc { "StorageClass" } else { "BucketAccessClass" }
    }
}

fn summary_in(object: &Value) -> Value {
    let annotated = text(&object["metadata"]["annotations"]["status.bucketwright.io/summary"]);
    serde_json::from_str(annotated).unwrap_or_else(|_| object["status"]["summary"].clone())
}

scenario!(a_summary_shows_under_upstreams_crds_and_decides_nothing: upstream_cosi_v1, cosi_v2, pruning_obc);
async fn a_summary_shows_under_upstreams_crds_and_decides_nothing(flavour: Flavour) -> Result<()> {
    let (world, claim, access) = (World::on(flavour).start().await?, flavour.claim_kind(), flavour.access_kind());
    let keys = world.obtain("app", &[("max-size", "2Gi")], &[]).await?;
    let is_right = |summary: &Value| summary["bucket"] == keys.bucket && summary["settings"]["max-size"] == "2Gi";
    world.wait_summary(claim, "app", is_right).await?;
    world.wait_summary(access, "app", |summary| summary["key"]["mode"] == "ReadWrite").await?;

    world.annotate(claim, "app", "status.bucketwright.io/summary", r#"{"bucket": "other", "protected": true}"#).await?;
    world.wait_summary(claim, "app", is_right).await?;
    world.remove("app").await?;
    world.wait_nothing_left().await
}
