//! What one check works with: the driver, names that nobody else has, and a list of what to remove afterwards.

mod calls;
mod cleanup;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::time::Duration;

use bucketwright_driver::{
    Account, Bucket, BucketInfo, Description, Driver, Identity, Mode, Pairs, Permission, Presence, Title, feature, keys,
};
use bucketwright_sandbox::{Sandbox, Setup};
use tokio::sync::RwLock;
use tokio::time::Instant;

use crate::key::{Answer, Key};
use crate::tap::Tap;
use crate::verdict::{Checked, Stop, fail, require, skip};
use crate::{Kit, Options};

pub(crate) struct Lab<'a> {
    kit: &'a Kit,
    pub options: &'a Options,
    pub tap: &'a Tap,
    pub protocol: String,
    /// Starts every name that this check uses.
    pub prefix: String,
    names_used: Cell<usize>,
    retries_crashes: Cell<bool>,
    made: RefCell<cleanup::Made>,
    notes: RefCell<Vec<String>>,
    /// Held by whatever is talking to the store, so that an interruption can wait for it.
    pub in_flight: RwLock<()>,
}

/// A bucket with an account whose key has written the object `probe`.
pub(crate) struct InUse<'a> {
    pub bucket: Bucket,
    pub info: BucketInfo,
    pub account: Account,
    pub key: Key<'a>,
}

/// A [`Presence`] without its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seen {
    Absent,
    Ours,
    Unmarked,
    Foreign,
}

impl From<&Presence> for Seen {
    fn from(presence: &Presence) -> Self {
        match presence {
            Presence::Absent => Self::Absent,
            Presence::Ours(_) => Self::Ours,
            Presence::Unmarked(_) => Self::Unmarked,
            Presence::Foreign(_) => Self::Foreign,
        }
    }
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// As the host knows a bucket when the reply to create was lost.
pub(crate) fn by_name(bucket: &Bucket) -> Bucket {
    Bucket { id: None, state: Pairs::new(), ..bucket.clone() }
}

pub(crate) fn account_by_name(account: &Account) -> Account {
    Account { id: None, state: Pairs::new(), ..account.clone() }
}

/// Repeats `attempt` until it stops failing or `limit` has passed.
pub(crate) async fn poll<T>(limit: Duration, attempt: impl AsyncFn() -> Checked<T>) -> Checked<T> {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(25);
    loop {
        let is_last = Instant::now() >= deadline;
        match attempt().await {
            Err(Stop::Failed(_)) if !is_last => tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await,
            settled => return settled,
        }
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}

impl<'a> Lab<'a> {
    pub fn new(kit: &'a Kit, number: usize) -> Self {
        Self {
            kit,
            options: &kit.options,
            tap: &kit.tap,
            protocol: kit.driver.description().protocols.first().cloned().unwrap_or_default(),
            prefix: format!("{}{number:02}-", kit.prefix),
            names_used: Cell::new(0),
            retries_crashes: Cell::new(true),
            made: RefCell::default(),
            notes: RefCell::default(),
            in_flight: RwLock::new(()),
        }
    }

    pub fn description(&self) -> &Description {
        self.kit.driver.description()
    }

    pub fn call_timeout(&self) -> Duration {
        self.kit.setup.limits.timeout
    }

    pub fn needs(&self, feature: &str) -> Checked {
        if !self.description().has(feature) {
            skip!("the driver does not declare {feature}");
        }
        Ok(())
    }

    /// Adds a remark to the result of a check that passes.
    pub fn note(&self, note: impl Into<String>) {
        self.notes.borrow_mut().push(note.into());
    }

    pub fn notes(&self) -> String {
        self.notes.borrow().join("; ")
    }

    /// The driver with each secret changed, if it has any.
    pub async fn with_secrets(&self, change: impl Fn(&str) -> String) -> Checked<Option<Sandbox>> {
        let secrets: Pairs = self.kit.setup.secrets.iter().map(|(key, value)| (key.clone(), change(value))).collect();
        if secrets.is_empty() {
            return Ok(None);
        }
        if let Some(tape) = &self.tap.tape {
            self.kit.setup.secrets.values().for_each(|secret| tape.learn_changed(secret, &change));
        }
        let interceptor = Some(self.kit.tap.clone() as _);
        let driver = Sandbox::new(&self.kit.module, Setup { secrets, interceptor, ..self.kit.setup.clone() }).await;
        driver.map(Some).map_err(|error| Stop::Failed(error.to_string()))
    }

    /// Starts every name of every check.
    pub fn run_prefix(&self) -> &str {
        &self.kit.prefix
    }

    pub fn has_used_names(&self) -> bool {
        self.names_used.get() > 0
    }

    /// Of fixed length, so that a check can make a distinct name by adding to it.
    fn name(&self, kind: char) -> String {
        format!("{}{kind}{:03}", self.prefix, self.names_used.replace(self.names_used.get() + 1))
    }

    /// A bucket that does not exist yet.
    pub fn bucket(&self) -> Bucket {
        let name = self.name('b');
        let (mark, parameters) = (format!("{name}.conformance"), self.options.bucket_parameters.clone());
        Bucket { name, mark, title: Title::Reserved, id: None, state: Pairs::new(), parameters }
    }

    pub fn bucket_with_lock(&self) -> Bucket {
        let mut bucket = self.bucket();
        bucket.parameters.insert(feature::OBJECT_LOCK_PARAMETER.to_owned(), "true".to_owned());
        bucket
    }

    /// An account that does not exist yet.
    pub fn account(&self, buckets: &[(&Bucket, Mode)]) -> Account {
        let permission =
            |&(bucket, mode): &(&Bucket, Mode)| Permission { bucket: bucket.clone(), mode, extras: vec![] };
        Account {
            name: self.name('a'),
            id: None,
            state: Pairs::new(),
            parameters: self.options.account_parameters.clone(),
            protocol: self.protocol.clone(),
            identity: Identity::Key,
            permissions: buckets.iter().map(permission).collect(),
        }
    }

    /// Creates the bucket, and returns it as the host would know it from then on.
    pub async fn make(&self, bucket: Bucket) -> Checked<(Bucket, BucketInfo)> {
        let info = self.create(&bucket).await?;
        Ok((Bucket { title: Title::Marked, id: Some(info.id.clone()), state: info.state.clone(), ..bucket }, info))
    }

    pub async fn new_bucket(&self) -> Checked<(Bucket, BucketInfo)> {
        self.make(self.bucket()).await
    }

    /// Grants the account, and returns it as the host would know it from then on.
    pub async fn key(&self, account: &Account, bucket: &BucketInfo) -> Checked<(Account, Key<'_>)> {
        let granted = self.grant(account).await?;
        let account = Account { id: Some(granted.id), state: granted.state, ..account.clone() };
        Ok((account, Key::new(self, granted.secrets, bucket)))
    }

    pub async fn configuring_key(&self, bucket: &Bucket, info: &BucketInfo) -> Checked<Key<'_>> {
        self.key_with(bucket, info, feature::CONFIGURE_BUCKET).await
    }

    /// An account that reads and writes, with one extra.
    pub fn account_with(&self, bucket: &Bucket, extra: &str) -> Account {
        let mut account = self.account(&[(bucket, Mode::ReadWrite)]);
        account.permissions.iter_mut().for_each(|permission| permission.extras.push(extra.to_owned()));
        account
    }

    pub async fn key_with(&self, bucket: &Bucket, info: &BucketInfo, extra: &str) -> Checked<Key<'_>> {
        Ok(self.key(&self.account_with(bucket, extra), info).await?.1)
    }

    /// The admin's own S3 key, if the driver's secrets have it under the usual names.
    pub fn admin_key(&self, info: &BucketInfo) -> Option<Key<'_>> {
        let secret =
            |name: &str, key: &str| Some((key.to_owned(), self.kit.setup.secrets.get(name)?.trim().to_owned()));
        let needed =
            [secret("accessKeyId", keys::S3_ACCESS_KEY_ID)?, secret("secretAccessKey", keys::S3_SECRET_ACCESS_KEY)?];
        Some(Key::new(self, needed.into_iter().chain(secret("sessionToken", keys::S3_SESSION_TOKEN)).collect(), info))
    }

    pub async fn bucket_in_use(&self) -> Checked<InUse<'_>> {
        let (bucket, info) = self.new_bucket().await?;
        let (account, key) = self.key(&self.account(&[(&bucket, Mode::ReadWrite)]), &info).await?;
        key.works().await?;
        Ok(InUse { bucket, info, account, key })
    }

    /// Gives an eventually consistent store the time to agree.
    pub async fn eventually<T>(&self, attempt: impl AsyncFn() -> Checked<T>) -> Checked<T> {
        poll(self.options.patience, attempt).await
    }

    pub async fn expect(&self, bucket: &Bucket, expected: Seen, circumstances: &str) -> Checked {
        let agrees = async || {
            let seen = Seen::from(&self.get(bucket).await?);
            require!(seen == expected, "get-bucket must say {expected}, but says {seen}");
            Ok(())
        };
        self.eventually(agrees).await.map_err(|stop| stop.during(circumstances))
    }

    /// Sends an application's request. The address comes from the driver, so it is held to the driver's own rules.
    pub async fn send(&self, request: reqwest::Request) -> Checked<Answer> {
        let origin = request.url().origin().ascii_serialization();
        if !self.kit.setup.allowed_hosts.allows(request.url()) {
            // A host that begins with the bucket's name is another one in each check.
            let bucket = request.url().host_str().and_then(|host| host.split('.').next());
            let bucket = bucket.filter(|label| label.starts_with(&self.prefix));
            let pattern = bucket.map_or_else(|| origin.clone(), |bucket| origin.replacen(bucket, "*", 1));
            fail!("the driver sends applications to {origin}, which is not allowed; add --allow-host '{pattern}'");
        }
        let label = format!("{} {}", request.method(), request.url().path());
        if let Some(answer) = self.tap.tape.as_ref().and_then(|tape| tape.play_key(&label)) {
            return Ok(answer);
        }
        let _talking = self.in_flight.read().await;
        let exchange = async {
            let reply = self.kit.http.execute(request).await?;
            let header =
                |name: &&str| Some(((*name).to_owned(), reply.headers().get(*name)?.to_str().ok()?.to_owned()));
            let headers = Answer::HEADERS.iter().filter_map(header).collect();
            Ok::<_, reqwest::Error>(Answer { status: reply.status().as_u16(), headers, body: reply.text().await? })
        };
        match tokio::time::timeout(self.call_timeout(), exchange).await {
            Ok(Ok(answer)) => {
                self.tap.tape.iter().for_each(|tape| tape.record_key(origin.clone(), &label, &answer));
                Ok(answer)
            }
            // The URL may hold a token.
            Ok(Err(error)) => fail!("cannot use the key at {origin}: {}", error.without_url()),
            Err(_) => fail!("cannot use the key at {origin}: no reply in time"),
        }
    }
}
