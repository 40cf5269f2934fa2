//! Formatting, lints and type checks for all code in the repository.

use std::{fs, process::Command};

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::{
    guests::{DRIVERS, FIXTURES},
    shell::{Folders, Run, step},
    tools::{Group, installer_cargo},
    wasm_target::TARGET,
};

const CLIPPY: [&str; 3] = ["clippy", "--workspace", "--locked"];
const DENY_WARNINGS: [&str; 2] = ["--", "--deny=warnings"];

pub fn run(folders: &Folders) -> Result<()> {
    step("Checking the formatting of Rust");
    for mut cargo in [folders.cargo(), DRIVERS.cargo(folders)?, FIXTURES.cargo(folders)?, installer_cargo(folders)] {
        cargo.args(["fmt", "--all", "--check"]).run()?;
    }
    scripts(folders)?;
    step("Running clippy");
    for workspace in [DRIVERS, FIXTURES] {
        workspace.cargo(folders)?.args(CLIPPY).args(["--all-targets", "--target", TARGET]).args(DENY_WARNINGS).run()?;
    }
    folders.cargo().args(CLIPPY).arg("--all-targets").args(DENY_WARNINGS).run()?;
    installer(folders)
}

/// The installer is one short file with hundreds of dependencies that nothing else uses. So clippy's approval is kept
/// in the repository, as a digest of all that it rests on, and asked for again when any of that changes.
fn installer(folders: &Folders) -> Result<()> {
    let folder = folders.checkout.join("tests/conda-install");
    let mut inputs = Sha256::new_with_prefix(folders.cargo().args(["clippy", "--version"]).read()?);
    let mut files = vec![folders.checkout.join("clippy.toml"), folder.join("Cargo.toml"), folder.join("Cargo.lock")];
    for entry in fs::read_dir(folder.join("src"))? {
        files.push(entry?.path());
    }
    files.sort();
    for file in files {
        inputs.update(Sha256::digest(fs::read(file)?));
    }
    let (stamp, digest) = (folder.join("linted.sha256"), hex::encode(inputs.finalize()) + "\n");
    if fs::read_to_string(&stamp).is_ok_and(|linted| linted == digest) {
        return Ok(());
    }
    installer_cargo(folders).args(CLIPPY).arg("--all-targets").args(DENY_WARNINGS).run()?;
    fs::write(&stamp, digest)?;
    step(format_args!("Wrote {}; commit it", stamp.display()));
    Ok(())
}

fn scripts(folders: &Folders) -> Result<()> {
    let (shell, python) = (Group::Shell.install(folders)?, Group::Python.install(folders)?);
    step("Checking shell and Python");
    Command::new(shell.join("shellcheck")).arg(folders.checkout.join(".ci/run")).run()?;
    for task in [["check", "--quiet"], ["format", "--check"]] {
        Command::new(python.join("ruff")).args(task).arg("--no-cache").arg(&folders.checkout).run()?;
    }
    // The template's types come from bindings that are generated from the WIT.
    let (template, scratch) = (folders.checkout.join("host/cli/templates/python"), tempfile::tempdir()?);
    let bindings = scratch.path().join("bindings");
    let generate = ["--wit-path=wit", "--world=project", "bindings"];
    Command::new(python.join("componentize-py")).current_dir(&template).args(generate).arg(&bindings).run()?;
    Command::new(python.join("mypy")).current_dir(template).env("MYPYPATH", bindings).arg("--cache-dir=/dev/null").run()
}
