//! Our CRDs, and the host's view of which are installed.

use super::*;

scenario!(kubectl_get_and_wait_tell_the_state: cosi_v1, our_cosi_v2, obc);
async fn kubectl_get_and_wait_tell_the_state(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let kubectl = async |args: &[&str]| world.plane.kubectl(&[&["--namespace", &world.name], args].concat()).await;
    world.app.apply(world.claim("lost", "no-such-class")).await?;
    world.request("photos").await?;
    for kind in [flavour.claim_kind(), flavour.access_kind()] {
        kubectl(&["wait", "--for=condition=Ready", "--timeout=120s", kind, "photos"]).await?;
    }
    let (keys, bucket) = (world.keys("photos").await?, world.bucket_of("photos").await?);
    world.wait_warning(flavour.claim_kind(), "lost", &["no-such-class"]).await?;

    let (yes, no) = if flavour.api == Api::Obc { ("Bound", "Pending") } else { ("True", "False") };
    let rows = [
        (flavour.claim_kind(), "photos", vec![yes, "BucketReady", &world.name, &keys.bucket]),
        (flavour.claim_kind(), "lost", vec![no, "ClassNotFound", "no-such-class"]),
        (flavour.access_kind(), "photos", vec![yes]),
        (flavour.bucket_kind(), name(&bucket), vec![yes, "Delete", &world.name, "photos"]),
        ("BucketDriver", &world.name, vec!["True", "minio"]),
    ];
    for (kind, name, cells) in rows {
        let row = kubectl(&["get", "--no-headers", kind, name]).await?;
        assert!(
            cells.iter().all(|cell| row.split_whitespace().skip(1).any(|shown| shown == *cell)),
            "{cells:?} in {row}"
        );
    }
    world.remove("lost").await
}

/// Adds each place where `ours` would refuse or prune what `theirs` accepts.
fn compare(theirs: &Value, ours: &Value, path: &str, faults: &mut Vec<String>) {
    // The API server has its own schema for these.
    let is_built_in = [".apiVersion", ".kind", ".metadata"].contains(&path);
    if theirs["nullable"] == true && ours["nullable"] != true {
        faults.push(format!("{path} takes no null"));
    }
    if is_built_in || ours["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    if ours["type"] != theirs["type"] {
        return faults.push(format!("{path} has the type {} in place of {}", ours["type"], theirs["type"]));
    }
    let items = |schema: &Value, key: &str| schema[key].as_array().cloned().unwrap_or_default();
    let is_given = |field: &Value| items(theirs, "required").contains(field);
    let demanded = items(ours, "required").into_iter().filter(|field| !is_given(field));
    faults.extend(demanded.map(|field| format!("{path} requires {field}")));
    let takes_every_value =
        theirs["enum"].is_array() && items(theirs, "enum").iter().all(|it| items(ours, "enum").contains(it));
    if ours["enum"].is_array() && !takes_every_value {
        faults.push(format!("{path} takes only {}", ours["enum"]));
    }
    // Ours says that no controller has seen the object.
    if ours["default"] != theirs["default"] && path != ".status" {
        faults.push(format!("{path} defaults to {} in place of {}", ours["default"], theirs["default"]));
    }
    for (field, schema) in theirs["properties"].as_object().into_iter().flatten() {
        compare(schema, &ours["properties"][field], &format!("{path}.{field}"), faults);
    }
    for nested in ["items", "additionalProperties"].into_iter().filter(|nested| theirs[nested].is_object()) {
        compare(&theirs[nested], &ours[nested], &format!("{path}[]"), faults);
    }
}

#[tokio::test]
async fn our_crds_accept_and_keep_every_field_of_upstreams() -> Result<()> {
    let mut faults = Vec::new();
    for api in ["cosi-v1alpha1", "cosi-v1alpha2", "obc"] {
        let Some(upstream) = rig::crds::upstream(&[api]).await? else { return Ok(()) };
        let all_ours = rig::documents(&rig::crds::ours(&[api]).await?)?;
        for theirs in rig::documents(&upstream)? {
            let ours = all_ours.iter().find(|ours| name(ours) == name(&theirs)).expect("a CRD of the same name");
            for field in
                ["scope", "names/kind", "names/shortNames", "versions/0/name", "versions/0/subresources/status"]
            {
                let pointer = format!("/spec/{field}");
                assert_eq!(ours.pointer(&pointer), theirs.pointer(&pointer), "{field} of {}", name(ours));
            }
            let schema = |crd: &Value| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
            let mut found = Vec::new();
            compare(&schema(&theirs), &schema(ours), "", &mut found);
            faults.extend(found.into_iter().map(|fault| format!("{api} {}: {fault}", name(ours))));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

#[tokio::test]
async fn one_host_picks_up_apis_installed_later_and_serves_them_together() -> Result<()> {
    let plane = Plane::private(&rig::crds::ours(&[]).await?).await?;
    let cosi = World::on(Flavour::cosi_v1()).plane(&plane).bare().start().await?;
    let obc = cosi.speaking(Flavour::obc());
    cosi.system.apply(&cosi.driver).await?;
    cosi.system.wait_ready("BucketDriver", &cosi.name).await?;

    let mut granted = Vec::new();
    for (world, api) in [(&cosi, "cosi-v1alpha1"), (&obc, "obc")] {
        plane.install_crds(&rig::crds::ours(&[api]).await?).await?;
        world.apply_classes().await?;
        granted.push(world.provision(api).await?);
    }
    // A name that one API holds is taken for the other too.
    obc.app.apply(merged(obc.claim("rival", &obc.name), json!({"spec": {"bucketName": granted[0].bucket}}))).await?;
    obc.wait_warning("ObjectBucketClaim", "rival", &["belongs to another claim"]).await?;
    obc.remove("rival").await?;
    for keys in &granted {
        keys.check().await?;
    }

    tokio::try_join!(cosi.remove("cosi-v1alpha1"), obc.remove("obc"))?;
    cosi.wait_nothing_left().await?;
    obc.wait_nothing_left().await
}
