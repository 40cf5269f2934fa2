//! Control planes: one for each set of CRDs, and a few private ones at a time.

use std::{ops::Deref, sync::Arc};

use anyhow::Result;
use rig::{ControlPlane, Host};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use super::Flavour;

/// The label by which a host picks its BucketDrivers.
pub const HOST_LABEL: &str = "e2e.bucketwright.io/host";
pub(super) const SHARED_HOST: &str = "shared";

/// Shared out among the private control planes.
static TURNS: Semaphore = Semaphore::const_new(4);

pub struct Plane {
    host: OnceCell<Arc<Host>>,
    cluster: ControlPlane,
    _permit: Option<SemaphorePermit<'static>>,
}

impl Plane {
    pub(super) async fn shared(flavour: Flavour) -> Result<Arc<Self>> {
        static SHARED: [OnceCell<Arc<Plane>>; 4] = [const { OnceCell::const_new() }; 4];
        let start = || async { Self::start(&flavour.crds().await?, None).await };
        SHARED[flavour.set as usize].get_or_try_init(start).await.cloned()
    }

    /// For a test that changes the whole cluster. It waits its turn, because each takes hundreds of megabytes.
    pub async fn private(crds: &str) -> Result<Arc<Self>> {
        Self::start(crds, Some(TURNS.acquire().await?)).await
    }

    /// [`Self::private`], for a test that keeps a core busy. With three of those on two cores, sound calls time out.
    pub async fn private_and_busy(crds: &str) -> Result<Arc<Self>> {
        Self::start(crds, Some(TURNS.acquire_many(2).await?)).await
    }

    async fn start(crds: &str, permit: Option<SemaphorePermit<'static>>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { host: OnceCell::new(), cluster: ControlPlane::start(crds).await?, _permit: permit }))
    }

    pub(super) async fn shared_host(&self) -> Result<Arc<Host>> {
        let selector = format!("--driver-selector={HOST_LABEL}={SHARED_HOST}");
        let start = || async { Host::on(&self.cluster).arg(selector).start().await.map(Arc::new) };
        self.host.get_or_try_init(start).await.cloned()
    }
}

impl Deref for Plane {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.cluster
    }
}
