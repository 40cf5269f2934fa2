//! `new`: a project from a template.
//!
//! `cargo package` leaves out a folder that holds a `Cargo.toml`, and git would obey a template's `.gitignore`. So
//! in `templates/` a name may end in `.in`, and `dot-` stands for a leading dot. Shared files are symbolic links.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, DirEntry, include_dir};
use serde_json::json;

use super::language::Language;
use crate::output::Format;

static RUST: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/rust");
static GO: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/go");
static PYTHON: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/python");

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to create
    #[arg(value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
    /// The driver's name; by default the folder's
    #[arg(long)]
    name: Option<String>,
    /// The language to write it in
    #[arg(long, value_enum, default_value_t = Language::Rust)]
    lang: Language,
}

pub(super) fn run(Args { folder, name, lang }: &Args, format: Format) -> Result<()> {
    let shown = folder.display().to_string();
    let name = match name {
        Some(name) => name.clone(),
        None => std::path::absolute(folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned(),
    };
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
    ensure!(
        name.len() <= 63 && name.starts_with(|c: char| c.is_ascii_lowercase()) && name.chars().all(is_allowed),
        "{name:?} cannot name a driver; give --name, with lower-case letters, digits and `-`, starting with a letter"
    );
    let is_free = match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().all(|entry| entry.file_name() == ".git"),
        Err(_) => !folder.exists(),
    };
    ensure!(is_free, "{shown} exists and is not an empty folder; choose another");

    let template = match lang {
        Language::Rust => &RUST,
        Language::Go => &GO,
        Language::Python => &PYTHON,
    };
    write(template, folder, &name).with_context(|| format!("cannot write to {shown}"))?;
    let text = format_args!("Created the driver {name} in {shown}. Its README.md says how to build and test it.");
    format.print(&json!({"name": name, "folder": shown}), text)
}

fn write(template: &Dir<'_>, folder: &Path, name: &str) -> Result<()> {
    fs::create_dir_all(folder)?;
    for entry in template.entries() {
        let stored = entry.path().file_name().unwrap_or_default().to_string_lossy();
        let path = folder.join(stored.trim_end_matches(".in").replace("dot-", "."));
        match entry {
            DirEntry::Dir(inner) => write(inner, &path, name)?,
            DirEntry::File(file) => {
                let text = file.contents_utf8().with_context(|| format!("the template's {stored} is not text"))?;
                fs::write(path, text.replace("DRIVER-NAME", name).replace("DRIVER_NAME", &name.replace('-', "_")))?;
            }
        }
    }
    Ok(())
}
