//! Helm 4 judges an object by kstatus, as Flux does.

use std::fs;

use rig::condition;

use super::*;

/// Installs or upgrades a release of `objects`, and waits for them for at most `timeout`.
async fn helm(world: &World, objects: &[&Value], timeout: &str) -> Result<String> {
    let chart = rig::scratch()?;
    fs::write(
        chart.path().join("Chart.yaml"),
        json!({"apiVersion": "v2", "name": "app", "version": "1.0.0"}).to_string(),
    )?;
    fs::create_dir(chart.path().join("templates"))?;
    for (number, object) in objects.iter().enumerate() {
        fs::write(chart.path().join(format!("templates/{number}.yaml")), object.to_string())?;
    }
    let mut helm = world.plane.command("helm")?;
    helm.args(["upgrade", "--install", "--wait", "--timeout", timeout, "--namespace", &world.app.name, "app"]);
    rig::run(helm.arg(chart.path())).await
}

fn lua(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let fields: String = fields.iter().map(|(key, value)| format!("[{key:?}] = {}, ", lua(value))).collect();
            format!("{{{fields}}}")
        }
        Value::Array(items) => format!("{{{}}}", items.iter().map(lua).collect::<Vec<_>>().join(", ")),
        Value::Null => "nil".to_owned(),
        other => other.to_string(),
    }
}

/// What the manual's check for Argo CD says of `object`.
async fn argo_health(object: &Value) -> Result<String> {
    let manual = fs::read_to_string(rig::checkout()?.join("docs/operating.md"))?;
    let check = manual.split("_BucketClaim: |").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let script = format!("obj = {} io.write((function() {check} end)().status)", lua(object));
    rig::run(rig::command("lua5.4")?.args(["-e", &script])).await
}

scenario!(the_check_for_argo_cd_follows_an_access: cosi_v1);
async fn the_check_for_argo_cd_follows_an_access(flavour: Flavour) -> Result<()> {
    if !rig::has_system_tool("lua5.4")? {
        return Ok(());
    }
    let world = World::on(flavour).start().await?;
    let unseen = world.app.apply(world.access("app", "app", &world.name)).await?.remove(0);
    world.provision("app").await?;
    let ready = world.app.get("BucketAccess", "app").await?;
    let edited = world.app.patch("BucketAccess", "app", json!({"spec": {"bucketClaimName": "other"}})).await?;
    let refused = world.app.wait("BucketAccess", "app", |access| access["status"]["observedGeneration"] == 2).await?;
    for (access, health) in
        [(unseen, "Progressing"), (ready, "Healthy"), (edited, "Progressing"), (refused, "Degraded")]
    {
        assert_eq!(argo_health(&access).await?, health, "{access}");
    }
    Ok(())
}

#[track_caller]
fn assert_fails_with(result: Result<String>, words: &[&str]) {
    let error = format!("{:#}", result.unwrap_err());
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

scenario!(helm_waits_until_a_claim_is_ready: cosi_v1, our_cosi_v2, obc);
async fn helm_waits_until_a_claim_is_ready(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let (kind, class) = (flavour.claim_kind(), format!("{}-late", world.name));
    let claim = world.claim("app", &class);
    assert_fails_with(helm(&world, &[&claim], "2s").await, &["deadline exceeded"]);
    assert_ne!(condition(&world.app.get(kind, "app").await?, "Ready")["status"], "True");

    let class = world.class(&class, "Delete", json!({}));
    helm(&world, &[&claim, &class], "2m").await?;
    assert!(rig::is_ready(&world.app.get(kind, "app").await?));
    Ok(())
}

scenario!(a_refused_edit_stalls_an_access_that_stays_ready: cosi_v1);
async fn a_refused_edit_stalls_an_access_that_stays_ready(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let (claim, access) = (world.claim("app", &world.name), world.access("app", "app", &world.name));
    helm(&world, &[&claim, &access], "2m").await?;
    let keys = world.keys("app").await?;

    let edited = world.access("app", "other", &world.name);
    assert!(helm(&world, &[&claim, &edited], "2s").await.is_err());
    let stalled = world.app.wait("BucketAccess", "app", |it| condition(it, "Stalled")["status"] == "True").await?;
    assert_eq!(condition(&stalled, "Ready")["status"], "True");
    assert!(text(&condition(&stalled, "Stalled")["message"]).contains("bucketClaimName"), "{stalled}");
    assert_eq!(stalled["status"]["observedGeneration"], 2);
    assert_fails_with(helm(&world, &[&claim, &edited], "5s").await, &["BucketAccess", "Failed"]);
    keys.check().await?;

    helm(&world, &[&claim, &access], "2m").await?;
    assert_eq!(*condition(&world.app.get("BucketAccess", "app").await?, "Stalled"), Value::Null);
    Ok(())
}

scenario!(an_admins_typo_stalls_nothing_and_hides_no_refused_edit: cosi_v1);
async fn an_admins_typo_stalls_nothing_and_hides_no_refused_edit(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).host(|host| host).start().await?;
    world.provision("app").await?;
    world.annotate("BucketAccessClass", &world.name, &ours("rotate-evry"), "1h").await?;
    let shows_typo = |access: &Value| text(&condition(access, "Ready")["message"]).contains("rotate-evry");
    assert_eq!(*condition(&world.app.wait("BucketAccess", "app", shows_typo).await?, "Stalled"), Value::Null);

    world.app.patch("BucketAccess", "app", json!({"spec": {"bucketClaimName": "other"}})).await?;
    let is_stalled = |access: &Value| text(&condition(access, "Stalled")["message"]).contains("bucketClaimName");
    assert!(shows_typo(&world.app.wait("BucketAccess", "app", is_stalled).await?));

    // Both of these have the same reason.
    world.app.apply(world.access("new", "app", &world.name)).await?;
    world.order("own-typo", &world.classes_with("Delete", &[]).await?, &[("max-size", "lots")]).await?;
    for (kind, needs) in [("BucketAccess", "admin"), ("BucketClaim", "owner")] {
        let labels = [("kind", kind), ("reason", "InvalidRequest"), ("needs", needs)];
        crate::resilience::wait_metric(&world.host, "bucketwright_stuck_objects", &labels, 1.0).await?;
    }
    Ok(())
}

scenario!(a_claims_spec_stays_its_owners: obc, rook_obc);
async fn a_claims_spec_stays_its_owners(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let kind = flavour.claim_kind();
    let claim = merged(world.claim("app", &world.name), json!({"spec": {"bucketName": ""}}));
    helm(&world, &[&claim], "2m").await?;
    let keys = world.wait_keys("app").await?;
    helm(&world, &[&claim], "2m").await?;
    let spec = world.app.get(kind, "app").await?["spec"].take();
    assert!(spec["bucketName"] == "" && !text(&spec["objectBucketName"]).is_empty(), "{spec}");

    world.app.patch(kind, "app", json!({"spec": {"bucketName": "another"}})).await?;
    world.wait_warning(kind, "app", &["spec.bucketName", "another", &keys.bucket]).await?;
    assert_eq!(world.app.get(kind, "app").await?["spec"]["bucketName"], "another");

    world.app.patch(kind, "app", json!({"spec": {"bucketName": null}})).await?;
    world.app.wait(kind, "app", |claim| claim["spec"]["bucketName"] == keys.bucket).await?;
    world.wait_no_warning(kind, "app").await?;
    keys.check().await
}
