//! What `lint --cluster` and the admission policy say of a manifest.

use std::fs;

use super::*;

scenario!(lint_consults_the_cluster: cosi_v1, obc);
async fn lint_consults_the_cluster(flavour: Flavour) -> Result<()> {
    let (world, folder) = (World::on(flavour).start().await?, rig::scratch()?);
    let file = folder.path().join("claim.json").to_string_lossy().into_owned();
    let lint = async |manifest: Value, flags: &[&str]| {
        fs::write(&file, manifest.to_string())?;
        world.cli(&[&["lint", &file, "-n", &world.app.name], flags].concat()).await
    };
    let class = world.classes_with("Delete", &[("namespace-max-buckets", "1"), ("max-size", "1Gi")]).await?;
    world.order("first", &class, &[]).await?;
    world.wait_keys("first").await?;
    lint(world.claim("first", &class), &["--cluster"]).await?;

    let with = |key: &str, value: &str| {
        merged(world.claim("first", &class), json!({"metadata": {"annotations": {ours(key): value}}}))
    };
    for (manifest, said) in [
        (world.claim("second", &class), "1 buckets, and it has 1"),
        (world.claim("second", "nowhere"), "\"nowhere\" does not exist"),
        (with("max-size", "2Gi"), "at most 1Gi"),
        (with("max-objects", "5"), "does not declare the feature"),
        (world.claim("first", &world.name), "keeps the terms of"),
    ] {
        lint(manifest.clone(), &[]).await?;
        assert_says(&lint(manifest, &["--cluster"]).await.unwrap_err().to_string(), &[said]);
    }
    Ok(())
}

scenario!(kubectl_warns_of_a_misspelt_option_and_applies_it: cosi_v1);
async fn kubectl_warns_of_a_misspelt_option_and_applies_it(flavour: Flavour) -> Result<()> {
    let (plane, folder) = (Plane::private(&flavour.crds().await?).await?, rig::scratch()?);
    let mut helm = rig::command("helm")?;
    helm.args(["template", "--set=admissionPolicy=true", "--show-only=templates/admission-policy.yaml"]);
    plane
        .namespace_named("default")
        .await?
        .apply(rig::run(helm.arg(rig::checkout()?.join("deploy/chart"))).await?)
        .await?;
    let warnings = async |manifests: &str| {
        let file = folder.path().join("manifests.yaml");
        fs::write(&file, manifests)?;
        let output = plane.command("kubectl")?.args(["apply", "-f"]).arg(file).output().await?;
        ensure!(output.status.success(), "{output:?}");
        Ok(String::from_utf8(output.stderr)?)
    };
    let example =
        |name: &str| fs::read_to_string(rig::checkout().unwrap().join(format!("deploy/examples/{name}.yaml"))).unwrap();
    for (name, right, wrong) in [
        ("settings", "io/versioning", "io/versionning"),
        ("settings", "io/max-size-ceiling", "io/max-size-limit"),
        ("undo", "bucketwright.io/protect", "bucketwrite.io/protect"),
        ("object-bucket-claim", "io/max-size-ceiling", "io/rotate"),
    ] {
        eventually("the policy to warn", || async {
            let misspelt =
                example(name).replace(right, wrong).replace("  name: ", &format!("  name: {}", rig::unique("n")));
            let said = warnings(&misspelt).await?;
            ensure!(said.contains("Bucketwright has no option") && said.contains(wrong), "{said}");
            Ok(())
        })
        .await?;
    }
    let as_label = example("undo").replace("annotations:", "labels:").replace("invoices", "labelled");
    assert_says(&warnings(&as_label).await?, &["The label bucketwright.io/protect has no effect"]);
    for name in
        ["driver", "settings", "secret-shape", "rotation", "sharing", "static-bucket", "object-bucket-claim", "teams"]
    {
        assert_eq!(warnings(&example(name)).await?, "", "{name}");
    }
    Ok(())
}
