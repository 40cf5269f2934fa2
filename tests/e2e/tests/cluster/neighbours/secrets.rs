//! Other tools write to our Secrets, and policies ask for labels on all that we make.

use super::*;

on_stores!(what_others_add_to_a_secret_stays: minio[cosi_v1, cosi_v2, obc]);
async fn what_others_add_to_a_secret_stays(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[], &[("secret-template.USER", "{{ AWS_ACCESS_KEY_ID }}")]).await?;
    let other =
        world.app.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}})).await?;
    let mut owners = world.app.get("Secret", "app").await?["metadata"]["ownerReferences"].take();
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": uid(&other[0])});
    owners.as_array_mut().unwrap().push(owner);
    // We write a `ca.crt` too, but only for a store with a private CA.
    let added = json!({"RESTIC_PASSWORD": "irreplaceable", "ca.crt": "their own", "HMAC_SECRET": "elsewhere"});
    world.app.patch("Secret", "app", json!({"metadata": {"ownerReferences": owners}, "stringData": added})).await?;

    world.set("app", "secret-labels", "edited=yes").await?;
    world.app.wait("Secret", "app", |secret| secret["metadata"]["labels"]["edited"] == "yes").await?;
    let edit = json!({ours("rotate"): "1", ours("secret-template.USER"): null});
    world.app.patch(world.flavour.access_kind(), "app", json!({"metadata": {"annotations": edit}})).await?;
    world.wait_new_keys("app", &keys).await?.check().await?;
    let data = world.app.secret("app").await?;
    assert!(added.as_object().unwrap().iter().all(|(key, value)| json!(data.get(key)) == *value), "{:?}", data.keys());
    assert_eq!(data.get("USER"), None);
    assert_eq!(world.app.get("Secret", "app").await?["metadata"]["ownerReferences"], owners);
    Ok(())
}

on_stores!(a_secret_of_an_earlier_release_gets_its_list_of_keys: minio[cosi_v1]);
async fn a_secret_of_an_earlier_release_gets_its_list_of_keys(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[], &[("secret-template.USER", "{{ AWS_ACCESS_KEY_ID }}")]).await?;
    let earlier = json!({"metadata": {"annotations": {ours("keys"): null}}, "stringData": {"THEIRS": "kept"}});
    let data = world.app.patch("Secret", "app", earlier).await?["data"].take();
    let listed = world.app.wait("Secret", "app", |it| it["metadata"]["annotations"][ours("keys")].is_string()).await?;
    assert_eq!(listed["data"], data);

    world.set("app", "secret-template.USER", None).await?;
    world.app.wait("Secret", "app", |secret| secret["data"]["USER"].is_null()).await?;
    assert_eq!(world.app.secret("app").await?["THEIRS"], "kept");
    keys.check().await
}

on_stores!(extra_labels_are_on_all_that_is_made_in_the_namespace: minio[cosi_v1, obc]);
async fn extra_labels_are_on_all_that_is_made_in_the_namespace(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let parameters = json!({ours("extra-labels"): "team=books", ours("secret-labels"): "reload=yes"});
    let is_obc = world.flavour.api == Api::Obc;
    let class = world
        .add_class("Delete", if is_obc { parameters.clone() } else { json!({ours("extra-labels"): "team=books"}) })
        .await?;
    let own = json!({"metadata": {"annotations": {ours("extra-annotations"): "owner=shop"}}});
    world.app.apply(merged(world.claim("app", &class), own.clone())).await?;
    if !is_obc {
        world.app.apply(world.access_class(&class, parameters)).await?;
        world.app.apply(merged(world.access("app", "app", &class), own)).await?;
    }
    let (claim, access) = (world.flavour.claim_kind(), world.flavour.access_kind());
    world.wait_event("Normal", access, "app", &[]).await?;
    world.wait_event("Normal", claim, "app", &[]).await?;
    world.set("app", "max-size", "lots").await?;
    world.wait_warning(claim, "app", &["lots"]).await?;

    for (kind, least) in [("Secret", 1), ("ConfigMap", usize::from(is_obc)), ("Event", 2)] {
        let objects = world.app.list(kind).await?;
        assert!(objects.len() >= least, "{kind}");
        for metadata in objects.iter().map(|object| &object["metadata"]) {
            assert_eq!(
                [&metadata["labels"]["team"], &metadata["annotations"]["owner"]],
                ["books", "shop"],
                "{metadata}"
            );
            assert_eq!(metadata["labels"]["reload"] == "yes", kind == "Secret", "{metadata}");
        }
    }

    world.annotate(access, "app", &ours("extra-annotations"), Value::Null).await?;
    for kind in ["Secret"].into_iter().chain(is_obc.then_some("ConfigMap")) {
        world.app.wait(kind, "app", |object| object["metadata"]["annotations"]["owner"].is_null()).await?;
    }
    Ok(())
}

on_stores!(oversized_labels_are_refused_by_their_size: minio[cosi_v1]);
async fn oversized_labels_are_refused_by_their_size(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.provision("app").await?;
    // Parsing it would give another message.
    world.set("app", "secret-labels", "not a pair,".repeat(23_000).as_str()).await?;
    world.wait_warning("BucketAccess", "app", &["secret-labels is longer than 16384 bytes"]).await?;
    keys.check().await
}
