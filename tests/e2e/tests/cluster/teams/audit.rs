//! The audit trail.

use super::*;

impl World {
    /// Waits for exactly one record with this action and cause about `name`, and for its event.
    async fn wait_audited(&self, action: &str, cause: &str, name: &str) -> Result<Value> {
        let record = eventually(&format!("a record of {action} for {cause}"), || async {
            let log = self.host.log();
            let records = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let mut records: Vec<_> = records.filter(|it| it["target"] == "audit").collect();
            let all = json!(records);
            records.retain(|it| it["action"] == action && it["cause"] == cause && it["name"] == name);
            ensure!(records.len() == 1, "{all}");
            Ok(records.remove(0))
        })
        .await?;
        eventually("its event", || async {
            ensure!(
                self.plane
                    .kubectl(&["get", "events", "-A", "--field-selector=source=bucketwright,type=Normal"])
                    .await?
                    .contains(text(&record["message"])),
                "none says: {}",
                record["message"]
            );
            Ok(())
        })
        .await?;
        Ok(record)
    }
}

scenario!(each_change_of_rights_and_each_purge_is_told_once: cosi_v1, obc);
async fn each_change_of_rights_and_each_purge_is_told_once(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).host(|host| host.arg("--log-format=json").env("RUST_LOG", "warn")).start().await?;
    let (consumer, access) = (world.neighbour("reports").await?, flavour.access_kind());
    let first = world.obtain("app", &[("rotation-overlap", "0s")], &[]).await?;
    let mut grant = world.wait_audited("grant", "new-access", "app").await?;
    grant.as_object_mut().unwrap().retain(|field, _| !["timestamp", "spans", "message"].contains(&field.as_str()));
    let expected = json!({
        "level": "INFO", "target": "audit", "action": "grant", "cause": "new-access", "kind": access,
        "namespace": world.app.name, "name": "app", "uid": uid(&world.app.get(access, "app").await?),
        "driver": world.name, "bucket": first.bucket, "account": first.id(), "mode": "ReadWrite",
    });
    assert_eq!(grant, expected);

    let labels = [("kind", access), ("namespace", &world.app.name), ("access", "app")];
    eventually("the key to age", || async {
        let age = world.host.metric("bucketwright_key_age_seconds", &labels).await?;
        ensure!((1.0..600.0).contains(&age), "{age}");
        Ok(())
    })
    .await?;

    let mut keys = first.clone();
    for (option, value, ended_for) in
        [("rotate", "1", "replaced"), ("revoke", "1", "revoke"), ("access-mode", "ReadOnly", "mode-changed")]
    {
        world.set("app", option, value).await?;
        let old = keys.clone();
        keys = world.wait_new_keys("app", &old).await?;
        let cause = if option == "rotate" { option } else { ended_for };
        assert_eq!(world.wait_audited("rotation", cause, "app").await?["account"], keys.id());
        assert_eq!(world.wait_audited("revocation", ended_for, "app").await?["account"], old.id());
    }

    let consent = format!("{}=WriteOnly", consumer.app.name);
    world.set("app", "share-with", format!(" {} = write-only ", consumer.app.name).as_str()).await?;
    assert_eq!(world.wait_audited("consent", "share-with", "app").await?["mode"], consent);
    consumer.order_access("guest", "app", &world.name, &[("shared-from", &world.path("app"))]).await?;
    assert_eq!(world.wait_audited("grant", "new-access", "guest").await?["mode"], "WriteOnly");
    world.set("app", "share-with", None).await?;
    world.wait_audited("revocation", "consent-withdrawn", "guest").await?;
    world.wait_event("Normal", flavour.claim_kind(), "app", &["ConsentChanged", "shared with nobody"]).await?;

    world.app.delete(flavour.claim_kind(), "app").await?;
    assert_eq!(world.wait_audited("purge", "claim-deleted", "app").await?["bucket"], first.bucket);
    assert!(!world.host.log().contains(&keys.s3.secret_access_key));
    Ok(())
}
