//! What makes a driver in Rust the same on every machine. The repository's own drivers are built with this too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub const TARGET: &str = "wasm32-unknown-unknown";

/// A panic's message names its source file. This has `cargo` write those paths without the builder's folders.
pub fn hide_folders(cargo: &mut Command, sysroot: &Path, rustc_commit: &str) {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let home = home.unwrap_or_default();
    // The compiler takes the last rule that matches.
    let mut rules = vec![(home.join("git"), "/git".to_owned())];
    // Each registry has a folder of its own, and a mirror's has another name.
    let registries = fs::read_dir(home.join("registry/src")).into_iter().flatten().flatten();
    rules.extend(registries.map(|registry| (registry.path(), "/crates".to_owned())));
    // As the standard library names itself where its source is not installed.
    rules.push((sysroot.join("lib/rustlib/src/rust"), format!("/rustc/{rustc_commit}")));
    rules.sort();
    let flags = rules.iter().map(|(folder, shown)| format!("--remap-path-prefix={}={shown}", folder.display()));
    cargo.arg(format!("--config=target.{TARGET}.rustflags={}", serde_json::Value::from_iter(flags)));
    // These are meant for the host, and would replace our flags.
    cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
}
