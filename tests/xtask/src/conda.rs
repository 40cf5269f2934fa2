//! Installing packages from conda-forge, with a program that the machine has or else with `tests/conda-install`.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::Result;

use crate::shell::{Folders, Run, step};

fn system_installer() -> Option<PathBuf> {
    ["micromamba", "conda"].into_iter().find_map(|program| which::which(program).ok())
}

pub fn install(folders: &Folders, prefix: &Path, specs: &[&str]) -> Result<()> {
    build_installer(folders)?;
    step(format_args!("Installing {} from conda-forge", specs.join(", ")));
    if let Some(program) = system_installer() {
        let create = ["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix"];
        return Command::new(program).args(create).arg(prefix).args(specs).run();
    }
    let mut installer = Command::new(folders.target.join("debug/conda-install"));
    installer.arg(folders.cache.join("conda")).arg(prefix).args(specs).run()
}

/// It shares many crates with the host, and so its target folder. Call this before a long build takes that folder's lock.
pub fn build_installer(folders: &Folders) -> Result<()> {
    static IS_BUILT: AtomicBool = AtomicBool::new(false);
    if system_installer().is_none() && !IS_BUILT.load(Ordering::Relaxed) {
        installer_cargo(folders).args(["build", "--locked"]).run()?;
        IS_BUILT.store(true, Ordering::Relaxed);
    }
    Ok(())
}

pub fn installer_cargo(folders: &Folders) -> Command {
    let mut cargo = folders.cargo();
    cargo.current_dir(folders.checkout.join("tests/conda-install"));
    cargo
}
