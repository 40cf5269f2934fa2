//! What makes a driver in Rust the same on every machine. The repository's own drivers are built with this too.

use std::path::Path;
use std::process::Command;

pub const TARGET: &str = "wasm32-unknown-unknown";

/// Keeps the builder's folders out of what `cargo` builds. `wrapper` is the script beside this file.
pub fn hide_folders(cargo: &mut Command, wrapper: &Path, sysroot: &Path, rustc_commit: &str) {
    // As the standard library names itself where its source is not installed.
    let source = sysroot.join("lib/rustlib/src/rust");
    let flags = serde_json::json!([format!("--remap-path-prefix={}=/rustc/{rustc_commit}", source.display())]);
    // Cargo overlooks a wrapper. It is this flag that keeps it from using what a plain build has left.
    cargo.arg(format!("--config=target.{TARGET}.rustflags={flags}")).env("RUSTC_WRAPPER", wrapper);
    // These are meant for the host, and would replace our flags.
    cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
}
