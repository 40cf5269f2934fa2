//! What the host sees of one call while it runs.

use std::{sync::Arc, time::Instant};

use bucketwright_driver::{Pairs, Requester};
use parking_lot::Mutex;
use tracing::Span;

use crate::{
    Interceptor, Limits,
    cache::{Cache, Handled},
    egress::{Egress, RawExchange},
    limits::{Budget, Violation},
    log::Log,
    redact::{Redactor, Secrets},
};

/// What all calls of one sandbox share.
#[derive(Default)]
pub(crate) struct Environment {
    pub config: Pairs,
    pub secrets: Pairs,
    pub hidden: Secrets,
    pub cache: Arc<Mutex<Cache>>,
    pub egress: Egress,
    pub limits: Limits,
    pub interceptor: Option<Arc<dyn Interceptor>>,
}

/// Shared by the guest and the tasks that carry its requests. It outlives a guest that is stopped.
pub(crate) struct Call {
    pub environment: Arc<Environment>,
    pub requester: Requester,
    pub started: Instant,
    pub span: Span,
    pub memory: Budget,
    /// See [`Redactor::public_names`].
    pub public_names: Option<Vec<String>>,
    pub record: Mutex<Record>,
}

#[derive(Default)]
pub(crate) struct Record {
    pub log: Log,
    pub cached: Handled,
    /// The first rule that the call broke.
    pub violation: Option<Violation>,
    /// Requests that change the store, were sent, and have no clear answer.
    pub unanswered: usize,
    /// Why the latest request got no response. The guest learns only a code.
    pub transport_failure: Option<String>,
    /// Kept only for an interceptor.
    pub exchanges: Vec<RawExchange>,
    /// The result has been decided, so no further request may leave.
    pub ended: bool,
}

impl Call {
    pub fn report(&self, violation: Violation) {
        self.record.lock().violation.get_or_insert(violation);
    }

    /// Reports `violation`, and gives the error that ends the guest.
    pub fn stop(&self, violation: Violation) -> wasmtime::Error {
        self.report(violation.clone());
        violation.into()
    }

    pub fn end(&self) -> Record {
        std::mem::replace(&mut *self.record.lock(), Record { ended: true, ..Record::default() })
    }

    pub fn redactor<'a>(&'a self, issued: Option<&'a Secrets>) -> Redactor<'a> {
        Redactor { admin: &self.environment.hidden, issued, public_names: self.public_names.as_deref() }
    }
}
