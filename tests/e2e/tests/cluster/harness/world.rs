//! One test's namespace, BucketDriver, classes and store.

use std::{ops::Deref, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rig::{Host, HostBuilder, Namespace, Proxy, S3, Store, documents};
use serde_json::{Value, json};

use super::{
    Flavour, Plane, merged,
    plane::{HOST_LABEL, SHARED_HOST},
};

/// MinIO servers that no test is using. A test has one to itself, so all that appears on it is that test's doing.
static IDLE_STORES: Mutex<Vec<Store>> = Mutex::new(Vec::new());

type HostSetup = Box<dyn for<'a> FnOnce(HostBuilder<'a>) -> HostBuilder<'a>>;

pub struct WorldBuilder {
    flavour: Flavour,
    name: Option<String>,
    plane: Option<Arc<Plane>>,
    store: Option<Store>,
    host: Option<HostSetup>,
    proxies_api: bool,
    driver: Value,
    is_bare: bool,
}

impl WorldBuilder {
    /// A host that the test may kill. It waits out a call timeout after a restart, so that is [short](Self::impatient).
    pub fn own_host(self) -> Self {
        if self.host.is_some() { self } else { self.host(|host| host).impatient() }
    }

    /// A host of its own with further settings, and the usual call timeout.
    pub fn host(mut self, setup: impl for<'a> FnOnce(HostBuilder<'a>) -> HostBuilder<'a> + 'static) -> Self {
        self.host = Some(Box::new(setup));
        self
    }

    /// [`Self::own_host`], reaching the API server through [`World::api_proxy`].
    pub fn api_proxy(mut self) -> Self {
        self.proxies_api = true;
        self.own_host()
    }

    /// A short call timeout, for a test that waits for one to pass. On a busy machine a sound call may then time out.
    pub fn impatient(self) -> Self {
        self.driver(json!({"spec": {"limits": {"timeout": "4s"}}}))
    }

    /// A merge patch for the BucketDriver.
    pub fn driver(mut self, patch: Value) -> Self {
        self.driver = merged(self.driver, patch);
        self
    }

    /// In place of the shared control plane.
    pub fn plane(mut self, plane: &Arc<Plane>) -> Self {
        self.plane = Some(plane.clone());
        self
    }

    /// In place of a random [name](Setting::name), on a control plane of the test's own.
    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    /// In place of MinIO.
    pub fn store(mut self, store: &Store) -> Self {
        self.store = Some(store.clone());
        self
    }

    /// Leaves it to the test to apply [`World::driver`] and the classes.
    pub fn bare(mut self) -> Self {
        self.is_bare = true;
        self
    }

    pub async fn start(self) -> Result<World> {
        let plane = match self.plane {
            Some(plane) => plane,
            None => Plane::shared(self.flavour).await?,
        };
        let app = plane.namespace_named(&self.name.unwrap_or_else(|| rig::unique("w"))).await?;
        let name = app.name.clone();
        let lends_store = self.store.is_none();
        let store = match self.store.or_else(|| IDLE_STORES.lock().pop()) {
            Some(store) => store,
            None => Store::start("minio").await?.context("MinIO is never skipped")?,
        };
        let api_proxy = self.proxies_api.then(|| Proxy::start(&plane.url)).transpose()?;

        let (host, system, label) = match self.host {
            Some(setup) => {
                let system = format!("{name}-system");
                let mut host =
                    Host::on(&plane).namespace(&system).arg(format!("--driver-selector={HOST_LABEL}={name}"));
                if let Some(proxy) = &api_proxy {
                    host = host.through(proxy);
                }
                (Arc::new(setup(host.arg(format!("--lease-name={name}"))).start().await?), system, name.as_str())
            }
            None => (plane.shared_host().await?, Host::NAMESPACE.to_owned(), SHARED_HOST),
        };
        let system = plane.namespace_named(&system).await?;

        let endpoint = &store.config["endpoint"];
        let store_proxy = Proxy::start(endpoint)?;
        let [secret, driver] = <[Value; 2]>::try_from(documents(&store.manifests(&name))?).ok().context("not two")?;
        let hosts = [&store.allowed_hosts[..], std::slice::from_ref(&store_proxy.url)].concat();
        let mut driver = merged(driver, json!({"metadata": {"labels": {HOST_LABEL: label}}}));
        if store.driver != "azure" {
            let config = json!({"endpoint": store_proxy.url, "publicEndpoint": endpoint});
            driver = merged(driver, json!({"spec": {"config": config, "allowedHosts": hosts}}));
        }
        system.apply(secret).await?;

        let setting = Setting {
            driver: merged(driver, self.driver),
            stock: store.inventory().await?,
            name,
            system,
            host,
            api_proxy,
            store_proxy,
            store,
            lends_store,
            plane,
        };
        let world = World { flavour: self.flavour, app, setting: Arc::new(setting) };
        if !self.is_bare {
            world.system.apply(&world.driver).await?;
            world.apply_classes().await?;
            world.system.wait_ready("BucketDriver", &world.name).await?;
        }
        Ok(world)
    }
}

/// A tenant's view of a [`Setting`]: one namespace and one API.
#[derive(Clone)]
pub struct World {
    pub flavour: Flavour,
    pub app: Namespace,
    setting: Arc<Setting>,
}

pub struct Setting {
    /// Of the first namespace, the BucketDriver and its Secret, and the default classes. Their policy is `Delete`.
    pub name: String,
    /// The BucketDriver's manifest.
    pub driver: Value,
    /// The controller's namespace.
    pub system: Namespace,
    /// Shared with other tests unless the world has [its own](WorldBuilder::own_host).
    pub host: Arc<Host>,
    api_proxy: Option<Proxy>,
    /// Between the driver and the store. Granted keys and [`Self::admin`] go round it.
    pub store_proxy: Proxy,
    pub store: Store,
    /// What earlier tests left on the store.
    pub(super) stock: Vec<String>,
    lends_store: bool,
    pub plane: Arc<Plane>,
}

impl World {
    pub fn on(flavour: Flavour) -> WorldBuilder {
        WorldBuilder {
            flavour,
            name: None,
            plane: None,
            store: None,
            host: None,
            proxies_api: false,
            driver: json!({}),
            is_bare: false,
        }
    }

    /// Another tenant, in the namespace `NAME-suffix`.
    pub async fn neighbour(&self, suffix: &str) -> Result<Self> {
        let app = self.plane.namespace_named(&format!("{}-{suffix}", self.name)).await?;
        Ok(Self { app, ..self.clone() })
    }

    /// The same tenant, using another API of this control plane. Its classes are not applied yet.
    pub fn speaking(&self, flavour: Flavour) -> Self {
        Self { flavour, ..self.clone() }
    }
}

impl Deref for World {
    type Target = Setting;

    fn deref(&self) -> &Setting {
        &self.setting
    }
}

impl Setting {
    pub fn api_proxy(&self) -> &Proxy {
        self.api_proxy.as_ref().expect("this world was built without api_proxy()")
    }

    /// A client with the store's root key.
    pub fn admin(&self) -> S3 {
        self.store.admin().unwrap()
    }

    /// Applies a merge patch to the BucketDriver, and waits until the host has loaded the result.
    pub async fn change_driver(&self, patch: Value) -> Result<()> {
        self.system.patch("BucketDriver", &self.name, patch).await?;
        self.system.wait_ready("BucketDriver", &self.name).await.map(drop)
    }

    /// Takes the BucketDriver from its host, which would otherwise keep retrying whatever the test left unfinished.
    async fn retire_driver(&self) -> Result<()> {
        let patch = json!({"metadata": {"labels": {HOST_LABEL: null}}});
        self.plane.namespace_named("default").await?.patch("BucketDriver", &self.name, patch).await.map(drop)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        if self.system.name == Host::NAMESPACE {
            // The test runner shows this only if the test has failed.
            let log = self.host.log();
            let lines: Vec<_> = log.lines().filter(|line| line.contains(&self.name)).collect();
            eprintln!("{}", lines[lines.len().saturating_sub(60)..].join("\n"));
        }
        let wind_up = async {
            if self.system.name == Host::NAMESPACE {
                self.retire_driver().await?;
            }
            if self.lends_store {
                // Whatever the test left in flight must not land while the next one has the store.
                tokio::time::timeout(Duration::from_secs(30), self.store_proxy.close()).await?;
                IDLE_STORES.lock().push(self.store.clone());
            }
            anyhow::Ok(())
        };
        // The test's own runtime is ending, and cannot be blocked on.
        let finish = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(wind_up);
        thread::scope(|scope| drop(scope.spawn(finish).join()));
    }
}
