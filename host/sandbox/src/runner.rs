//! Runs one function in a fresh instance, and decides what came of it.

use std::{sync::Arc, time::Instant};

use bucketwright_driver::{Description, Error, ErrorKind, Requester};
use tracing::{Instrument, Span};
use wasmtime::{
    Store, WasmBacktrace,
    component::{ComponentNamedList, Instance, Lift, Lower},
};

use crate::{
    LoadError, Module,
    bindings::{inventory, provisioner, settings, store, types as wit, usage},
    call::{Call, Environment, Record},
    guest::{Guest, limit_behind},
    limits::{Budget, MAX_LISTING_TRANSFER, Violation},
    module::{Compiled, Effect, INVENTORY, Operation, SETTINGS, STORE, USAGE},
    redact::{Redactor, printable},
    reply::{self, MAX_MESSAGE, Reply},
    scheduler::Scheduler,
    slots::{Rank, Slots},
};

pub(crate) struct Runner {
    name: String,
    module: Arc<Compiled>,
    environment: Arc<Environment>,
    slots: Slots,
    scheduler: Scheduler,
}

impl Runner {
    pub fn new(name: String, module: &Module, environment: Environment) -> Self {
        Self {
            name,
            module: module.0.clone(),
            slots: Slots::new(environment.limits.concurrency),
            scheduler: Scheduler::new(module.0.ticker.clone()),
            environment: Arc::new(environment),
        }
    }

    pub fn has_inventory(&self) -> bool {
        self.module.exports(INVENTORY)
    }

    /// Checks the type of every export, so that a mismatch shows now and not at some later call, and runs `describe`.
    pub async fn describe(&self) -> Result<Description, LoadError> {
        let (exports_settings, exports_usage) = (self.module.exports(SETTINGS), self.module.exports(USAGE));
        let call = self.begin(self.span(Operation::DESCRIBE), &Requester::default(), None);
        let (exports_store, exports_inventory) = (self.module.exports(STORE), self.module.exports(INVENTORY));
        let pre = self.module.pre.clone();
        let outcome = self.instantiate(&call, move |mut store, instance| async move {
            let mut bind = || {
                if exports_settings {
                    settings::GuestIndices::new(&pre)?.load(&mut store, &instance)?;
                }
                if exports_usage {
                    usage::GuestIndices::new(&pre)?.load(&mut store, &instance)?;
                }
                if exports_store {
                    store::GuestIndices::new(&pre)?.load(&mut store, &instance)?;
                }
                if exports_inventory {
                    inventory::GuestIndices::new(&pre)?.load(&mut store, &instance)?;
                }
                provisioner::GuestIndices::new(&pre)?.load(&mut store, &instance)
            };
            match bind() {
                Ok(provisioner) => provisioner.call_describe(&mut store).await.map(Ok),
                Err(mismatch) => Ok(Err(LoadError::WrongTypes(printable(&format!("{mismatch:#}"), 500)))),
            }
        });
        let outcome = outcome.await;
        let (record, redactor) = (call.end(), call.redactor(None));
        call.span.in_scope(|| record.log.emit(redactor));
        let described = outcome.map_err(|trap| LoadError::Describe(explain_trap(&trap, &record, redactor)))??;
        let description = reply::description(described).map_err(|violation| LoadError::Describe(violation.into()))?;
        Ok(Description { exports_settings, exports_usage, ..description })
    }

    /// `public_names` are the names in the request, which are no secret however random they look.
    pub async fn call<Arguments, Value>(
        &self,
        operation: Operation,
        who: &Requester,
        public_names: Vec<String>,
        arguments: Arguments,
    ) -> Result<Value::Checked, Error>
    where
        Arguments: ComponentNamedList + Lower + Send + Sync + 'static,
        Value: Reply + Lift + Send + Sync + 'static,
    {
        let Some(export) = self.module.find(operation) else {
            let message = format!("the driver does not export {}", operation.interface);
            return Err(Error::new(ErrorKind::NeedsChange, "NotSupported", message));
        };
        let span = self.span(operation);
        let _slot = self.slots.take(&who.namespace, Rank::of(operation.function)).instrument(span.clone()).await;
        let call = self.begin(span, who, (operation.effect == Effect::ChangesKeys).then_some(public_names));
        let outcome = self.instantiate(&call, move |mut store, instance| async move {
            if operation.is_listing() {
                store.set_hostcall_fuel(MAX_LISTING_TRANSFER);
            }
            let function = instance.get_typed_func::<Arguments, (Result<Value, wit::Error>,)>(&mut store, export)?;
            Ok(function.call_async(&mut store, arguments).await?.0)
        });
        let outcome = outcome.await;
        call.span.in_scope(|| conclude(&call, operation, outcome))
    }

    /// [`Self::call`], or `None` if the driver lacks that export.
    pub async fn call_if_exported<Arguments, Value>(
        &self,
        operation: Operation,
        who: &Requester,
        arguments: Arguments,
    ) -> Result<Option<Value::Checked>, Error>
    where
        Arguments: ComponentNamedList + Lower + Send + Sync + 'static,
        Value: Reply + Lift + Send + Sync + 'static,
    {
        if !self.module.exports(operation.interface) {
            return Ok(None);
        }
        self.call::<Arguments, Value>(operation, who, vec![], arguments).await.map(Some)
    }

    fn span(&self, operation: Operation) -> Span {
        tracing::info_span!("call", driver = self.name, operation = operation.function)
    }

    fn begin(&self, span: Span, who: &Requester, public_names: Option<Vec<String>>) -> Arc<Call> {
        Arc::new(Call {
            environment: self.environment.clone(),
            requester: who.clone(),
            started: Instant::now(),
            span,
            memory: Budget::new(self.environment.limits.memory),
            public_names,
            record: Default::default(),
        })
    }

    async fn instantiate<T, F>(
        &self,
        call: &Arc<Call>,
        work: impl FnOnce(Store<Guest>, Instance) -> F + Send + 'static,
    ) -> wasmtime::Result<T>
    where
        T: Send + 'static,
        F: Future<Output = wasmtime::Result<T>> + Send,
    {
        let pre = self.module.pre.clone();
        let mut store = Guest::store(pre.engine(), call.clone());
        let guest = self.scheduler.run(async move {
            let instance = pre.instantiate_async(&mut store).await?;
            work(store, instance).await
        });
        let timeout = self.environment.limits.timeout;
        tokio::time::timeout(timeout, guest).await.map_err(|_| call.stop(Violation::Timeout(timeout)))??
    }
}

fn conclude<Value: Reply>(
    call: &Call,
    operation: Operation,
    outcome: wasmtime::Result<Result<Value, wit::Error>>,
) -> Result<Value::Checked, Error> {
    let record = call.end();
    let issued = if let Ok(Ok(value)) = &outcome { value.issued() } else { None };
    let issued = issued.unwrap_or_default().and(&record.cached.0);
    let redactor = call.redactor(Some(&issued));
    record.log.emit(redactor);
    if let Some(interceptor) = &call.environment.interceptor {
        record.exchanges.iter().for_each(|exchange| interceptor.observe(&exchange.redacted(redactor)));
        if let Ok(reply) = &outcome {
            interceptor.returned(reply.as_ref().err().map(|error| error.may_land));
        }
    }

    let unanswered = record.unanswered > 0;
    let result = match (outcome, record.violation.clone()) {
        (Err(trap), _) => Err(Error { may_land: true, ..explain_trap(&trap, &record, redactor) }),
        (Ok(reply), Some(violation)) => Err(Error { may_land: reply.is_err_and(|e| e.may_land), ..violation.into() }),
        (Ok(Err(error)), None) => Err(reply::error(error, redactor)),
        // A success cannot say that something may still land, and a late request could undo what comes next.
        (Ok(Ok(_)), None) if unanswered && operation.effect != Effect::Reads => {
            Err(Error::unanswered("Unanswered", "a request that changes the store got no answer"))
        }
        (Ok(Ok(value)), None) => value.check(&call.environment.hidden).map_err(Error::from),
    };
    let outcome = result.as_ref().map_or_else(|error| error.kind.name(), |_| "ok");
    tracing::debug!(outcome, elapsed = ?call.started.elapsed(), "call ended");
    result.map_err(|mut error| {
        error.may_land |= unanswered;
        if let Some(failure) = &record.transport_failure {
            error.message = format!("{} ({})", error.message, redactor.clean(failure, 250));
        }
        error
    })
}

fn explain_trap(trap: &wasmtime::Error, record: &Record, redactor: Redactor<'_>) -> Error {
    let frames = trap.downcast_ref::<WasmBacktrace>().map(WasmBacktrace::frames).unwrap_or_default();
    for (depth, frame) in frames.iter().enumerate() {
        let name = frame.func_name().map(|name| format!("{:#}", rustc_demangle::demangle(name)));
        let name = name.unwrap_or_else(|| format!("function {}", frame.func_index()));
        tracing::error!(target: "driver", "backtrace {depth}: {}", printable(&name, 200));
    }
    let violation = record.violation.clone().or_else(|| limit_behind(trap)).unwrap_or_else(|| {
        if let Some(panic) = record.log.panic() {
            return Violation::Crash(redactor.clean(&panic, MAX_MESSAGE));
        }
        let cause = record.log.last_words().unwrap_or_else(|| trap.root_cause().to_string());
        // A traceback ends with its cause.
        let cause = redactor.clean(&cause, 4 * MAX_MESSAGE);
        Violation::Crash(cause[cause.ceil_char_boundary(cause.len().saturating_sub(MAX_MESSAGE))..].to_owned())
    });
    violation.into()
}
