//! Finding the files to check, and reading them.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::{document::Document, report::Report};
use crate::files::{read_bounded, read_file};

const MAX_FILE_SIZE: usize = 64 << 20;
const STANDARD_INPUT: &str = "<stdin>";

/// A file that is not YAML is a finding, and the others are still read.
pub(super) fn read_all(paths: &[PathBuf], report: &mut Report) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        for file in files_in(path, report)? {
            let (name, bytes) = match file.as_os_str() == "-" {
                true => (STANDARD_INPUT.to_owned(), read_standard_input()?),
                false => (file.display().to_string(), read_file(&file, MAX_FILE_SIZE)?),
            };
            match String::from_utf8(bytes).map(|text| Document::parse_all(&name, &text)) {
                Ok(Ok(parsed)) => documents.extend(parsed),
                Ok(Err((line, error))) => report.unreadable(&name, line, format!("This is not valid YAML: {error}")),
                Err(_) => report.unreadable(&name, 1, "This is not UTF-8 text. Save it as UTF-8".to_owned()),
            }
        }
    }
    Ok(documents)
}

fn read_standard_input() -> Result<Vec<u8>> {
    let bytes = read_bounded(io::stdin(), "standard input", MAX_FILE_SIZE)?;
    // A pipeline would otherwise pass when the command before it has failed.
    ensure!(!bytes.trim_ascii().is_empty(), "standard input is empty; check the command that should have written it");
    Ok(bytes)
}

fn files_in(path: &Path, report: &mut Report) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_wanted = |entry: &DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        let are_templates = entry.file_name() == "templates" && entry.path().with_file_name("Chart.yaml").exists();
        if are_templates {
            report.unchecked(format!("{} holds a chart's templates. Pipe `helm template` in", entry.path().display()));
        }
        !is_hidden && !are_templates
    };
    let entries = WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_wanted);
    let entries = entries.collect::<Result<Vec<_>, _>>().with_context(|| format!("cannot read {}", path.display()))?;
    let is_manifest = |file: &PathBuf| {
        file.is_file()
            && file
                .extension()
                .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|it| ending.eq_ignore_ascii_case(it)))
    };
    let files: Vec<_> = entries.into_iter().map(DirEntry::into_path).filter(is_manifest).collect();
    ensure!(!files.is_empty(), "{} holds no .yaml, .yml or .json file", path.display());
    Ok(files)
}
