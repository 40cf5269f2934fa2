//! The manual is true: its commands work, its links lead somewhere, and its tables match the code.

mod commands;
mod links;
mod tables;

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};
use regex::Regex;

/// A file of the checkout.
fn read(file: &str) -> Result<String> {
    fs::read_to_string(rig::checkout()?.join(file)).with_context(|| format!("cannot read {file}"))
}

/// What the first group of `pattern` matches, wherever it does.
fn matches(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}
