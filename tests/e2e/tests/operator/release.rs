//! `cargo xtask release`, from the debug binary.

use std::{fs, os::unix::fs::symlink};

use anyhow::{Context, Result};
use rig::{binary, command, run};
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[tokio::test]
async fn the_downloads_are_whole_and_of_one_version() -> Result<()> {
    let scratch = rig::scratch()?;
    let (folder, output) = (scratch.path(), scratch.path().join("release"));
    // Compressing the symbols would take most of the time.
    run(command("strip")?.arg(binary()?).arg("-o").arg(folder.join("bucketwright"))).await?;
    symlink(rig::driver_dir()?, folder.join("drivers"))?;
    let mut release = command(binary()?.with_file_name("xtask"))?;
    run(release.arg("release").arg("--from").arg(folder).arg("--output").arg(&output)).await?;
    let refusal = run(&mut release).await.unwrap_err().to_string();
    assert!(refusal.contains("is not empty"), "{refusal}");

    let checked = run(command("sha256sum")?.args(["--check", "--strict", "SHA256SUMS"]).current_dir(&output)).await?;
    let files: Vec<_> = checked.lines().filter_map(|line| line.strip_suffix(": OK")).collect();
    assert_eq!(files.len() + 1, fs::read_dir(&output)?.count(), "{checked}");
    let file = |start: &str| {
        let name = files.iter().find(|name| name.starts_with(start));
        name.map(|name| output.join(name)).with_context(|| format!("none of {files:?} starts with {start}"))
    };

    let unpacked = rig::scratch()?;
    let archive = file(&format!("bucketwright-{VERSION}-linux-"))?;
    run(command("tar")?.arg("-xzf").arg(archive).current_dir(&unpacked)).await?;
    let said = run(command(unpacked.path().join("kubectl-bucketwright"))?.arg("--version")).await?;
    assert_eq!(said.trim(), format!("bucketwright {VERSION}"));

    let image = file(&format!("bucketwright-image-{VERSION}-linux-"))?;
    let manifest = run(command("tar")?.arg("-xOf").arg(image).arg("manifest.json")).await?;
    let tag = format!("localhost/bucketwright:{VERSION}");
    assert_eq!(serde_json::from_str::<Value>(&manifest)?[0]["RepoTags"][0], tag);
    let chart = file(&format!("bucketwright-{VERSION}.tgz"))?;
    let rendered = run(command("helm")?.args(["template", "--include-crds"]).arg(chart)).await?;
    for text in [&format!("image: {tag}\n"), "name: bucketdrivers.bucketwright.io", "name: bucketclaims."] {
        assert!(rendered.contains(text), "the chart lacks {text}");
    }

    assert_eq!(fs::read(file("minio.wasm")?)?, fs::read(rig::driver_path("minio")?)?);
    Ok(())
}
