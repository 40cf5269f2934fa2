//! What an adapter does.

use bucketwright_api::{Kind, Meta, Strings, record::AccessRecordSpec};
use bucketwright_driver::BucketInfo;
use serde_json::{Value, json};

use crate::{
    item::Item,
    model::{
        bucket::{Bucket, BucketSpec},
        class::Class,
        request::{Access, Claim},
    },
    problem::Problem,
    secret::content::Content,
};

pub struct Rules {
    pub claim_finalizer: &'static str,
    pub access_finalizer: &'static str,
    /// We add the first, and remove all.
    pub bucket_finalizers: &'static [&'static str],
    /// Upstream's finalizer on Secrets and ConfigMaps, which we only remove.
    pub dependant_finalizer: &'static str,
    /// Each claim is its own one access, with a ConfigMap beside its Secret.
    pub claim_is_access: bool,
    /// Deleting a claim deletes the accesses in its namespace. Otherwise it waits for them.
    pub claim_deletes_accesses: bool,
    /// The fields in which an access names a claim, and its Secret.
    pub target_fields: [&'static str; 2],
    pub driver_names_ignore_case: bool,
    /// Failures also go into `status.error`.
    pub has_status_error: bool,
    /// Present on a claim while some access has keys to its bucket.
    pub has_accesses_annotation: Option<&'static str>,
    /// Put on a Bucket when its claim is deleted.
    pub claim_deleted_annotation: Option<&'static str>,
}

impl Rules {
    pub fn bucket_finalizer(&self) -> &'static str {
        self.bucket_finalizers.first().copied().unwrap_or_default()
    }

    /// The field that names a class of this kind.
    pub fn class_field(&self, class: Kind) -> &'static str {
        match class {
            _ if self.claim_is_access => "spec.storageClassName",
            Kind::AccessClass(_) => "spec.bucketAccessClassName",
            _ => "spec.bucketClassName",
        }
    }

    /// For an object that was edited to name another class than the one that it is served under.
    pub(crate) fn class_is_kept(&self, item: &Item, class: Kind, asked: &str, kept: &str) -> Problem {
        let (field, kind) = (self.class_field(class), item.key.kind());
        Problem::invalid(format!(
            "{field} is {asked:?}, but this {kind} keeps the terms of {kept:?}. Set it back, or make a new {kind}"
        ))
    }
}

/// Where an object stands, for its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Ready,
    /// It was ready, and its bucket or Bucket is gone.
    Lost,
    Deleting,
    /// A Bucket whose claim went without us.
    Orphaned,
    /// A Bucket whose claim was deleted, and whose data was kept.
    Released,
}

/// Methods that return a [`Value`] return a merge patch, or part of one.
pub trait Adapter: Sync {
    fn rules(&self) -> &'static Rules;

    /// Reads either kind of class.
    fn class(&self, item: &Item) -> Result<Class, Problem>;
    fn claim(&self, item: &Item) -> Result<Claim, Problem>;
    fn bucket(&self, item: &Item) -> Result<BucketSpec, Problem>;
    fn access(&self, item: &Item) -> Result<Access, Problem>;

    /// Refuses what an access asks for beyond what [`Self::access`] can say.
    fn check_access(&self, _item: &Item) -> Result<(), Problem> {
        Ok(())
    }

    /// The name that upstream would give this claim's Bucket.
    fn bucket_name(&self, claim: &Meta) -> String;
    fn new_bucket(&self, item: &Item, claim: &Claim, class: &Class, backend_name: &str) -> Value;
    /// What changes in a Bucket's spec when it is bound to this claim.
    fn bind(&self, spec: &BucketSpec, claim: &Meta) -> Value;
    /// What a claim gets along with its finalizer.
    fn claim_labels(&self, _class: &Class) -> Value {
        json!({})
    }
    /// What a bound claim's spec must say.
    fn claim_spec(&self, _bucket: &Bucket) -> Value {
        json!({})
    }
    /// What a Bucket's spec must say of its connection details.
    fn bucket_spec(&self, _info: &BucketInfo) -> Value {
        json!({})
    }

    fn claim_status(&self, current: &Value, phase: Phase, bucket: Option<&Bucket>) -> Value;
    /// `info` is given when the store has just confirmed the bucket.
    fn bucket_status(&self, current: &Value, phase: Phase, bucket: &Bucket, info: Option<&BucketInfo>) -> Value;
    /// `granted` is the record and the current account's id.
    fn access_status(&self, current: &Value, phase: Phase, granted: Option<(&AccessRecordSpec, &str)>) -> Value;

    fn secret_keys(&self, content: &Content<'_>) -> Strings;
    fn config_map_keys(&self, _content: &Content<'_>) -> Strings {
        Strings::new()
    }
    fn dependant_labels(&self, _record: &AccessRecordSpec) -> Value {
        json!({})
    }
    /// Whether upstream made this Secret for the access with this UID, where it sets no owner reference.
    fn is_upstream_secret(&self, _data: &Strings, _access_uid: &str) -> bool {
        false
    }
    /// The credentials in a Secret that has only this API's own keys.
    fn upstream_credentials(&self, _data: &Strings) -> Strings {
        Strings::new()
    }
}
