use std::{fmt::Display, time::Duration};

use bucketwright_sandbox::LoadError;

/// Why a BucketDriver's present spec does not serve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Failure {
    pub reason: String,
    /// Starts with the field to look at, where there is one.
    pub message: String,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    /// A change to the spec, or to a Secret or ConfigMap. A watch will tell.
    Edit,
    /// Likewise, but it may be on its way: objects applied together arrive in any order.
    Arrival,
    /// Something outside the cluster, so only another attempt will tell.
    Retry,
    /// Likewise, but not before this much time has passed.
    RetryAfter(Duration),
}

impl Failure {
    pub fn new(remedy: Remedy, reason: &str, field: &str, cause: impl Display) -> Self {
        Self { reason: reason.to_owned(), message: format!("{field}: {cause}"), remedy }
    }

    pub fn invalid(field: &str, cause: impl Display) -> Self {
        Self::new(Remedy::Edit, "InvalidSpec", field, cause)
    }

    /// `source` is the field that names the module.
    pub fn loading(source: &str, error: &LoadError) -> Self {
        match error {
            LoadError::Setting { field, problem } => Self::invalid(&format!("spec.{field}"), problem),
            LoadError::Describe(_) | LoadError::Runtime(_) => Self::new(Remedy::Retry, error.reason(), source, error),
            _ => Self::new(Remedy::Edit, error.reason(), source, error),
        }
    }
}
