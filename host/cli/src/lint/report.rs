//! What `lint` finds. This is also its JSON, so fields may be added and never changed.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use super::document::Document;
use crate::terminal::printable;

#[derive(Default, Serialize)]
pub(super) struct Report {
    /// How many objects of our kinds there are.
    objects: usize,
    pub findings: Vec<Finding>,
    /// What could not be checked, and how to check it.
    unchecked: BTreeSet<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Finding {
    file: String,
    line: u64,
    kind: Option<String>,
    name: Option<String>,
    /// The reason that the controller would give, or `InvalidManifest` for what the API server would refuse or drop.
    reason: &'static str,
    message: String,
    did_you_mean: Option<String>,
}

pub(super) const INVALID_MANIFEST: &str = "InvalidManifest";

impl Report {
    pub fn add(
        &mut self,
        document: &Document,
        line: u64,
        reason: &'static str,
        message: String,
        meant: Option<String>,
    ) {
        let text = |value: &serde_json::Value| value.as_str().map(str::to_owned);
        let (kind, name) = (text(&document.value["kind"]), text(&document.value["metadata"]["name"]));
        self.findings.push(Finding {
            file: document.file.to_string(),
            line,
            kind,
            name,
            reason,
            message,
            did_you_mean: meant,
        });
    }

    pub fn unreadable(&mut self, file: &str, line: u64, message: String) {
        let (file, reason) = (file.to_owned(), INVALID_MANIFEST);
        self.findings.push(Finding { file, line, kind: None, name: None, reason, message, did_you_mean: None });
    }

    pub fn unchecked(&mut self, note: String) {
        self.unchecked.insert(note);
    }

    pub fn finish(&mut self, objects: usize) {
        self.objects = objects;
        self.findings.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { file, line, kind, name, message, did_you_mean, .. } in &self.findings {
            let object = kind.as_ref().map(|kind| format!("{kind} {}: ", name.as_deref().unwrap_or("with no name")));
            writeln!(f, "{}", printable(&format!("{file}:{line}: {}{message}", object.unwrap_or_default())))?;
            did_you_mean.iter().try_for_each(|meant| writeln!(f, "  Did you mean {}?", printable(meant)))?;
        }
        self.unchecked.iter().try_for_each(|note| writeln!(f, "Not checked: {}.", printable(note)))?;
        let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        write!(f, "{} in {}.", counted(self.findings.len(), "problem"), counted(self.objects, "object"))
    }
}
