//! Building a project in Rust.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Tool;
use super::rust_flags::{TARGET, hide_folders};

const RUSTUP: &str = "install Rust with rustup";
const CARGO: Tool = Tool { name: "cargo", remedy: RUSTUP };
const RUSTC: Tool = Tool { name: "rustc", remedy: RUSTUP };

pub(super) fn build(project: &Path, debug: bool) -> Result<Vec<u8>> {
    let rustc = |arguments: &[&str]| RUSTC.read(RUSTC.in_folder(project).args(arguments));
    let has_own_sysroot = std::env::var_os("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS").is_some();
    ensure!(
        has_own_sysroot || Path::new(&rustc(&["--print=target-libdir", "--target", TARGET])?).is_dir(),
        "Rust's library for WebAssembly is missing. To get it: rustup target add {TARGET}"
    );
    let version = rustc(&["-vV"])?;
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: ")).unwrap_or_default();
    // The system's folder for such files may allow no programs.
    let scratch = tempfile::tempdir_in(project)?;
    let wrapper = scratch.path().join("rustc_wrapper.sh");
    fs::write(&wrapper, include_str!("rustc_wrapper.sh"))?;
    fs::set_permissions(&wrapper, Permissions::from_mode(0o700))?;

    let mut cargo = CARGO.in_folder(project);
    hide_folders(&mut cargo, &wrapper, Path::new(&rustc(&["--print=sysroot"])?), commit);
    cargo.args(debug.then_some("--config=profile.release.strip='debuginfo'"));
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    let messages = CARGO.read(&mut cargo)?;
    let messages: Vec<Value> = messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let is_of_project = |message: &&Value| {
        message["manifest_path"].as_str().is_some_and(|manifest| Path::new(manifest).starts_with(project))
    };
    let files = messages.iter().filter(is_of_project).filter_map(|message| message["filenames"].as_array()).flatten();
    match files.filter_map(Value::as_str).filter(|file| file.ends_with(".wasm")).collect::<Vec<_>>()[..] {
        [module] => fs::read(module).with_context(|| format!("cannot read {module}")),
        [] => bail!("cargo built no .wasm file; Cargo.toml needs crate-type = [\"cdylib\"] under [lib]"),
        _ => bail!("this folder holds several drivers; give the folder of one"),
    }
}
