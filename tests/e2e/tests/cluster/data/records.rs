//! What a newer controller added to a record is still there after this one has rewritten it.

use super::*;

const NEW_FIELD: &str = "fromANewerController";

/// Gives the object at each of these JSON pointers a field that no controller knows yet.
fn extend(record: &mut Value, places: &[&str]) {
    for place in places {
        record.pointer_mut(place).unwrap()[NEW_FIELD] = json!({"at": [place]});
    }
}

#[track_caller]
fn assert_extended(record: &Value, places: &[&str]) {
    for place in places {
        let field = record.pointer(&format!("{place}/{NEW_FIELD}"));
        assert_eq!(field, Some(&json!({"at": [place]})), "at {place:?} in {record}");
    }
}

fn record_in(bucket: &Value) -> Value {
    serde_json::from_str(text(&bucket["metadata"]["annotations"][ours("record")])).unwrap()
}

on_stores!(a_buckets_record_keeps_unknown_fields: minio[cosi_v2]);
async fn a_buckets_record_keeps_unknown_fields(world: WorldBuilder) -> Result<()> {
    let (world, places) = (world.start().await?, ["", "/home", "/backend", "/claim"]);
    world.app.apply(world.claim("app", &world.add_class("Retain", json!({})).await?)).await?;
    let bucket = world.bucket_of("app").await?;
    let mut record = record_in(&bucket);
    extend(&mut record, &places);
    world.annotate("Bucket", name(&bucket), &ours("record"), record.to_string()).await?;

    world.set("app", "versioning", "true").await?;
    let has_setting = |bucket: &Value| record_in(bucket)["settings"]["versioning"].is_string();
    assert_extended(&record_in(&world.app.wait("Bucket", name(&bucket), has_setting).await?), &places);

    world.remove("app").await?;
    let released = record_in(&world.app.get("Bucket", name(&bucket)).await?);
    assert!(released["releasedAt"].is_string());
    assert_extended(&released, &places);
    Ok(())
}

on_stores!(an_access_record_keeps_unknown_fields: minio[obc]);
async fn an_access_record_keeps_unknown_fields(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let places = ["", "/home", "/access", "/terms", "/grants/0", "/grants/0/backend", "/grants/0/claim", "/accounts/0"];
    world.order("app", &world.name, &[("access-mode", "ReadOnly")]).await?;
    let old = world.wait_keys("app").await?;
    let mut record = world.access_records().await?.remove(0);
    extend(&mut record["spec"], &places);
    let stored = world.app.patch("AccessRecord", name(&record), json!({"spec": record["spec"]})).await?;
    assert_extended(&stored["spec"], &places);

    // A wider mode rewrites both lists, and the first account stays for the overlap.
    world.set("app", "access-mode", "ReadWrite").await?;
    world.wait_new_keys("app", &old).await?.check().await?;
    let is_rotated = |record: &Value| record["spec"]["accounts"][1]["stage"] == "Current";
    assert_extended(&world.app.wait("AccessRecord", name(&record), is_rotated).await?["spec"], &places);
    Ok(())
}
