//! Formatting, lints and type checks for all code in the repository.

use std::{path::Path, process::Command};

use anyhow::Result;

use crate::{
    conda::installer_cargo,
    go,
    guests::{DRIVERS, FIXTURES, RUSTC_WRAPPER},
    shell::{Folders, Run, step},
    tools::Group,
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
    go::lint(folders)?;
    step("Running clippy");
    for workspace in [DRIVERS, FIXTURES] {
        workspace.cargo(folders)?.args(CLIPPY).args(["--all-targets", "--target", TARGET]).args(DENY_WARNINGS).run()?;
    }
    for mut cargo in [folders.cargo(), installer_cargo(folders)] {
        cargo.args(CLIPPY).arg("--all-targets").args(DENY_WARNINGS).run()?;
    }
    Ok(())
}

fn scripts(folders: &Folders) -> Result<()> {
    let (shell, python) = (Group::Shell.install(folders)?, Group::Python.install(folders)?);
    step("Checking shell and Python");
    let scripts = [".ci/run", "tests/rig/src/node/enter.sh", RUSTC_WRAPPER];
    Command::new(shell.join("shellcheck")).current_dir(&folders.checkout).args(scripts).run()?;
    for task in [["check", "--quiet"], ["format", "--check"]] {
        Command::new(python.join("ruff")).args(task).arg("--no-cache").arg(&folders.checkout).run()?;
    }
    // The template's types come from bindings that are generated from the WIT.
    let (template, scratch) = (folders.checkout.join("host/cli/templates/python"), tempfile::tempdir()?);
    let bindings = scratch.path().join("bindings");
    let generate = ["--wit-path=wit", "--world=project", "bindings"];
    Command::new(python.join("componentize-py")).current_dir(&template).args(generate).arg(&bindings).run()?;
    let mypy = |folder: &Path| {
        let mut mypy = Command::new(python.join("mypy"));
        mypy.current_dir(folder).arg("--cache-dir=/dev/null");
        mypy
    };
    mypy(&template).env("MYPYPATH", bindings).run()?;
    mypy(&folders.checkout.join("host/cli/src/driver/build/python")).args(["--strict", "."]).run()
}
