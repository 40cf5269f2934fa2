//! A MinIO that has the same address when a fixture is captured and when it is loaded.
//!
//! Records and Secrets hold that address, and digests of it. At another one the host would see a store that has moved.

use std::sync::Arc;

use rig::{Minio, Port, Proxy, Store};

use crate::harness::*;

pub struct Site {
    pub store: Store,
    /// At the fixed address. The driver goes through it, and so do keys that are read from a Secret.
    pub front: Proxy,
    _port: Port,
}

impl Site {
    /// Tests of one API take turns.
    pub async fn start(api: Api) -> Result<Self> {
        let port = Port::wait_for(match api {
            Api::CosiV1 => 11_901,
            Api::CosiV2 => 11_902,
            Api::Obc => 11_903,
        })
        .await?;
        let minio = Minio::start().await?;
        Ok(Self { front: Proxy::start_on(&port, &minio.endpoint)?, store: minio.into(), _port: port })
    }

    /// An address that goes round [`Self::front`].
    pub fn back_door(&self) -> &str {
        &self.store.config["endpoint"]
    }

    pub fn world(&self, flavour: Flavour, plane: &Arc<Plane>) -> WorldBuilder {
        let url = &self.front.url;
        let spec = json!({"config": {"endpoint": url, "publicEndpoint": url}, "allowedHosts": [url]});
        World::on(flavour).plane(plane).store(&self.store).driver(json!({"spec": spec}))
    }
}
