//! Gathers what a user would download.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header, HeaderMode};

use crate::{
    host,
    image::{self, VERSION},
    shell::{Folders, Run, install, remove, step},
    tools::Group,
};

#[derive(Args)]
pub struct Options {
    /// Write to this folder, which must be empty, instead of dist/VERSION
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Take `bucketwright` and `drivers/` from this folder, instead of running `dist`
    #[arg(long, value_name = "FOLDER")]
    from: Option<PathBuf>,
}

pub fn run(folders: &Folders, options: Options) -> Result<()> {
    let default = folders.checkout.join("dist").join(VERSION);
    let output = options.output.map_or_else(|| remove(&default).map(|()| default), Ok)?;
    fs::create_dir_all(&output)?;
    ensure!(fs::read_dir(&output)?.next().is_none(), "{} is not empty; name another folder", output.display());
    let dist = options.from.map_or_else(|| host::dist(folders), Ok)?;
    let platform = format!("linux-{}", image::architecture()?);

    step("Packing the binary, the chart and the drivers");
    write_binary_archive(folders, &dist, &output.join(format!("bucketwright-{VERSION}-{platform}.tar")))?;
    Command::new(Group::Cluster.install(folders)?.join("helm"))
        .arg("package")
        .arg(folders.checkout.join("deploy/chart"))
        .arg("--destination")
        .arg(&output)
        .read()?;
    for driver in image::drivers(&dist)? {
        install(&driver, &output.join(driver.file_name().unwrap_or_default()))?;
    }
    let tarball = output.join(format!("bucketwright-image-{VERSION}-{platform}.tar"));
    image::run(folders, image::Options::archive(dist, tarball))?;

    write_checksums(&output)?;
    step(format_args!("Wrote {}", output.display()));
    Ok(())
}

/// Writes `tar` and compresses it, which adds `.gz` to its name.
fn write_binary_archive(folders: &Folders, dist: &Path, tar: &Path) -> Result<()> {
    let mut archive = tar::Builder::new(File::create(tar)?);
    archive.mode(HeaderMode::Deterministic);
    archive.append_path_with_name(dist.join("bucketwright"), "bucketwright")?;
    archive.append_path_with_name(folders.checkout.join("LICENSE"), "LICENSE")?;
    let mut link = Header::new_ustar();
    link.set_entry_type(EntryType::Symlink);
    link.set_mode(0o777);
    link.set_size(0);
    archive.append_link(&mut link, "kubectl-bucketwright", "bucketwright")?;
    archive.finish()?;
    Command::new("gzip").arg("--no-name").arg(tar).run()
}

/// In the form that `sha256sum --check` reads.
fn write_checksums(folder: &Path) -> Result<()> {
    let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort();
    let line = |name| {
        let content = fs::read(folder.join(&name)).with_context(|| format!("cannot read {name:?}"))?;
        Ok(format!("{}  {}\n", hex::encode(Sha256::digest(content)), Path::new(&name).display()))
    };
    let lines = names.into_iter().map(line).collect::<Result<String>>()?;
    Ok(fs::write(folder.join("SHA256SUMS"), lines)?)
}
