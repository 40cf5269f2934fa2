//! A compiled driver, and where its functions are.

use std::{fmt, sync::Arc};

use bucketwright_driver::Description;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use crate::{LoadError, Sandbox, Setup, guest::Guest, redact::printable, scheduler::Ticker};

/// A compiled driver. Its code is freed when the last clone, and the last [`Sandbox`] made from it, is dropped.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Compiled>);

impl Module {
    /// `sha256:HEX` of the component, unzipped.
    pub fn digest(&self) -> &str {
        &self.0.digest
    }

    /// The component's size in bytes, unzipped.
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn imports(&self) -> &[String] {
        &self.0.imports
    }

    pub fn exports(&self) -> &[String] {
        &self.0.exports
    }

    /// Asks the driver what it is, under the default limits.
    pub async fn describe(&self) -> Result<Description, LoadError> {
        use bucketwright_driver::Driver;
        Ok(Sandbox::new(self, Setup::default()).await?.description().clone())
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.digest()).finish()
    }
}

pub(crate) struct Compiled {
    pub pre: InstancePre<Guest>,
    pub ticker: Arc<Ticker>,
    digest: String,
    size: usize,
    imports: Vec<String>,
    exports: Vec<String>,
}

impl Compiled {
    pub fn link(
        linker: &Linker<Guest>,
        component: &Component,
        ticker: Arc<Ticker>,
        digest: String,
        size: usize,
    ) -> Result<Self, LoadError> {
        let shape = component.component_type();
        let imports: Vec<_> = shape.imports(linker.engine()).map(|(name, _)| printable(name, 200)).collect();
        let exports: Vec<_> = shape.exports(linker.engine()).map(|(name, _)| printable(name, 200)).collect();
        if component.get_export_index(None, PROVISIONER).is_none() {
            let found = if exports.is_empty() { "nothing".to_owned() } else { printable(&exports.join(", "), 500) };
            return Err(LoadError::WrongInterface { found });
        }
        let pre = linker.instantiate_pre(component).map_err(|error| {
            match imports.iter().find(|name| is_of_a_later_interface(name)) {
                Some(name) => LoadError::NeedsNewerHost(name.clone()),
                None => LoadError::UnknownImport(printable(&format!("{error:#}"), 500)),
            }
        })?;
        Ok(Self { pre, ticker, digest, size, imports, exports })
    }

    /// Any 1.x of the interface counts.
    pub fn exports(&self, interface: &str) -> bool {
        self.pre.component().get_export_index(None, interface).is_some()
    }

    pub fn find(&self, operation: Operation) -> Option<ComponentExportIndex> {
        let component = self.pre.component();
        let interface = component.get_export_index(None, operation.interface)?;
        component.get_export_index(Some(&interface), operation.function)
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        tracing::debug!(digest = self.digest, "freed a driver module");
    }
}

/// The minor version of `wit/driver.wit`.
const MINOR_VERSION: u32 = 1;

fn is_of_a_later_interface(import: &str) -> bool {
    let minor = || import.strip_prefix("bucketwright:driver/")?.split_once("@1.")?.1.split('.').next()?.parse().ok();
    minor().is_some_and(|minor: u32| minor > MINOR_VERSION)
}

const PROVISIONER: &str = "bucketwright:driver/provisioner@1.0.0";
pub(crate) const STORE: &str = "bucketwright:driver/store@1.1.0";
pub(crate) const INVENTORY: &str = "bucketwright:driver/inventory@1.1.0";
pub(crate) const SETTINGS: &str = "bucketwright:driver/settings@1.0.0";
pub(crate) const USAGE: &str = "bucketwright:driver/usage@1.0.0";

/// An exported function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Operation {
    pub interface: &'static str,
    pub function: &'static str,
    pub effect: Effect,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    Changes,
    /// Changes accounts, and so handles keys that the host may never be told.
    ChangesKeys,
}

impl Operation {
    pub const DESCRIBE: Self = Self::new(PROVISIONER, "describe", Effect::Reads);
    pub const CHECK: Self = Self::new(PROVISIONER, "check", Effect::Reads);
    pub const CREATE_BUCKET: Self = Self::new(PROVISIONER, "create-bucket", Effect::Changes);
    pub const GET_BUCKET: Self = Self::new(PROVISIONER, "get-bucket", Effect::Reads);
    pub const DELETE_BUCKET: Self = Self::new(PROVISIONER, "delete-bucket", Effect::Changes);
    pub const GRANT: Self = Self::new(PROVISIONER, "grant", Effect::ChangesKeys);
    pub const REVOKE: Self = Self::new(PROVISIONER, "revoke", Effect::ChangesKeys);
    pub const READ_SETTINGS: Self = Self::new(SETTINGS, "read", Effect::Reads);
    pub const WRITE_SETTINGS: Self = Self::new(SETTINGS, "write", Effect::Changes);
    pub const MEASURE_USAGE: Self = Self::new(USAGE, "measure", Effect::Reads);
    pub const INSPECT_STORE: Self = Self::new(STORE, "inspect", Effect::Reads);
    pub const LIST_BUCKETS: Self = Self::new(INVENTORY, "list-buckets", Effect::Reads);
    pub const LIST_ACCOUNTS: Self = Self::new(INVENTORY, "list-accounts", Effect::Reads);
    pub const HAS_ACCOUNT: Self = Self::new(INVENTORY, "has-account", Effect::Reads);

    pub fn is_listing(self) -> bool {
        [Self::LIST_BUCKETS.function, Self::LIST_ACCOUNTS.function].contains(&self.function)
    }

    const fn new(interface: &'static str, function: &'static str, effect: Effect) -> Self {
        Self { interface, function, effect }
    }
}
