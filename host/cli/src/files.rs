//! Reading the files that commands are given, each up to a limit.

use std::{fmt::Display, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, ensure};

/// Above the largest manifest that an API server takes.
const MAX_TEXT_SIZE: usize = 8 << 20;

pub(crate) fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read_file(path, MAX_TEXT_SIZE)?)
        .map_err(|_| anyhow!("{} is not UTF-8 text; save it as UTF-8", path.display()))
}

pub(crate) fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    read_bounded(File::open(path).with_context(|| format!("cannot read {}", path.display()))?, path.display(), limit)
}

pub(crate) fn read_bounded(source: impl Read, name: impl Display, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() <= limit, "{name} is larger than the limit of {} MiB", limit >> 20);
    Ok(bytes)
}
