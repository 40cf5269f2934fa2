//! What claims and accesses ask for. Tenants write all of it but the fields that come from status.

use bucketwright_api::{MAX_OBJECT_NAME, Strings, record::Mode};

pub(crate) const MAX_PROTOCOL_BYTES: usize = 32;
/// As in the schema of COSI v1alpha2.
const MAX_TARGETS: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub class: String,
    /// The Bucket that it asks to bind.
    pub existing: Option<String>,
    pub protocols: Vec<String>,
    pub name: NameRequest,
    /// An ObjectBucketClaim's `additionalConfig`.
    pub config: Strings,
    /// The Bucket that its status says it was bound to.
    pub bound_to: Option<String>,
    pub is_ready: bool,
    /// It bears what upstream leaves only on a claim that has a Bucket.
    pub looks_bound: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum NameRequest {
    /// The API lets a claim have no say.
    #[default]
    None,
    Exact(String),
    Prefix(String),
    /// The API demands one of the two above.
    Missing,
}

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub class: String,
    pub targets: Vec<Target>,
    /// As it is spelt; empty for the driver's first.
    pub protocol: String,
    pub service_account: String,
    pub is_ready: bool,
    /// Its status says that it has been granted at some time.
    pub was_granted: bool,
    pub account_id: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub claim: String,
    pub mode: Option<Mode>,
    pub secret: String,
}

impl Access {
    /// Cuts each string that reaches a record, since a record that is too large to write keeps its keys alive.
    /// What was too long stays too long to be valid.
    pub(crate) fn bounded(mut self) -> Self {
        self.targets.truncate(MAX_TARGETS);
        let of_targets = self.targets.iter_mut().flat_map(|target| [&mut target.claim, &mut target.secret]);
        for name in of_targets.chain([&mut self.class, &mut self.service_account]) {
            name.truncate(name.ceil_char_boundary(MAX_OBJECT_NAME + 1));
        }
        self.protocol.truncate(self.protocol.ceil_char_boundary(MAX_PROTOCOL_BYTES + 1));
        self
    }
}

pub(crate) fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The driver's name for a protocol, however it was spelt.
pub(crate) fn protocol_name(spelling: &str) -> String {
    match spelling.trim().to_ascii_lowercase() {
        gcp if gcp == "gcp" => "gcs".to_owned(),
        other => other,
    }
}

impl Access {
    /// Its status says that a key is in its Secret. A takeover keeps such a key.
    pub fn has_key(&self) -> bool {
        self.was_granted && self.is_ready
    }
}
