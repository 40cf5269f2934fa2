//! Tags, encryption, public reads, CORS and lifecycle rules.

use std::{fs::File, io};

use flate2::read::GzDecoder;

use super::*;

impl Keys {
    async fn wait_public(&self, status: u16) -> Result<()> {
        eventually(&format!("an anonymous read to get {status}"), || async {
            let found = self.get_anonymously("page").await?;
            ensure!(found.0 == status, "{found:?}");
            Ok(())
        })
        .await
    }
}

on_stores!(tags_stand_beside_the_mark_and_other_peoples: minio[cosi_v1, cosi_v2, obc]);
async fn tags_stand_beside_the_mark_and_other_peoples(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[("tags", "team={namespace}")], &[("tags", "team=other, cost-center=42")]).await?;
    let mut tags = world.admin().tags(&keys.bucket).await?;
    assert_eq!((&tags["team"], &*tags["cost-center"], tags.len()), (&world.app.name, "42", 3));

    tags.insert("owner".into(), "finance".into());
    let set: String =
        tags.iter().map(|(key, value)| format!("<Tag><Key>{key}</Key><Value>{value}</Value></Tag>")).collect();
    let body = format!("<Tagging><TagSet>{set}</TagSet></Tagging>");
    world.admin().call("PUT", &keys.bucket, &[("tagging", "")], &body).await?;
    world.set("app", "tags", "stage=prod").await?;
    world.wait_configuration(&keys, "tagging", "prod").await?;
    tags.remove("cost-center");
    tags.insert("stage".into(), "prod".into());
    assert_eq!(world.admin().tags(&keys.bucket).await?, tags);

    world.set("app", "tags", "a=<b>").await?;
    world.wait_warning(world.flavour.claim_kind(), "app", &["can't have the tag"]).await?;
    assert_eq!(world.admin().tags(&keys.bucket).await?, tags);
    Ok(())
}

on_stores!(a_key_uses_an_encrypted_bucket: minio[cosi_v1]);
async fn a_key_uses_an_encrypted_bucket(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let kms = format!("kms:{}", Minio::KMS_KEY);
    for (name, value, shown) in [("own", "store", "AES256"), ("named", &kms, Minio::KMS_KEY)] {
        let keys = world.obtain(name, &[("encryption", value)], &[]).await?;
        keys.check().await?;
        assert_says(&world.configuration(&keys, "encryption").await, &[shown]);
    }
    world.set("own", "encryption", "kms:mine").await?;
    world.wait_warning(world.flavour.claim_kind(), "own", &["encryption"]).await.map(drop)
}

on_stores!(a_bucket_is_public_only_if_its_class_allows: minio[cosi_v1, cosi_v2, obc], ceph_rgw[rook_obc]);
async fn a_bucket_is_public_only_if_its_class_allows(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class = world.classes_with("Retain", &[]).await?;
    world.order("site", &class, &[]).await?;
    let keys = world.wait_keys("site").await?;
    keys.put("page", "hello").await?;
    world.set("site", "public-read", "true").await?;
    world.wait_warning(world.flavour.claim_kind(), "site", &["public-read-ceiling"]).await?;
    keys.wait_public(403).await?;

    for (ceiling, status) in [(Some("true"), 200), (None, 403), (Some("true"), 200)] {
        world.annotate(world.flavour.class_kind(), &class, &ours("public-read-ceiling"), ceiling).await?;
        keys.wait_public(status).await?;
        assert_eq!(keys.get_anonymously("").await?.0, 403, "nobody may list it");
        keys.check().await?;
    }
    // Retained data has no owner who could want it public.
    world.remove("site").await?;
    keys.wait_public(403).await
}

on_stores!(a_key_cannot_undo_its_classs_rules: ceph_rgw[rook_obc]);
async fn a_key_cannot_undo_its_classs_rules(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class = world.classes_with("Delete", &[]).await?;
    world.order("app", &class, &[]).await?;
    let remove_cors = async |keys: &Keys| keys.s3.call("DELETE", &keys.bucket, &[("cors", "")], "").await;
    let old = world.wait_keys("app").await?;
    remove_cors(&old).await?;

    for (option, value) in [("rotation-overlap", "1s"), ("cors", "https://shop.example.com")] {
        world.annotate(world.flavour.class_kind(), &class, &ours(option), value).await?;
    }
    let new = world.wait_new_keys("app", &old).await?;
    old.wait_revoked().await?;
    assert!(is_denied(&remove_cors(&new).await));
    assert!(new.allows_origin("https://shop.example.com").await?);
    world.set("app", "cors", "*").await?;
    world.wait_warning(world.flavour.claim_kind(), "app", &["has the last word"]).await?;
    assert!(!new.allows_origin("https://other.example.com").await?);
    Ok(())
}

on_stores!(a_pause_does_not_keep_the_right_to_set_rules: ceph_rgw[rook_obc]);
async fn a_pause_does_not_keep_the_right_to_set_rules(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class = world.classes_with("Delete", &[("rotation-overlap", "1s")]).await?;
    world.order("app", &class, &[]).await?;
    let keys = world.wait_keys("app").await?;
    world.set("app", "paused", "true").await?;
    world.annotate(world.flavour.class_kind(), &class, &ours("cors"), "https://shop.example.com").await?;
    keys.wait_revoked().await
}

on_stores!(data_that_may_not_be_purged_is_no_longer_public: minio[cosi_v1]);
async fn data_that_may_not_be_purged_is_no_longer_public(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("site", &[("public-read", "true"), ("purge", "false")], &[]).await?;
    keys.put("page", "hello").await?;
    keys.wait_public(200).await?;
    world.delete("site").await?;
    keys.wait_public(403).await
}

on_stores!(a_claim_adds_rules_and_cannot_undercut_its_class: minio[cosi_v1, obc]);
async fn a_claim_adds_rules_and_cannot_undercut_its_class(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[("lifecycle", "prefix=audit/ expire=365d")], &[]).await?;
    world.set("app", "lifecycle", "prefix=tmp/ expire=2d").await?;
    world.wait_configuration(&keys, "lifecycle", "<Days>2</Days>").await?;
    world.set("app", "lifecycle", "expire=1d").await?;
    world.wait_warning(world.flavour.claim_kind(), "app", &["sooner than the class's rule"]).await?;
    let rules = world.configuration(&keys, "lifecycle").await;
    assert_says(&rules, &["audit/", "<Days>365</Days>", "tmp/"]);
    assert!(!rules.contains("<Days>1</Days>"), "{rules}");

    // A refused edit does not hold off what an admin adds.
    let class = world.app.get(world.flavour.claim_kind(), "app").await?["spec"].take();
    let class = class["bucketClassName"].as_str().unwrap_or(text(&class["storageClassName"]));
    world.annotate(world.flavour.class_kind(), class, &ours("lifecycle"), "expire=400d").await?;
    world.wait_configuration(&keys, "lifecycle", "<Days>400</Days>").await?;
    assert!(!world.configuration(&keys, "lifecycle").await.contains("tmp/"));
    Ok(())
}

scenario!(a_driver_built_for_1_0_0_serves_and_refuses_newer_options_by_name: cosi_v1);
async fn a_driver_built_for_1_0_0_serves_and_refuses_newer_options_by_name(flavour: Flavour) -> Result<()> {
    let folder = rig::scratch()?;
    let packed = File::open(rig::checkout()?.join("tests/e2e/fixtures/1.0.0/driver.wasm.gz"))?;
    io::copy(&mut GzDecoder::new(packed), &mut File::create(folder.path().join("minio.wasm"))?)?;
    let drivers = folder.path().to_owned();
    let world = World::on(flavour).host(move |host| host.driver_dir(&drivers)).start().await?;
    world.obtain("plain", &[("versioning", "true")], &[]).await?.check().await?;
    for (option, value) in [
        ("object-lock", "governance:1d"),
        ("tags", "a=b"),
        ("encryption", "store"),
        ("cors", "*"),
        ("public-read", "true"),
        ("lifecycle", "expire=1d"),
        ("prefix", "logs/"),
        ("keep-versions", "true"),
    ] {
        world.order(option, &world.classes_with("Delete", &[(option, value)]).await?, &[]).await?;
        world.wait_warning(world.kind_for(option), option, &[&ours(option), "does not declare"]).await?;
        assert!(world.app.find("Secret", option).await?.is_none());
    }
    Ok(())
}
