//! `bucketwright preview`, held against what a deletion then does.

use super::*;

impl World {
    async fn preview(&self, what: &str, name: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.cli(&["preview", what, name, "-o", "json"]).await?)?)
    }
}

fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| text(&row[field])).collect()
}

scenario!(a_preview_says_what_the_deletion_then_does);
async fn a_preview_says_what_the_deletion_then_does(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let (consumer, consent) = (world.neighbour("reports").await?, format!("{}-reports=ReadWrite", world.name));
    let claims: [(&str, &str, &[_], &[_], &str); 5] = [
        ("a-plain", "Delete", &[], &[("share-with", consent.as_str())], "Destroyed"),
        ("b-retained", "Retain", &[], &[], "Kept"),
        ("c-undo", "Delete", &[("undo-window", "7d")], &[], "DestroyedLater"),
        ("d-protected", "Delete", &[], &[("protect", "true")], "Held"),
        ("e-no-purge", "Delete", &[("purge", "false")], &[], "DestroyedIfEmpty"),
    ];
    let mut keys = Vec::new();
    for (name, policy, of_class, own, _) in claims {
        world.order(name, &world.classes_with(policy, of_class).await?, own).await?;
        keys.push(world.wait_keys(name).await?);
        keys[keys.len() - 1].put("object", "text").await?;
    }
    consumer.order_access("guest", "a-plain", &world.name, &[("shared-from", &world.path("a-plain"))]).await?;
    let guests = consumer.wait_keys("guest").await?;

    // Only there does a claim wait for its accesses.
    let of_claim = world.preview("claim", &world.path("a-plain")).await?;
    let expected = if flavour.api == Api::CosiV2 {
        (vec!["Held"], vec!["guest"])
    } else {
        (vec!["Destroyed"], vec!["a-plain", "guest"])
    };
    assert_eq!((column(&of_claim["buckets"], "fate"), column(&of_claim["revoked"], "name")), expected);
    let said = world.cli(&["preview", "namespace", &world.app.name]).await?;
    assert_says(
        &said,
        &[&format!("Would destroy at once:\n  {}", keys[0].bucket), "its policy is Retain", "is protected"],
    );
    let preview = world.preview("namespace", &world.app.name).await?;
    assert_eq!(column(&preview["buckets"], "fate"), claims.map(|claim| claim.4));
    assert_says(&world.cli(&["status", "-n", &world.app.name]).await?, &["Undo:7d", "Protected"]);
    keys[0].check().await?;

    world.app.delete("Namespace", &world.app.name).await?;
    for name in ["a-plain", "b-retained", "c-undo"] {
        world.wait_gone(name).await?;
    }
    guests.wait_revoked().await?;
    let revoked = column(&preview["revoked"], "name");
    for ((name, .., fate), keys) in claims.iter().zip(&keys) {
        if revoked.contains(name) {
            keys.wait_revoked().await?
        } else {
            keys.check().await?
        }
        assert_eq!(world.is_on_store(keys).await?, *fate != "Destroyed", "{name}");
    }
    Ok(())
}

scenario!(status_tells_of_a_policy_that_its_class_no_longer_has: cosi_v1);
async fn status_tells_of_a_policy_that_its_class_no_longer_has(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    world.provision("photos").await?;
    let (path, bucket) = (world.path("photos"), world.bucket_of("photos").await?);
    world.cli(&["status", &path, "--check"]).await?;

    world.app.patch("BucketClass", &world.name, json!({"deletionPolicy": "Retain"})).await?;
    assert_says(&world.cli(&["status", &path]).await?, &["Policy: Delete, although its class now has Retain"]);
    assert_says(&world.cli(&["status", "-n", &world.app.name]).await?, &["POLICY DIFFERS", name(&bucket)]);
    assert!(world.cli(&["status", &path, "--check"]).await.is_err());
    Ok(())
}
