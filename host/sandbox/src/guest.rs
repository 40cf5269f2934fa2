//! One instance's world: its imports and its allowance.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use wasmtime::{
    ResourceLimiter, Store, Trap,
    component::{HasSelf, Linker, Resource, ResourceTable, ResourceTableError},
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::{
    bindings::host::{self, Context, Level},
    call::Call,
    egress::Outbound,
    limits::{KIB, MAX_RESOURCES, MAX_TABLE_ELEMENTS, MAX_TRANSFER, Violation},
    log::Output,
};

pub(crate) struct Guest {
    call: Arc<Call>,
    resources: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    outbound: Outbound,
    table_elements: usize,
}

impl Guest {
    /// All of WASI links, because language runtimes import it whether or not they use it.
    pub fn linker(engine: &wasmtime::Engine) -> wasmtime::Result<Linker<Self>> {
        let mut linker = Linker::new(engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        host::add_to_linker::<_, HasSelf<Self>>(&mut linker, |guest| guest)?;
        Ok(linker)
    }

    pub fn store(engine: &wasmtime::Engine, call: Arc<Call>) -> Store<Self> {
        // A new context has no files, arguments or environment.
        let wasi = WasiCtx::builder()
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(64 * KIB as u64)
            .stdout(Output(call.clone()))
            .stderr(Output(call.clone()))
            .build();
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(32 * KIB);
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_RESOURCES);
        let outbound = Outbound::new(call.clone());

        let mut store = Store::new(engine, Self { call, resources, wasi, http, outbound, table_elements: 0 });
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(MAX_TRANSFER);
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);
        store
    }
}

/// The limit behind a trap, where the runtime enforces it for us.
pub(crate) fn limit_behind(trap: &wasmtime::Error) -> Option<Violation> {
    if trap.downcast_ref() == Some(&Trap::StackOverflow) {
        Some(Violation::Stack)
    } else if matches!(trap.downcast_ref(), Some(ResourceTableError::Full)) {
        Some(Violation::Resources)
    } else {
        // The runtime does not export this error's type.
        trap.root_cause().to_string().contains("fuel allocated for hostcalls").then_some(Violation::Transfer)
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.call.memory.take(desired.saturating_sub(current)).map_err(|violation| self.call.stop(violation))?;
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired.saturating_sub(current));
        if self.table_elements > MAX_TABLE_ELEMENTS { Err(self.call.stop(Violation::Tables)) } else { Ok(true) }
    }

    // A Python driver links a few dozen core instances around one memory. Each memory reserves gigabytes of addresses.
    fn instances(&self) -> usize {
        500
    }

    fn tables(&self) -> usize {
        100
    }

    fn memories(&self) -> usize {
        8
    }
}

impl host::Host for Guest {
    fn log(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        let logged = self.call.record.lock().log.line(level, &message);
        logged.map_err(|violation| self.call.stop(violation))
    }

    fn cache_get(&mut self, key: String) -> Option<String> {
        let value = self.call.environment.cache.lock().get(&key, Instant::now())?.to_owned();
        self.call.record.lock().cached.note(&value);
        Some(value)
    }

    fn cache_set(&mut self, key: String, value: String, seconds: u32) {
        self.call.record.lock().cached.note(&value);
        self.call.environment.cache.lock().set(key, &value, Duration::from_secs(seconds.into()), Instant::now());
    }
}

/// An instance serves one call, so every handle means that call.
impl host::HostContext for Guest {
    fn config(&mut self, _: Resource<Context>, key: String) -> Option<String> {
        self.call.environment.config.get(&key).cloned()
    }

    fn secret(&mut self, _: Resource<Context>, key: String) -> Option<String> {
        self.call.environment.secrets.get(&key).cloned()
    }

    fn requester(&mut self, _: Resource<Context>, key: String) -> Option<String> {
        let who = &self.call.requester;
        let value = match key.as_str() {
            "cluster" => &who.cluster,
            "kind" => &who.kind,
            "namespace" => &who.namespace,
            "name" => &who.name,
            "uid" => &who.uid,
            _ => return None,
        };
        (!value.is_empty()).then(|| value.clone())
    }

    fn remaining_milliseconds(&mut self, _: Resource<Context>) -> u64 {
        let remaining = self.call.environment.limits.timeout.saturating_sub(self.call.started.elapsed());
        remaining.as_millis().try_into().unwrap_or(u64::MAX)
    }

    fn drop(&mut self, _: Resource<Context>) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.resources, hooks: &mut self.outbound }
    }
}
