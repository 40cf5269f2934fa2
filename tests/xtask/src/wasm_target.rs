//! Provides Rust's standard library for the guests' target.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};

pub use crate::rust_flags::TARGET;
use crate::{
    conda,
    shell::{Folders, Run, fill_once, install, remove, step},
};

/// Makes the target usable, and returns the environment that cargo then needs.
pub fn provide(folders: &Folders) -> Result<Option<(&'static str, String)>> {
    let installed = || -> Result<bool> {
        let libraries = Command::new("rustc").args(["--print=target-libdir", "--target", TARGET]).read()?;
        Ok(Path::new(libraries.trim()).is_dir())
    };
    if installed()? {
        return Ok(None);
    }
    let sysroot = folders.cache.join("sysroot").join(rustc_fact("commit-hash: ")?);
    if !sysroot.exists() {
        step(format_args!("Adding the {TARGET} target"));
        if Command::new("rustup").args(["target", "add", TARGET]).run().is_ok() && installed()? {
            return Ok(None);
        }
    }
    fill_once(&sysroot, "", || build_sysroot(folders, &rustc_fact("release: ")?, &sysroot))?;
    Ok(Some(("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS", format!("--sysroot {}", sysroot.display()))))
}

pub fn rustc_fact(label: &str) -> Result<String> {
    let facts = Command::new("rustc").arg("-vV").read()?;
    Ok(facts.lines().find_map(|line| line.strip_prefix(label)).context("cannot read `rustc -vV`")?.to_owned())
}

/// A prebuilt library works only with the very compiler that made it, so this builds one from source.
fn build_sysroot(folders: &Folders, release: &str, sysroot: &Path) -> Result<()> {
    step(format_args!("rustup cannot supply {TARGET}; building its standard library instead"));
    let (source, build) = (sysroot.join("source"), sysroot.join("build"));
    conda::install(folders, &source, &[&format!("rust-src={release}")])?;
    let library = source.join("lib/rustlib/src/rust");
    let hide = format!("--remap-path-prefix={}=/rustc/{}", library.display(), rustc_fact("commit-hash: ")?);
    folders
        .cargo()
        .env("RUSTC_BOOTSTRAP", "1")
        .env(
            "CARGO_ENCODED_RUSTFLAGS",
            ["-Zforce-unstable-if-unmarked", "-Cembed-bitcode=yes", "-Cpanic=abort", &hide].join("\x1f"),
        )
        .env("CARGO_TARGET_DIR", &build)
        .args(["build", "--locked", "--release", "--target", TARGET, "--package=std", "--package=panic_abort"])
        .args(["--features=std/compiler-builtins-mem", "--manifest-path"])
        .arg(library.join("library/sysroot/Cargo.toml"))
        .run()?;
    let libraries = sysroot.join("lib/rustlib").join(TARGET).join("lib");
    for entry in fs::read_dir(build.join(TARGET).join("release/deps"))? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "rlib") {
            install(&entry.path(), &libraries.join(entry.file_name()))?;
        }
    }
    remove(&source)?;
    remove(&build)
}
