//! `bucketwright lint`, with no cluster.

use std::{fs, path::Path, process::Stdio};

use anyhow::Result;
use rig::{Identity, TlsFront, binary, checkout, command, driver_dir, run};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{chart::example, registry::Registry};

fn lint() -> Result<Command> {
    let mut lint = command(binary()?)?;
    lint.env("XDG_CACHE_HOME", rig::target_dir()?.join("vendor/cache"))
        .arg("lint")
        .arg("--driver-dir")
        .arg(driver_dir()?);
    Ok(lint)
}

/// The findings on `text` as standard input. The exit status must agree with them.
async fn findings(text: &str, flags: &[&str]) -> Result<Vec<Value>> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, text)?;
    let output = lint()?.args(["-", "-o", "json"]).args(flags).stdin(Stdio::from(file.reopen()?)).output().await?;
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let findings = report["findings"].as_array().unwrap().clone();
    assert_eq!(output.status.code(), Some(i32::from(!findings.is_empty())));
    Ok(findings)
}

/// The driver and the examples of COSI v1alpha1 and ObjectBucketClaim, which refer to each other.
fn examples() -> Result<String> {
    let names = [
        "driver",
        "classes",
        "claim",
        "settings",
        "sharing",
        "rotation",
        "secret-shape",
        "static-bucket",
        "teams",
        "backups",
        "website",
        "several-buckets",
        "object-bucket-claim",
    ];
    let all = names.map(|name| example(&format!("{name}.yaml"))).into_iter().collect::<Result<Vec<_>>>()?.join("---\n");
    Ok(all.replace("configMap: {name: minio-driver, key: driver.wasm}", "bundled: minio"))
}

#[tokio::test]
async fn all_that_we_ship_is_clean() -> Result<()> {
    let deploy = checkout()?.join("deploy");
    assert!(run(lint()?.arg(&deploy)).await?.contains("0 problems in "));
    for file in fs::read_dir(deploy.join("examples"))? {
        run(lint()?.arg(file?.path())).await?;
    }
    let mut helm = command("helm")?;
    helm.args(["template", "--include-crds", "--values"])
        .args([deploy.join("examples/values.yaml"), deploy.join("chart")]);
    for text in [run(&mut helm).await?, examples()?] {
        assert_eq!(findings(&text, &["--complete"]).await?, [] as [Value; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_mistake_is_found_on_its_line() -> Result<()> {
    let clean = examples()?;
    for (right, wrong, said, meant) in [
        ("io/versioning: \"true\"", "io/versionning: \"true\"", "unknown option", "bucketwright.io/versioning"),
        (
            "bucketwright.io/share-with: reports=ReadOnly\n",
            "bucketwrite.io/protect: \"true\"\n    bucketwright.io/share-with: reports=ReadOnly\n",
            "means nothing",
            "bucketwright.io/protect",
        ),
        ("versioning: \"true\"", "versioning: true", "Put it in quotes", ""),
        ("max-size: 50Gi", "max-size: 500Gi", "at most 100Gi", ""),
        ("maxSize: 20Gi", "maxSize: 2Ti", "at most 100Gi", ""),
        ("maxSize: 20Gi", "bucketOwner: me", "does not allow", ""),
        ("expire-after: 90d", "expire-after: 90", "Put it in quotes", ""),
        ("rotate-every: 30d", "rotate-every: monthly", "a duration", ""),
        ("tier in (gold, silver)", "gold or silver", "a label selector", ""),
        ("bucketwright.io/max-size: 50Gi", "bucketwright.io/max-objects: \"5\"", "does not declare", ""),
        ("deletionPolicy: Delete", "deletionPolicy: delete", "counts as Retain", ""),
        ("deletionPolicy: Delete", "deletionpolicy: Delete", "no field", "deletionPolicy"),
        ("authenticationType: Key", "authenticationType: Keys", "Key or IAM", ""),
        ("protocols: [S3]", "protocols: [Azure]", "does not speak", ""),
        ("protocols: [S3]", "protocols: S3", "must be a list", ""),
        ("protocols: [S3]", "bucketClassName: standard", "twice", ""),
        ("bucketClassName: capped", "bucketClassName: caped", "does not exist", "capped"),
        ("bucketClaimName: metrics", "bucketClaimName: metircs", "does not exist", "metrics"),
        ("existingBucketName: archive", "existingBucketName: archve", "does not exist", "archive"),
        ("driverName: minio.example.com", "driverName: minio.exmaple.com", "No BucketDriver", "minio.example.com"),
        (
            "shared-from: sales",
            "access-mode: ReadWrite\n    bucketwright.io/shared-from: sales",
            "more than the claim's owner",
            "",
        ),
        ("bucketwright.io/expire-after: 90d", "regoin: eu", "does not know the key", ""),
        ("{{ BUCKET_NAME | tojson }}", "{{ BUCKET | tojson }}", "objstore.yml", ""),
        ("endpoint: http", "endpont: http", "does not know the key", "endpoint"),
        ("secretRef: {", "limits: {timeout: 2h}\n  secretRef: {", "between 1ms and 1h", ""),
        ("secretRef: {", "secretref: {", "no field", "secretRef"),
        ("allowedHosts: [\"http:", "allowedHosts: [\"ftp:", "allowedHosts", ""),
        ("kind: BucketAccess\n", "kind: BucketAcess\n", "has no kind", "BucketAccess"),
        ("objectbucket.io/v1alpha1", "objectbucket.io/v1", "objectbucket.io/v1alpha1", ""),
        ("generateBucketName: photos", "bucketName: My_Photos", "not a bucket name", ""),
    ] {
        let found = findings(&clean.replacen(right, wrong, 1), &[]).await?;
        let line = clean[..clean.find(right).unwrap()].matches('\n').count() + 1;
        // A template's finding is on the line of its key.
        let line = if right.starts_with("{{") { line - 3 } else { line };
        let [finding] = &found[..] else { panic!("{wrong}: {found:#?}") };
        assert!(finding["message"].as_str().unwrap().contains(said), "{wrong}: {finding}");
        assert_eq!(
            (&finding["line"], finding["didYouMean"].as_str().unwrap_or_default()),
            (&line.into(), meant),
            "{wrong}: {finding}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn what_depends_on_other_files_is_judged_only_when_they_are_given() -> Result<()> {
    let said = async |text: &str, flags: &[&str]| anyhow::Ok(Value::from(findings(text, flags).await?).to_string());
    let (teams, claim) = (example("teams.yaml")?, example("claim.yaml")?);
    assert_eq!(said(&claim, &[]).await?, "[]");
    assert!(said(&claim, &["--complete"]).await?.contains("ClassNotFound"));

    let unnamed = |number: u32| {
        format!(
            "---\n{{apiVersion: objectstorage.k8s.io/v1alpha1, kind: BucketClaim, metadata: {{name: c{number}}}}}\n"
        )
    };
    let six = teams.clone() + &(0..6).map(unnamed).collect::<String>();
    assert_eq!((said(&six, &[]).await?, said(&six, &["-n", "team-data"]).await?), ("[]".into(), "[]".into()));
    assert_eq!(said(&six, &["-n", "team-shop"]).await?.matches("BudgetExceeded").count(), 1);
    assert!(said(&six, &["-n", "other"]).await?.contains("NamespaceNotAllowed"));
    let two = teams.replace("namespace-selector: tier in (gold, silver)", "default-class: \"true\"");
    assert!(said(&two, &[]).await?.contains("for-archives and for-teams"));
    let anothers = example("static-bucket.yaml")?.replace("{namespace: library, name", "{namespace: museum, name");
    assert!(said(&anothers, &[]).await?.contains("it is reserved for another claim"));
    Ok(())
}

#[tokio::test]
async fn yaml_is_taken_as_people_write_it() -> Result<()> {
    let wrong = example("settings.yaml")?.replace("50Gi", "500Gi");
    let others = "---\n# only a comment\n---\n- a list\n---\nkind: Bucket\napiVersion: source.toolkit.fluxcd.io/v1\n\
                  a: !Ref x\na: .inf\n1: {[b]: c}\n---\n{kind: StorageClass, apiVersion: storage.k8s.io/v1, \
                  metadata: {name: disks}, provisioner: ebs.csi.aws.com, parameters: {encrypted: true}}\n...\n";
    let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": rig::documents(&wrong)?});
    let merged = wrong.replace("  annotations:\n", "  labels: &shared {team: shop}\n  annotations:\n    <<: *shared\n");
    for text in [
        format!("\u{feff}{}", wrong.replace('\n', "\r\n")),
        format!("{others}---\n{wrong}---\n"),
        format!("{list:#}"),
        merged,
    ] {
        let found = findings(&text, &["--complete"]).await?;
        let [_no_driver, finding] = &found[..] else { panic!("{text}: {found:#?}") };
        let line = text.lines().nth(finding["line"].as_u64().unwrap() as usize - 1).unwrap();
        assert!(line.contains("500Gi"), "{line}: {finding}");
    }
    Ok(())
}

#[tokio::test]
async fn a_file_that_cannot_be_read_hides_no_other() -> Result<()> {
    let folder = rig::scratch()?;
    fs::write(folder.path().join("a.yaml"), "kind: Secret\nstringData:\n\tpassword: [hunter2")?;
    fs::write(folder.path().join("b.yml"), example("undo.yaml")?.replace("7d", "a week"))?;
    fs::write(folder.path().join("notes.txt"), "{")?;
    let said = run(lint()?.current_dir(&folder).arg(".")).await.unwrap_err().to_string();
    for words in ["./a.yaml:3: This is not valid YAML", "./b.yml:10: BucketClass careful: ", "2 problems in 2 objects"]
    {
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
    }
    for (path, words) in [(Path::new("-"), "standard input is empty"), (&folder.path().join("c.yaml"), "cannot read")] {
        let said = run(lint()?.arg(path).stdin(Stdio::null())).await.unwrap_err().to_string();
        assert!(said.contains(words), "{said}");
    }
    Ok(())
}

#[tokio::test]
async fn a_pull_trusts_what_the_bucket_driver_trusts() -> Result<()> {
    let (registry, identity) = (Registry::start().await?, Identity::self_signed("127.0.0.1", None).await?);
    registry.push("driver:v1", &fs::read(rig::driver_path("null")?)?).await?;
    let front = TlsFront::start(&identity, &registry.url()).await?;
    let ca = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": {"ca.crt": identity.certificate}});
    for (bundle, count) in
        [(json!({"pem": identity.certificate}), 0), (json!({"configMap": {"name": "ca"}}), 0), (Value::Null, 1)]
    {
        let spec = json!({"source": {"oci": {"image": format!("{}/driver:v1", front.address), "caBundle": bundle}}});
        let driver = json!({"apiVersion": "bucketwright.io/v1alpha1", "kind": "BucketDriver", "metadata": {"name": "a"}, "spec": spec});
        let found = findings(&format!("{ca}\n---\n{driver}"), &["--pull"]).await?;
        assert_eq!(found.len(), count, "{found:#?}");
    }
    Ok(())
}
