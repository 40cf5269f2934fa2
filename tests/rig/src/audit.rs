//! What service accounts asked of the API server, from its audit log.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::Value;

pub(crate) const POLICY: &str = r#"{
    "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]
}"#;

/// One request. A field that doesn't apply is empty.
#[derive(Clone, Debug)]
pub struct AuditEntry {
    /// Such as `system:serviceaccount:NAMESPACE:NAME`.
    pub user: String,
    /// Such as `list`, `watch`, `create` or `patch`.
    pub verb: String,
    /// Such as `secrets` or `bucketclaims/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub status: u64,
}

impl AuditEntry {
    pub fn is_write(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
    }
}

/// Parses only the lines that hold `word`.
pub(crate) fn read(log: &Path, word: &str) -> Result<Vec<AuditEntry>> {
    let mut entries = Vec::new();
    // The last line may be half written.
    for line in
        fs::read_to_string(log)?.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(word))
    {
        let event: Value = serde_json::from_str(line)?;
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        // A watch is logged as it starts and again as it ends.
        if event["verb"] == "watch" && event["stage"] != "ResponseStarted" {
            continue;
        }
        let resource = format!("{}/{}", text("/objectRef/resource"), text("/objectRef/subresource"));
        entries.push(AuditEntry {
            user: text("/user/username"),
            verb: text("/verb"),
            resource: resource.trim_end_matches('/').to_owned(),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            status: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        });
    }
    Ok(entries)
}
