//! One namespace's trouble delays no other. The trouble lasts for the whole test, so no time is asserted. Times are printed.

use std::time::Instant;

use futures::future::try_join_all;
use jiff::Timestamp;
use kube::api::PostParams;
use rig::Answer;
use tokio::net::TcpListener;

use super::*;

/// A key on a short schedule is replaced and then revoked, a deleted claim's key ends, and a new claim is served.
async fn check_unaffected(world: &World, rotating: &str, deleted: &Keys, class: &str) -> Result<()> {
    let began = Instant::now();
    world.provision_with(world.claim("new", class)).await?.check().await?;
    println!("a new claim was served in {:.1?}", began.elapsed());

    let began = Instant::now();
    world.delete("deleted").await?;
    deleted.wait_revoked().await?;
    println!("a deleted claim's key ended in {:.1?}", began.elapsed());

    let old = world.keys(rotating).await?;
    let issued = |records: Vec<Value>| -> Option<Timestamp> {
        let accounts = records.iter().filter_map(|record| record["spec"]["accounts"].as_array()).flatten();
        accounts
            .filter(|it| it["id"] == old.id() || it["name"] == old.id())
            .find_map(|it| text(&it["issuedAt"]).parse().ok())
    };
    let issued = issued(world.access_records().await?);
    world.wait_new_keys(rotating, &old).await?;
    old.wait_revoked().await?;
    issued.inspect(|time| println!("a key with 4 s to live ended after {:#}", time.duration_until(Timestamp::now())));
    Ok(())
}

const SCHEDULE: [(&str, &str); 2] = [("rotate-every", "3s"), ("rotation-overlap", "1s")];

scenario!(slow_purges_in_one_namespace_delay_no_other: cosi_v1);
async fn slow_purges_in_one_namespace_delay_no_other(flavour: Flavour) -> Result<()> {
    let patient = json!({"spec": {"limits": {"timeout": "5m"}}});
    let world = World::on(flavour).host(|host| host).driver(patient).start().await?;
    let slow = world.neighbour("slow").await?;
    let names: Vec<_> = (0..20).map(|number| format!("large-{number}")).collect();
    let make = async |name: &String| {
        slow.app.apply(slow.claim(name, &world.name)).await?;
        slow.bucket_object_of(name).await
    };
    let buckets = try_join_all(names.iter().map(make)).await?;
    let deleted = world.provision("deleted").await?;
    world.obtain("rotating", &SCHEDULE, &[]).await?;

    let is_purge = move |call: &rig::Call| buckets.iter().any(|bucket| call.path.contains(bucket));
    let is_held = is_purge.clone();
    let before = calls::count(&world.store_proxy, &is_purge);
    world.store_proxy.script(move |call| {
        let is_held = is_held(&call);
        async move { if is_held { Answer::never().await } else { call.pass().await } }
    });
    try_join_all(names.iter().map(|name| slow.delete(name))).await?;
    calls::wait_for(&world.store_proxy, before + 4, &is_purge).await?;

    check_unaffected(&world, "rotating", &deleted, &world.name).await?;
    world.wait_gone("deleted").await?;
    assert_eq!(slow.app.list("BucketClaim").await?.len(), names.len());
    Ok(())
}

/// Returns once writes of Secrets in these namespaces wait for a webhook that never answers.
async fn hang_secrets(tenants: &[World]) -> Result<TcpListener> {
    let (webhook, first) = (TcpListener::bind("127.0.0.1:0").await?, &tenants[0].app);
    let namespaces: Vec<_> = tenants.iter().map(|tenant| &tenant.app.name).collect();
    let hook = json!({
        "name": "hangs.example.com", "clientConfig": {"url": format!("https://{}", webhook.local_addr()?)},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]}],
        "namespaceSelector": {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]},
        "timeoutSeconds": 30, "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    let kind = "ValidatingWebhookConfiguration";
    let metadata = json!({"name": first.name});
    first.apply(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": [hook]})).await?;

    let secrets = first.api("Secret").await?;
    let probe = serde_json::from_value(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "probe"}}))?;
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    eventually("the webhook to be called", || async {
        tokio::select! {
            accepted = webhook.accept() => Ok(accepted.map(drop)?),
            reply = secrets.create(&dry_run, &probe) => anyhow::bail!("{reply:?}"),
        }
    })
    .await?;
    Ok(webhook)
}

scenario!(a_webhook_that_hangs_in_three_namespaces_delays_no_other_on_the_same_bucket: obc);
async fn a_webhook_that_hangs_in_three_namespaces_delays_no_other_on_the_same_bucket(flavour: Flavour) -> Result<()> {
    const EACH: usize = 17;
    let world = World::on(flavour).host(|host| host).start().await?;
    let bucket = rig::unique("common");
    world.admin().create_bucket(&bucket).await?;
    let class = world.add_class("Retain", json!({"bucketName": bucket})).await?;
    let schedule =
        json!({"bucketName": bucket, ours(SCHEDULE[0].0): SCHEDULE[0].1, ours(SCHEDULE[1].0): SCHEDULE[1].1});
    let deleted = world.provision_with(world.claim("deleted", &class)).await?;
    world.provision_with(world.claim("rotating", &world.add_class("Retain", schedule).await?)).await?;

    let tenants = try_join_all(["a", "b", "c"].map(|suffix| world.neighbour(suffix))).await?;
    let _webhook = hang_secrets(&tenants).await?;
    for tenant in &tenants {
        try_join_all((0..EACH).map(|number| tenant.request_with(tenant.claim(&format!("app-{number}"), &class))))
            .await?;
    }
    // A ConfigMap is written just before its Secret.
    eventually("every slot of the three to hang", || async {
        let written = try_join_all(tenants.iter().map(|tenant| tenant.app.list("ConfigMap"))).await?;
        ensure!(
            written.iter().all(|maps| maps.len() >= EACH - 1),
            "{:?}",
            written.iter().map(Vec::len).collect::<Vec<_>>()
        );
        Ok(())
    })
    .await?;

    let began = Instant::now();
    world.provision("apart").await?.check().await?;
    println!("a new claim with a bucket of its own was served in {:.1?}", began.elapsed());
    check_unaffected(&world, "rotating", &deleted, &class).await?;
    assert!(tenants[0].app.list("Secret").await?.is_empty());
    tenants[0].app.delete("ValidatingWebhookConfiguration", &tenants[0].app.name).await?;
    tenants[0].wait_keys("app-0").await?.check().await
}
