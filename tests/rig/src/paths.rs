//! Finds what `cargo xtask` installed and built.
//!
//! Everything is looked up at run time, because several checkouts may share one target folder.

use std::{
    env, fs,
    io::{self, Write},
    path::PathBuf,
    thread,
};

use anyhow::{Context, Result, ensure};

/// The root of the repository.
pub fn checkout() -> Result<PathBuf> {
    let here = env::current_dir()?;
    let root = here.ancestors().find(|folder| folder.join("tests/xtask").is_dir());
    Ok(root.context("run this inside the Bucketwright checkout")?.to_owned())
}

/// The `debug` or `release` folder that this program was built into.
fn profile_dir() -> Result<PathBuf> {
    let mut folder = env::current_exe()?;
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    Ok(folder)
}

/// Cargo's target folder.
pub fn target_dir() -> Result<PathBuf> {
    let mut folder = profile_dir()?;
    folder.pop();
    Ok(folder)
}

/// The `bucketwright` binary, of the same profile as the caller.
pub fn binary() -> Result<PathBuf> {
    let binary = profile_dir()?.join("bucketwright");
    ensure!(binary.is_file(), "{} is missing; `cargo xtask test` builds it", binary.display());
    Ok(binary)
}

/// The folder of the drivers built from `plugins/`, fit for `--driver-dir`.
pub fn driver_dir() -> Result<PathBuf> {
    Ok(target_dir()?.join("guests/drivers"))
}

/// The component built from the folder of this name in `plugins/` or `tests/guests/`.
pub fn driver_path(name: &str) -> Result<PathBuf> {
    [driver_dir()?, target_dir()?.join("guests/fixtures")]
        .into_iter()
        .map(|folder| folder.join(format!("{name}.wasm")))
        .find(|module| module.is_file())
        .with_context(|| format!("{name}.wasm is missing; `cargo xtask guests {name}` builds it"))
}

/// Where `cargo xtask tools` installs, with a folder for each group.
pub(crate) fn tools_dir() -> Result<PathBuf> {
    Ok(dirs::cache_dir().context("no cache folder: set HOME or XDG_CACHE_HOME")?.join("bucketwright/tools"))
}

/// A program that `cargo xtask tools` installed, or else one on PATH.
pub fn tool(name: &str) -> Result<PathBuf> {
    let groups = fs::read_dir(tools_dir()?).into_iter().flatten().flatten();
    let installed = groups.map(|group| group.path().join("bin").join(name)).find(|program| program.is_file());
    installed
        .or_else(|| which::which(name).ok())
        .with_context(|| format!("{name} is missing; `cargo xtask tools` or .ci/run installs it"))
}

/// Whether a program that only Debian packages is there. If not, the calling test is [skipped](skip).
pub fn has_system_tool(name: &str) -> Result<bool> {
    let found = which::which(name).is_ok();
    if !found {
        skip(&format!("{name} is not installed"))?;
    }
    Ok(found)
}

/// Names the calling test as skipped; it should then return. With `CI=true` this is an error.
pub fn skip(reason: &str) -> Result<()> {
    ensure!(env::var("CI").as_deref() != Ok("true"), "{reason}, and CI skips nothing");
    // Unlike eprintln!, this gets past the harness, which hides the output of passing tests.
    Ok(writeln!(io::stderr(), "SKIPPED {}: {reason}", thread::current().name().unwrap_or("a test"))?)
}
