//! Tells the hosts of the two BucketDrivers, as the controller's driver loader does.

use std::{mem, sync::Arc, time::Duration};

use bucketwright_driver::Pairs;
use bucketwright_lifecycle::{DriverEntry, DriverState, Serving};

use crate::{
    driver::ModelDriver,
    link::Link,
    plan::{DRIVER, OTHER_DRIVER},
    store::Address,
    time::DRIVER_TIMEOUT,
    world::World,
};

impl World {
    pub fn announce_driver(&mut self) {
        for host in self.hosts.values() {
            for (name, serving) in [DRIVER, OTHER_DRIVER].into_iter().zip(&host.serving) {
                host.cache.set_driver(DriverEntry {
                    name: name.into(),
                    aliases: Vec::new(),
                    annotations: self.driver_annotations.clone(),
                    paused: self.checker.pause.map(|(paused, _)| paused),
                    terminating: false,
                    state: match host.is_driver_loaded {
                        true => DriverState::Serving(serving.clone()),
                        false => DriverState::Loading,
                    },
                });
            }
        }
    }

    /// Changes the first driver's config.
    pub fn point_driver(&mut self, address: Address) {
        self.trace(|| format!("user: the driver points at {address:?}"));
        if mem::replace(&mut self.address, address) != address {
            for id in self.hosts.keys().copied().collect::<Vec<_>>() {
                self.host(id).serving[0] = self.serving_at(address, &self.hosts[&id].link);
            }
        }
        self.announce_driver();
    }

    pub fn serving_at(&self, address: Address, link: &Arc<Link>) -> Arc<Serving> {
        Arc::new(Serving {
            driver: (self.wrappers.driver)(Arc::new(ModelDriver::new(link.clone(), self.plan.has_opaque_ids, address))),
            store: address.text(),
            config: Pairs::new(),
            ca_bundle: None,
            timeout: Duration::from_millis(DRIVER_TIMEOUT),
        })
    }
}
