//! The classes that a namespace may use, and the one that an object gets if it names none.

use bucketwright_api::{Api, Key, Kind};
use bucketwright_lifecycle::{Item, adapter, default_class, is_class_for, is_default_class, resolve_driver};

use super::{report::Class, survey::Survey};

impl Survey<'_> {
    pub fn usable_classes(&self, api: Api, namespace: &str) -> Vec<Class> {
        let object = self.snapshot.get(&Key::global(Kind::Namespace, namespace));
        let describe = |item: &Item| {
            let class = adapter::of(api).class(item).ok()?;
            // Someone who can't see the BucketDrivers must tell bucket classes from disks' by the driver's name.
            let is_served = self.snapshot.denied.contains(&Kind::BucketDriver)
                || matches!(resolve_driver(&self.drivers, api, &class.driver_name, &class.parameters), Ok(Some(_)));
            (is_served && is_class_for(item, namespace, object.map(|object| &**object))).then(|| Class {
                kind: item.key.kind().name(),
                name: item.name.clone(),
                driver: class.driver_name,
                policy: Some(class.policy).filter(|policy| !policy.is_empty()),
                default: is_default_class(item),
            })
        };
        let kinds = api.kinds().into_iter().filter(|kind| matches!(kind, Kind::Class(_) | Kind::AccessClass(_)));
        kinds.flat_map(|kind| self.snapshot.all(kind)).filter_map(describe).collect()
    }

    /// `named` or, if that is empty, the class that was `given`, or else the default.
    pub fn class_name(&self, kind: Kind, named: &str, given: Option<&str>) -> String {
        let default = || default_class(kind, self.snapshot.all(kind)).ok()?;
        Some(named).filter(|name| !name.is_empty()).or(given).map(str::to_owned).or_else(default).unwrap_or_default()
    }
}
