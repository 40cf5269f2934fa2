//! What the adapters share in reading and writing fields.

use bucketwright_api::Meta;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{adapter::interface::Phase, item::Item, problem::Problem, reason::Reason};

pub(crate) fn parse<T: DeserializeOwned>(item: &Item) -> Result<T, Problem> {
    item.object
        .parse()
        .map_err(|error| Problem::new(Reason::Unreadable, format!("{} can't be read: {error}. Correct it", item.key)))
}

pub(crate) fn non_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

pub(crate) fn claim_reference(claim: &Meta) -> Value {
    json!({"namespace": claim.namespace, "name": claim.name, "uid": claim.uid})
}

/// The value of a status's ready flag. Deleting or losing a claim does not change what it says of the bucket.
pub(crate) fn ready_flag(current: &Value, phase: Phase) -> bool {
    match phase {
        Phase::Ready => true,
        Phase::Pending | Phase::Lost => false,
        Phase::Deleting | Phase::Orphaned | Phase::Released => current.as_bool().unwrap_or(false),
    }
}
