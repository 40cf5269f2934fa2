//! The BucketDrivers, as the lifecycle sees them.

use std::{sync::Arc, time::Duration};

use bucketwright_api::{
    Api,
    bucket_driver::{Alias, Paused},
};
use bucketwright_driver::{Driver, Pairs};

use crate::{adapter, problem::Problem};

/// One BucketDriver. Whoever loads drivers hands these to [`Cache::set_driver`](crate::Cache::set_driver).
#[derive(Clone, PartialEq)]
pub struct DriverEntry {
    pub name: String,
    pub aliases: Vec<Alias>,
    pub annotations: Pairs,
    pub paused: Option<Paused>,
    /// The BucketDriver is being deleted, so it takes no new buckets.
    pub terminating: bool,
    pub state: DriverState,
}

#[derive(Clone, PartialEq)]
pub enum DriverState {
    /// Another controller's selector covers it.
    Elsewhere,
    Loading,
    /// No version of it can serve; the text says why.
    Broken(String),
    Serving(Arc<Serving>),
}

/// A module and config that serve. A new `Arc` makes failed calls worth repeating at once.
#[derive(Clone)]
pub struct Serving {
    pub driver: Arc<dyn Driver>,
    /// [`Description::store`](bucketwright_driver::Description::store) of the config in use.
    pub store: String,
    /// `spec.config` of the version in use. When it changes, connection details are read again.
    pub config: Pairs,
    /// PEM certificates that applications need to trust the store.
    pub ca_bundle: Option<String>,
    pub timeout: Duration,
}

/// By identity, since drivers can't be compared.
impl PartialEq for Serving {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// The BucketDriver for a class, and the class's parameters without those that selected an alias.
///
/// An alias that matches more parameters wins over one that matches fewer, and a BucketDriver's own name over a bare alias.
pub fn resolve_driver<'a>(
    drivers: &'a [Arc<DriverEntry>],
    api: Api,
    name: &str,
    parameters: &Pairs,
) -> Result<Option<(&'a Arc<DriverEntry>, Pairs)>, Problem> {
    let ignores_case = adapter::of(api).rules().driver_names_ignore_case;
    let is_name = |candidate: &str| candidate == name || (ignores_case && candidate.eq_ignore_ascii_case(name));
    let no_selectors = Pairs::new();
    let mut matches = Vec::new();
    for driver in drivers {
        if is_name(&driver.name) {
            matches.push(((0, true), driver, &no_selectors));
        }
        for alias in driver.aliases.iter().filter(|alias| is_name(&alias.name)) {
            if alias.parameters.iter().all(|(key, value)| parameters.get(key) == Some(value)) {
                matches.push(((alias.parameters.len(), false), driver, &alias.parameters));
            }
        }
    }
    let Some(&(rank, best, selectors)) = matches.iter().max_by_key(|(rank, driver, _)| (*rank, &driver.name)) else {
        return Ok(None);
    };
    if let Some((_, rival, _)) = matches.iter().find(|(other, driver, _)| *other == rank && driver.name != best.name) {
        return Err(Problem::invalid(format!(
            "BucketDrivers {} and {} both serve {name:?} for this class. An admin must change spec.aliases of one",
            rival.name, best.name
        )));
    }
    let mut rest = parameters.clone();
    rest.retain(|key, _| !selectors.contains_key(key));
    Ok(Some((best, rest)))
}
