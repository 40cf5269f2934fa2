use std::sync::Arc;

use async_trait::async_trait;
use bucketwright_driver::{
    Account, Bucket, BucketInfo, Credentials, Deletion, Description, Driver, Error, ListedAccount, ListedBucket, Page,
    Pairs, Presence, Requester, StoreReport, Usage,
};
use parking_lot::Mutex;
use wasmtime::component::Resource;

use crate::{
    AllowedHosts, BOM, Interceptor, Limits, LoadError, Module,
    bindings::{host::Context, inventory, store, types as wit, usage::Amounts},
    cache::Cache,
    call::Environment,
    egress::{self, Egress},
    module::Operation,
    redact::Secrets,
    request,
    runner::Runner,
};

/// Everything that a driver is given.
#[derive(Clone, Default)]
pub struct Setup {
    /// Names the driver in logs.
    pub name: String,
    pub config: Pairs,
    /// The driver sees only the keys that it describes.
    pub secrets: Pairs,
    pub allowed_hosts: AllowedHosts,
    /// PEM certificates to trust besides the system's.
    pub ca_bundle: Option<String>,
    /// A PEM certificate chain and its private key. The driver never sees them.
    pub client_identity: Option<String>,
    pub limits: Limits,
    pub interceptor: Option<Arc<dyn Interceptor>>,
}

impl Setup {
    /// A client that reaches the store as the driver does. It does not check [`allowed_hosts`](Self::allowed_hosts).
    pub fn http_client(&self) -> Result<reqwest::Client, LoadError> {
        egress::client(self)
    }
}

/// A module with its setup, ready for calls. Dropping a call's future stops the call.
pub struct Sandbox {
    description: Description,
    runner: Runner,
    /// With slots of its own, so that a check says how the store is, and not how long the queue is.
    checker: Runner,
    cache: Arc<Mutex<Cache>>,
}

impl Sandbox {
    /// Runs `describe`, and nothing else: the config is neither validated nor checked.
    pub async fn new(module: &Module, setup: Setup) -> Result<Self, LoadError> {
        setup.limits.validate()?;
        // The bundle is copied to every tenant.
        if setup.ca_bundle.as_ref().is_some_and(|pem| pem.contains("PRIVATE KEY")) {
            let problem = "it holds a private key; give certificates only".to_owned();
            return Err(LoadError::Setting { field: "caBundle", problem });
        }
        let Setup { name, config, secrets, limits, interceptor, .. } = setup.clone();
        // A timeout that is tight for the store should not keep a driver from loading on a busy machine.
        let patient = Limits { timeout: limits.timeout.max(Limits::default().timeout), ..limits };
        let bare = Environment { limits: patient, ..Environment::default() };
        let description = Runner::new(name.clone(), module, bare).describe().await?;

        let config = without_blanks(config);
        let mut secrets = without_blanks(secrets);
        secrets.retain(|key, _| description.has_secret(key));
        // A value that the config shows anyway, such as the user `minio` at `minio.storage`, is not hidden.
        let is_public = |secret: &String| config.values().any(|value| value.contains(secret.as_str()));
        let hidden: Vec<_> = secrets.values().filter(|secret| !is_public(secret)).cloned().collect();

        // This reads the system's certificates from disk.
        let egress = tokio::task::spawn_blocking(move || Egress::new(&setup)).await.map_err(LoadError::runtime)??;
        let cache = Arc::<Mutex<Cache>>::default();
        let runner = || {
            let environment = Environment {
                config: config.clone(),
                secrets: secrets.clone(),
                hidden: Secrets::new(hidden.iter().cloned()),
                cache: cache.clone(),
                egress: egress.clone(),
                limits,
                interceptor: interceptor.clone(),
            };
            Runner::new(name.clone(), module, environment)
        };
        Ok(Self { description, runner: runner(), checker: runner(), cache })
    }

    /// Forgets all that the driver has cached, as a restart would. Returns the values, which are secrets.
    pub fn clear_cache(&self) -> Vec<String> {
        std::mem::take::<Cache>(&mut self.cache.lock()).values()
    }
}

fn without_blanks(pairs: Pairs) -> Pairs {
    let trimmed = pairs.into_iter().map(|(key, value)| (key, value.trim_start_matches(BOM).trim().to_owned()));
    trimmed.filter(|(_, value)| !value.is_empty()).collect()
}

fn context() -> Resource<Context> {
    Resource::new_borrow(0)
}

fn names_in(account: &Account) -> Vec<String> {
    let buckets = account.permissions.iter().map(|permission| &permission.bucket.name);
    buckets.chain([&account.name]).cloned().collect()
}

#[async_trait]
impl Driver for Sandbox {
    fn description(&self) -> &Description {
        &self.description
    }

    async fn check(&self) -> Result<(), Error> {
        self.checker.call::<_, ()>(Operation::CHECK, &Requester::default(), vec![], (context(),)).await
    }

    async fn create_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<BucketInfo, Error> {
        let arguments = (context(), wit::Bucket::from(bucket));
        self.runner.call::<_, wit::BucketInfo>(Operation::CREATE_BUCKET, who, vec![], arguments).await
    }

    async fn get_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<Presence, Error> {
        let arguments = (context(), wit::Bucket::from(bucket));
        self.runner.call::<_, wit::Presence>(Operation::GET_BUCKET, who, vec![], arguments).await
    }

    async fn delete_bucket(&self, who: &Requester, bucket: &Bucket, purge: bool) -> Result<Deletion, Error> {
        let arguments = (context(), wit::Bucket::from(bucket), purge);
        self.runner.call::<_, wit::Deletion>(Operation::DELETE_BUCKET, who, vec![], arguments).await
    }

    async fn grant(&self, who: &Requester, account: &Account) -> Result<Credentials, Error> {
        let arguments = (context(), wit::Account::from(account));
        self.runner.call::<_, wit::Credentials>(Operation::GRANT, who, names_in(account), arguments).await
    }

    async fn revoke(&self, who: &Requester, account: &Account) -> Result<(), Error> {
        let arguments = (context(), wit::Account::from(account));
        self.runner.call::<_, ()>(Operation::REVOKE, who, names_in(account), arguments).await
    }

    async fn read_settings(&self, who: &Requester, bucket: &Bucket) -> Result<Pairs, Error> {
        let arguments = (context(), wit::Bucket::from(bucket));
        self.runner.call::<_, wit::Pairs>(Operation::READ_SETTINGS, who, vec![], arguments).await
    }

    async fn write_settings(&self, who: &Requester, bucket: &Bucket, changes: &Pairs) -> Result<(), Error> {
        let arguments = (context(), wit::Bucket::from(bucket), request::pairs(changes));
        self.runner.call::<_, ()>(Operation::WRITE_SETTINGS, who, vec![], arguments).await
    }

    async fn measure_usage(&self, who: &Requester, bucket: &Bucket) -> Result<Usage, Error> {
        let arguments = (context(), wit::Bucket::from(bucket));
        self.runner.call::<_, Amounts>(Operation::MEASURE_USAGE, who, vec![], arguments).await
    }

    async fn inspect_store(&self) -> Result<Option<StoreReport>, Error> {
        let nobody = &Requester::default();
        self.checker.call_if_exported::<_, store::Report>(Operation::INSPECT_STORE, nobody, (context(),)).await
    }

    fn has_inventory(&self) -> bool {
        self.runner.has_inventory()
    }

    async fn list_buckets(&self, cursor: Option<&str>) -> Result<Option<Page<ListedBucket>>, Error> {
        let (nobody, arguments) = (&Requester::default(), (context(), cursor.map(str::to_owned)));
        self.runner.call_if_exported::<_, inventory::BucketPage>(Operation::LIST_BUCKETS, nobody, arguments).await
    }

    async fn list_accounts(&self, cursor: Option<&str>) -> Result<Option<Page<ListedAccount>>, Error> {
        let (nobody, arguments) = (&Requester::default(), (context(), cursor.map(str::to_owned)));
        self.runner.call_if_exported::<_, inventory::AccountPage>(Operation::LIST_ACCOUNTS, nobody, arguments).await
    }

    async fn has_account(&self, who: &Requester, account: &Account) -> Result<Option<bool>, Error> {
        let arguments = (context(), wit::Account::from(account));
        self.runner.call_if_exported::<_, bool>(Operation::HAS_ACCOUNT, who, arguments).await
    }
}
