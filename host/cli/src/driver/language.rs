//! The languages that a driver's project can be in.

use std::path::Path;

use anyhow::{Result, bail};
use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Language {
    Rust,
    Go,
    Python,
}

const PROJECT_FILES: [(&str, Language); 3] =
    [("Cargo.toml", Language::Rust), ("go.mod", Language::Go), ("pyproject.toml", Language::Python)];

impl Language {
    pub fn of_project(folder: &Path) -> Result<Self> {
        let found: Vec<_> = PROJECT_FILES.into_iter().filter(|(file, _)| folder.join(file).is_file()).collect();
        let shown = folder.display();
        match found[..] {
            [(_, language)] => Ok(language),
            [] => {
                bail!("{shown} has no Cargo.toml, go.mod or pyproject.toml; `bucketwright driver new` starts a project")
            }
            [(one, _), (other, _), ..] => {
                bail!("{shown} has both {one} and {other}; give the driver a folder of its own")
            }
        }
    }
}
