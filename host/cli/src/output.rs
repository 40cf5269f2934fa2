//! Printing results. Standard output carries only these; all else goes to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;

use crate::terminal::{line, printable};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// For people; YAML where the result is a manifest
    #[value(alias = "yaml")]
    Text,
    Json,
}

impl Format {
    pub fn print(self, value: &impl Serialize, text: impl Display) -> Result<()> {
        match self {
            Self::Text => line(text),
            Self::Json => line(serde_json::to_string_pretty(value)?),
        }
    }

    /// Shows a step as it ends. Work goes on if nobody reads, because there may be a store to clean up.
    pub fn progress(self, text: impl Display) {
        if self == Self::Text {
            line(text).ok();
        }
    }
}

/// For text that tenants wrote. JSON escapes control characters, but `jq -r` would bring them back.
pub(crate) fn harmless_json(value: &impl Serialize) -> Result<Value> {
    fn clean(value: &mut Value) {
        match value {
            Value::String(text) => *text = printable(text),
            Value::Array(items) => items.iter_mut().for_each(clean),
            Value::Object(fields) => fields.values_mut().for_each(clean),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(value)?;
    clean(&mut value);
    Ok(value)
}

pub(crate) fn remark(text: impl Display) {
    writeln!(io::stderr(), "{text}").ok();
}
