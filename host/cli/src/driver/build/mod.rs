//! `build`: from a project in any of the three languages to `driver.wasm`.

mod go;
mod python;
mod rust;
mod rust_flags;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, str};

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanBytes;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::language::Language;
use crate::output::Format;

const MODULE: &str = "driver.wasm";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The project's folder
    #[arg(default_value = ".", value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
    /// Keep the names of functions, so that --backtrace can show them
    #[arg(long)]
    debug: bool,
}

pub(super) fn run(Args { folder, debug }: &Args, format: Format) -> Result<()> {
    let project = fs::canonicalize(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let scratch = tempfile::tempdir()?;
    let wasm = match Language::of_project(&project)? {
        Language::Rust => rust::build(&project, *debug)?,
        Language::Go => go::build(&project, scratch.path(), *debug)?,
        Language::Python => python::build(&project, scratch.path())?,
    };
    let file = folder.join(MODULE);
    fs::write(&file, &wasm).with_context(|| format!("cannot write {}", file.display()))?;
    let (file, digest) = (file.display().to_string(), format!("sha256:{}", hex::encode(Sha256::digest(&wasm))));
    let text = format_args!("{file} ({}, {digest})", HumanBytes(wasm.len() as u64));
    format.print(&json!({"file": file, "size": wasm.len(), "digest": digest}), text)
}

/// A program that a build needs.
struct Tool {
    name: &'static str,
    /// How to get it.
    remedy: &'static str,
}

impl Tool {
    fn in_folder(&self, folder: &Path) -> Command {
        let mut command = Command::new(self.name);
        command.current_dir(folder).stdin(Stdio::null()).stderr(io::stderr());
        command
    }

    /// Runs the command, and returns its standard output. Its progress and errors go to the user as they come.
    fn read(&self, command: &mut Command) -> Result<String> {
        let Self { name, remedy } = self;
        let output = match command.output() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("{name} is not on the PATH. To get it: {remedy}")
            }
            output => output.with_context(|| format!("cannot run {name}"))?,
        };
        ensure!(output.status.success(), "{name} failed; its own message is above");
        Ok(str::from_utf8(&output.stdout)?.trim().to_owned())
    }
}
