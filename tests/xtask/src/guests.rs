//! Builds the WebAssembly components: the drivers that we ship, and those that only tests load.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    rust_flags::hide_folders,
    shell::{Folders, Run, install, packages, step},
    wasm_target::{self, TARGET},
};

pub const RUSTC_WRAPPER: &str = "host/cli/src/driver/build/rustc_wrapper.sh";

/// A cargo workspace of guests.
pub struct Workspace {
    pub source: &'static str,
    output: &'static str,
}

pub const DRIVERS: Workspace = Workspace { source: "plugins", output: "guests/drivers" };
pub const FIXTURES: Workspace = Workspace { source: "tests/guests", output: "guests/fixtures" };

struct Guest {
    /// The name of its folder.
    name: String,
    package: String,
    library: String,
}

impl Workspace {
    /// Cargo in this workspace, able to build for the guests' target.
    pub fn cargo(&self, folders: &Folders) -> Result<Command> {
        let mut cargo = folders.cargo();
        cargo.current_dir(folders.checkout.join(self.source)).env("CARGO_TARGET_DIR", folders.target.join("guests"));
        // RUSTFLAGS is meant for the host, and would replace the flags that name our sysroot.
        cargo.env_remove("RUSTFLAGS").envs(wasm_target::provide(folders)?);
        Ok(cargo)
    }

    /// Builds the guests with the given names, or all if none is given, and returns each one's `NAME.wasm`.
    pub fn build(&self, folders: &Folders, names: &[String]) -> Result<Vec<PathBuf>> {
        let mut guests = self.guests(folders)?;
        guests.retain(|guest| names.is_empty() || names.contains(&guest.name));
        if guests.is_empty() {
            return Ok(Vec::new());
        }
        let mut cargo = self.cargo(folders)?;
        let listed: Vec<_> = guests.iter().map(|guest| guest.name.as_str()).collect();
        step(format_args!("Building {} for WebAssembly", listed.join(", ")));
        let wrapper = folders.checkout.join(RUSTC_WRAPPER);
        let sysroot = Command::new("rustc").arg("--print=sysroot").read()?;
        hide_folders(&mut cargo, &wrapper, Path::new(sysroot.trim()), &wasm_target::rustc_fact("commit-hash: ")?);
        cargo.args(["build", "--release", "--target", TARGET]);
        cargo.args(guests.iter().map(|guest| format!("--package={}", guest.package))).run()?;

        let built = folders.target.join("guests").join(TARGET).join("release");
        let publish = |guest: &Guest| {
            let module = folders.target.join(self.output).join(format!("{}.wasm", guest.name));
            install(&built.join(format!("{}.wasm", guest.library)), &module).map(|()| module)
        };
        guests.iter().map(publish).collect()
    }

    fn guests(&self, folders: &Folders) -> Result<Vec<Guest>> {
        let guest = |package: &Value| {
            let library = package["targets"].as_array()?.iter().find(|target| target["kind"][0] == "cdylib")?;
            Some(Guest {
                name: Path::new(package["manifest_path"].as_str()?).parent()?.file_name()?.to_str()?.to_owned(),
                package: package["name"].as_str()?.to_owned(),
                library: library["name"].as_str()?.to_owned(),
            })
        };
        Ok(packages(self.cargo(folders)?)?.iter().filter_map(guest).collect())
    }
}

/// Builds the named guests of either workspace, or all if none is named.
pub fn build(folders: &Folders, names: &[String]) -> Result<()> {
    let mut missing = names.to_vec();
    for workspace in [DRIVERS, FIXTURES] {
        let built = workspace.build(folders, &missing)?;
        missing.retain(|name| !built.iter().any(|module| module.ends_with(format!("{name}.wasm"))));
        if !names.is_empty() && missing.is_empty() {
            break;
        }
    }
    ensure!(missing.is_empty(), "no folder of plugins/ or tests/guests/ holds a guest named {}", missing.join(", "));
    Ok(())
}
