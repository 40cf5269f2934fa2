//! Finding the BucketDriver for a class or a record.

use std::{collections::BTreeSet, sync::Arc};

use bucketwright_api::{Api, Strings, bucket_driver::Paused, names::admin, record::Home};
use jiff::Timestamp;

use crate::{
    drivers::{DriverEntry, DriverState, resolve_driver},
    model::class::Class,
    naming,
    problem::{Problem, Step, Stop},
    reason::Reason,
    store::calls::{Store, driver_paused},
};

#[derive(Clone, Default)]
pub(crate) struct Drivers(Arc<[Arc<DriverEntry>]>);

/// A BucketDriver of ours, which may or may not serve.
#[derive(Clone)]
pub(crate) struct BucketDriver(Arc<DriverEntry>);

impl Drivers {
    /// Adds, changes or removes one. Returns the names and aliases that now mean something else.
    pub fn set(&mut self, name: &str, entry: Option<DriverEntry>) -> BTreeSet<String> {
        let old = self.0.iter().find(|driver| driver.name == name).cloned();
        if old.as_deref() == entry.as_ref() {
            return BTreeSet::new();
        }
        let new = entry.map(Arc::new);
        self.0 = self.0.iter().filter(|driver| driver.name != name).cloned().chain(new.clone()).collect();
        let aliases = old.iter().chain(&new).flat_map(|driver| &driver.aliases).map(|alias| alias.name.as_str());
        aliases.chain([name]).map(str::to_lowercase).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|driver| driver.name.as_str())
    }

    /// The BucketDriver that serves a class, and the parameters that are left for it.
    pub fn for_class(&self, api: Api, class: &Class) -> Step<(BucketDriver, Strings)> {
        match resolve_driver(&self.0, api, &class.driver_name, &class.parameters)? {
            Some((entry, _)) if entry.state == DriverState::Elsewhere => Err(Stop::Elsewhere),
            Some((entry, rest)) => Ok((BucketDriver(entry.clone()), rest)),
            None => Err(Stop::NotOurs),
        }
    }

    /// The BucketDriver of this name, unless another controller serves it.
    pub fn named(&self, name: &str) -> Step<Option<BucketDriver>> {
        match self.0.iter().find(|entry| entry.name == name) {
            Some(entry) if entry.state == DriverState::Elsewhere => Err(Stop::Elsewhere),
            found => Ok(found.cloned().map(BucketDriver)),
        }
    }

    /// The store that a record was made on, and no other.
    pub fn store_at(&self, home: &Home) -> Step<Store> {
        let driver = self.named(&home.driver)?.ok_or_else(|| {
            let message = format!("BucketDriver {} does not exist. An admin must create it again", home.driver);
            Problem::new(Reason::DriverNotReady, message).after_seconds(3)
        })?;
        let store = driver.open()?;
        driver.require_same_store(&home.store, store.location())?;
        Ok(store)
    }
}

impl BucketDriver {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn is_paused(&self) -> bool {
        self.0.paused.is_some()
    }

    /// As [`Store::outcome_unknown_until`], if it serves. A pause does not call back what was sent before it.
    pub fn outcome_unknown_until(&self, now: Timestamp) -> Option<Timestamp> {
        let DriverState::Serving(serving) = &self.0.state else { return None };
        Some(Store::new(self.0.clone(), serving.clone()).outcome_unknown_until(now))
    }

    pub fn open(&self) -> Step<Store> {
        let name = self.name();
        match &self.0.state {
            DriverState::Elsewhere => Err(Stop::Elsewhere),
            DriverState::Loading => Err(Stop::Wait),
            DriverState::Broken(why) => {
                let message = format!("BucketDriver {name} is not ready, and an admin must mend it: {why}");
                Err(Problem::new(Reason::DriverNotReady, message).after_seconds(3).into())
            }
            DriverState::Serving(_) if self.0.paused == Some(Paused::All) => Err(driver_paused(name).into()),
            DriverState::Serving(serving) => Ok(Store::new(self.0.clone(), serving.clone())),
        }
    }

    fn require_same_store(&self, recorded: &str, present: &str) -> Result<(), Problem> {
        if recorded == present {
            return Ok(());
        }
        let (name, confirmation) = (self.name(), format!("{}={}", naming::digest(&recorded), naming::digest(&present)));
        let confirmed = self.0.annotations.get(admin::SAME_STORE);
        if confirmed.is_some_and(|list| list.split(',').any(|pair| pair.trim() == confirmation)) {
            return Ok(());
        }
        Err(Problem::new(
            Reason::StoreChanged,
            format!(
                "This was made on the store at {recorded}, but BucketDriver {name} now points at {present}. An admin must \
                 point it back or, if both are the same store, confirm that with: kubectl annotate --overwrite \
                 bucketdriver {name} {}={confirmation}",
                admin::SAME_STORE
            ),
        ))
    }
}
