//! Tasks that build the binary and then run or ship it.

use std::{
    os::unix::{fs::symlink, process::CommandExt},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    conda,
    guests::DRIVERS,
    shell::{Folders, Run, install, remove, step},
    steps::Steps,
    tools::Group,
};

/// Builds in debug and returns the folder of the binaries.
pub fn build(folders: &Folders) -> Result<PathBuf> {
    step("Building bucketwright");
    // Any other selection of packages turns on other features, and so builds the dependencies once more.
    folders.cargo().args(["build", "--workspace"]).run()?;
    Ok(folders.target.join("debug"))
}

pub fn demo(folders: &Folders, keep: bool) -> Result<()> {
    Steps::report(|steps| {
        steps.run("Installer", || conda::build_installer(folders));
        let build = ["build", "--workspace", "--bin=bucketwright", "--bin=demo"];
        steps.side_by_side(
            |steps| steps.run("Build the host", || folders.cargo().args(build).run()),
            |steps| {
                steps.run("Tools", || Group::Cluster.install(folders).map(drop));
                steps.run("Build the driver", || DRIVERS.build(folders, &["minio".into()]).map(drop));
            },
        );
    })?;
    // Taking this process's place, the demo gets the signals that are sent to it.
    let error = Command::new(folders.target.join("debug/demo")).args(keep.then_some("--keep")).exec();
    Err(error).context("cannot start the demo")
}

pub fn bench(folders: &Folders, args: &[String]) -> Result<()> {
    Group::Cluster.install(folders)?;
    dist(folders)?;
    Err(Command::new(folders.target.join("release/bench")).args(args).exec()).context("cannot start the benchmark")
}

/// Fills `dist/` and returns it.
pub fn dist(folders: &Folders) -> Result<PathBuf> {
    let drivers = DRIVERS.build(folders, &[])?;
    step("Building bucketwright for release");
    folders.cargo().args(["build", "--release", "--locked", "--workspace"]).run()?;
    let dist = folders.checkout.join("dist");
    remove(&dist.join("drivers"))?;
    install(&folders.target.join("release/bucketwright"), &dist.join("bucketwright"))?;
    // Under this name on the PATH, it is `kubectl bucketwright`.
    let plugin = dist.join("kubectl-bucketwright");
    if !plugin.is_symlink() {
        symlink("bucketwright", plugin)?;
    }
    for driver in drivers {
        install(&driver, &dist.join("drivers").join(driver.file_name().unwrap_or_default()))?;
    }
    step(format_args!("Wrote {}", dist.display()));
    Ok(dist)
}
