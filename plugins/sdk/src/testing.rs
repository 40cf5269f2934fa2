//! Runs a driver under plain `cargo test`, against a script or a real server.
//!
//! ```ignore
//! let store = Harness::<MyStore>::new()
//!     .config("endpoint", "http://store.test")
//!     .script(|request| Reply::text(404, "<Error><Code>NoSuchBucket</Code></Error>"));
//! assert_eq!(store.get_bucket(&testing::bucket("photos"))?, Presence::Absent);
//! ```
//!
//! Without a script, requests really go to the endpoint. HTTPS needs the SDK's feature `tls`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::rc::Rc;

use crate::context::Source;
use crate::platform::native::{HOST, Host};
use crate::{
    Account, Bucket, BucketInfo, Context, Credentials, Deletion, Driver, Identity, Mode, Permission, Presence, Result,
    Title, call,
};

/// A request that the driver made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sent {
    /// In capitals.
    pub method: &'static str,
    /// The path and the query, as they are sent.
    pub target: String,
    /// Their names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: Vec<u8>,
}

/// What a script does with a request.
#[derive(Clone, Debug)]
pub enum Reply {
    /// The store answers.
    #[expect(missing_docs, reason = "the names say it all")]
    Answered { status: u16, headers: Vec<(String, String)>, body: Vec<u8> },
    /// The request never leaves.
    Unreachable,
    /// The request may have arrived, and no answer comes.
    Lost,
}

impl Reply {
    /// An answer with this status and body.
    pub fn text(status: u16, body: impl ToString) -> Self {
        Self::Answered { status, headers: vec![], body: body.to_string().into_bytes() }
    }

    /// Adds a header to an answer.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Self::Answered { headers, .. } = &mut self {
            headers.push((name.to_owned(), value.to_owned()));
        }
        self
    }
}

/// Calls a driver as the host does, with a cache that lasts as long as this value.
#[must_use]
pub struct Harness<D> {
    given: Given,
    host: Rc<RefCell<Host>>,
    driver: PhantomData<D>,
}

#[derive(Default)]
struct Given {
    config: BTreeMap<String, String>,
    secrets: BTreeMap<String, String>,
}

impl Source for Given {
    fn config(&self, key: &str) -> Option<String> {
        self.config.get(key).filter(|value| !value.is_empty()).cloned()
    }

    fn secret(&self, key: &str) -> Option<String> {
        self.secrets.get(key).filter(|value| !value.is_empty()).cloned()
    }

    fn requester(&self, _: &str) -> Option<String> {
        None
    }

    fn remaining_milliseconds(&self) -> u64 {
        30_000
    }
}

impl<D> Default for Harness<D> {
    fn default() -> Self {
        Self { given: Given::default(), host: Rc::default(), driver: PhantomData }
    }
}

impl<D: Driver> Harness<D> {
    /// With no config and no secrets.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a value of the config.
    pub fn config(mut self, key: &str, value: &str) -> Self {
        self.given.config.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Sets a value of the admin Secret.
    pub fn secret(mut self, key: &str, value: &str) -> Self {
        self.given.secrets.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Lets `script` answer every request, so that none is sent.
    pub fn script(self, script: impl FnMut(&Sent) -> Reply + 'static) -> Self {
        self.host.borrow_mut().script = Some(Box::new(script));
        self
    }

    /// Every request so far.
    pub fn sent(&self) -> Vec<Sent> {
        self.host.borrow().sent.clone()
    }

    /// Makes a fresh driver and runs `work` as one call. Use it for the optional traits, or for your own methods.
    pub fn call<T>(&self, work: impl FnOnce(&D) -> Result<T>) -> Result<T> {
        HOST.set(self.host.clone());
        call::run(&Context(&self.given), work)
    }

    /// [`Driver::check`].
    pub fn check(&self) -> Result<()> {
        self.call(D::check)
    }

    /// [`Driver::create_bucket`].
    pub fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        self.call(|driver| driver.create_bucket(bucket))
    }

    /// [`Driver::get_bucket`].
    pub fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        self.call(|driver| driver.get_bucket(bucket))
    }

    /// [`Driver::delete_bucket`].
    pub fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        self.call(|driver| driver.delete_bucket(bucket, purge))
    }

    /// [`Driver::grant`], after the SDK's look at each bucket.
    pub fn grant(&self, account: &Account) -> Result<Credentials> {
        self.call(|driver| call::grant(driver, account))
    }

    /// [`Driver::revoke`].
    pub fn revoke(&self, account: &Account) -> Result<()> {
        self.call(|driver| driver.revoke(account))
    }
}

/// A bucket as the host knows it before its first create. Its mark is `NAME.mark`.
pub fn bucket(name: &str) -> Bucket {
    let (name, mark) = (name.to_owned(), format!("{name}.mark"));
    Bucket { name, mark, title: Title::Reserved, id: None, state: vec![], parameters: vec![] }
}

/// An account with an S3 key for one bucket.
pub fn account(name: &str, bucket: &Bucket, mode: Mode) -> Account {
    Account {
        name: name.to_owned(),
        id: None,
        state: vec![],
        parameters: vec![],
        protocol: "s3".to_owned(),
        identity: Identity::Key,
        permissions: vec![Permission { bucket: bucket.clone(), mode, extras: vec![] }],
    }
}
