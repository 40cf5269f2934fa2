//! A driver that follows `wit/driver.wit`. A call is several requests, and any of them can be its last.

use std::sync::Arc;

use async_trait::async_trait;
use bucketwright_api::record;
use bucketwright_driver::{
    Account, Bucket, BucketInfo, Credentials, Deletion, Description, Driver, Error, ErrorKind, Mode, Pairs, Presence,
    Requester, Title, Usage, feature, keys,
};

use crate::{
    link::{Answer, Link, Request},
    store::{Address, Operation, Reply, StoredBucket},
    time::timestamp,
};

const ID_PREFIX: &str = "id.";

pub struct ModelDriver {
    link: Arc<Link>,
    description: Description,
    has_opaque_ids: bool,
    address: Address,
}

pub fn id_of(name: &str, is_opaque: bool) -> String {
    format!("{}{name}", if is_opaque { ID_PREFIX } else { "" })
}

/// As on Garage, an id will do where a name is asked for.
pub fn name_on_store<'a>(name: &'a str, id: Option<&'a String>) -> &'a str {
    id.map_or(name, String::as_str).trim_start_matches(ID_PREFIX)
}

fn check_title(bucket: &Bucket, found: &StoredBucket) -> Result<(), Error> {
    let is_covered = match (bucket.title, &found.mark) {
        (Title::Adopted, _) => true,
        (_, Some(mark)) => *mark == bucket.mark,
        (title, None) => title == Title::Reserved && found.objects == 0,
    };
    is_covered.then_some(()).ok_or_else(|| Error::new(ErrorKind::Conflict, "NotOurs", "the bucket is someone else's"))
}

fn missing() -> Error {
    Error::new(ErrorKind::NotFound, "NoSuchBucket", "the bucket does not exist")
}

fn raced() -> Error {
    Error::new(ErrorKind::Retry, "OperationAborted", "it changed during the call")
}

impl ModelDriver {
    pub fn new(link: Arc<Link>, has_opaque_ids: bool, address: Address) -> Self {
        let features = [
            feature::READ_ONLY,
            feature::WRITE_ONLY,
            feature::MULTI_BUCKET,
            feature::MAX_BYTES,
            feature::PREFIX,
            feature::KEEP_VERSIONS,
            feature::VERSIONING,
            feature::OBJECT_LOCK,
            feature::PUBLIC_READ,
            feature::LIFECYCLE,
        ];
        let description = Description {
            name: "model".into(),
            protocols: vec!["s3".into()],
            features: features.map(Into::into).into(),
            exports_settings: true,
            exports_usage: true,
            ..Description::default()
        };
        Self { link, description, has_opaque_ids, address }
    }

    async fn send(&self, who: &Requester, name: &str, operation: Operation) -> Result<Reply, Error> {
        if self.address == Address::Wrong {
            return Ok(Reply::Refused);
        }
        match self.link.ask(Request::Store { operation, name: name.into(), asker: who.uid.clone() }).await {
            Answer::Store(answer) => answer,
            _ => unreachable!("the API server answered for the store"),
        }
    }

    async fn to_bucket(&self, who: &Requester, bucket: &Bucket, operation: Operation) -> Result<Reply, Error> {
        self.send(who, name_on_store(&bucket.name, bucket.id.as_ref()), operation).await
    }

    async fn look(&self, who: &Requester, bucket: &Bucket) -> Result<Option<StoredBucket>, Error> {
        Ok(match self.to_bucket(who, bucket, Operation::Look).await? {
            Reply::Bucket(found) => Some(found),
            _ => None,
        })
    }

    async fn require_ours(&self, who: &Requester, bucket: &Bucket) -> Result<(), Error> {
        check_title(bucket, &self.look(who, bucket).await?.ok_or_else(missing)?)
    }

    fn id(&self, name: &str) -> String {
        id_of(name, self.has_opaque_ids)
    }

    fn info(&self, bucket: &Bucket) -> BucketInfo {
        let name = name_on_store(&bucket.name, None);
        let details = [(keys::S3_ENDPOINT, "http://store.example"), (keys::S3_BUCKET, name)];
        let details = details.map(|(key, value)| (key.into(), value.into())).into();
        BucketInfo { id: self.id(name), state: Pairs::new(), details }
    }
}

#[async_trait]
impl Driver for ModelDriver {
    fn description(&self) -> &Description {
        &self.description
    }

    async fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn create_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<BucketInfo, Error> {
        match self.look(who, bucket).await? {
            Some(found) if found.mark.as_ref() == Some(&bucket.mark) => return Ok(self.info(bucket)),
            Some(found) => check_title(bucket, &found)?,
            None if bucket.title == Title::Adopted => return Err(missing()),
            None => {
                let Reply::Done = self.to_bucket(who, bucket, Operation::Make).await? else { return Err(raced()) };
            }
        }
        match self.to_bucket(who, bucket, Operation::Mark(bucket.mark.clone())).await? {
            Reply::Done => Ok(self.info(bucket)),
            _ => Err(raced()),
        }
    }

    async fn get_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<Presence, Error> {
        Ok(match self.look(who, bucket).await?.map(|found| found.mark) {
            None => Presence::Absent,
            Some(None) => Presence::Unmarked(self.info(bucket)),
            Some(Some(mark)) if mark == bucket.mark => Presence::Ours(self.info(bucket)),
            Some(Some(_)) => Presence::Foreign(self.info(bucket)),
        })
    }

    async fn delete_bucket(&self, who: &Requester, bucket: &Bucket, purge: bool) -> Result<Deletion, Error> {
        let Some(found) = self.look(who, bucket).await? else { return Ok(Deletion::Done) };
        check_title(bucket, &found)?;
        if found.objects > 0 && !purge {
            return Err(Error::new(ErrorKind::NotEmpty, "BucketNotEmpty", "the bucket holds objects"));
        }
        if found.objects > 0 {
            self.to_bucket(who, bucket, Operation::Purge).await?;
        }
        Ok(match self.to_bucket(who, bucket, Operation::Remove).await? {
            Reply::Done => Deletion::Done,
            _ => Deletion::InProgress,
        })
    }

    async fn grant(&self, who: &Requester, account: &Account) -> Result<Credentials, Error> {
        let mut rights = Vec::new();
        for permission in &account.permissions {
            self.require_ours(who, &permission.bucket).await?;
            let mode = match permission.mode {
                Mode::ReadWrite => record::Mode::ReadWrite,
                Mode::ReadOnly => record::Mode::ReadOnly,
                Mode::WriteOnly => record::Mode::WriteOnly,
            };
            rights.push((name_on_store(&permission.bucket.name, None).to_owned(), mode));
        }
        let name = name_on_store(&account.name, account.id.as_ref());
        let extras = account.permissions.iter().map(|permission| permission.extras.clone()).collect();
        self.send(who, name, Operation::PutAccount(rights, extras)).await?;
        self.send(who, name, Operation::DropKeys).await?;
        let Reply::Key(key) = self.send(who, name, Operation::AddKey).await? else { return Err(raced()) };
        let secrets = [(keys::S3_ACCESS_KEY_ID.into(), key.id), (keys::S3_SECRET_ACCESS_KEY.into(), "secret".into())];
        let expires_at = key.expires_at.map(timestamp);
        Ok(Credentials { id: self.id(name), state: Pairs::new(), secrets: secrets.into(), expires_at })
    }

    async fn revoke(&self, who: &Requester, account: &Account) -> Result<(), Error> {
        let name = name_on_store(&account.name, account.id.as_ref());
        self.send(who, name, Operation::DropKeys).await?;
        self.send(who, name, Operation::RemoveAccount).await.map(drop)
    }

    async fn read_settings(&self, who: &Requester, bucket: &Bucket) -> Result<Pairs, Error> {
        Ok(self.look(who, bucket).await?.ok_or_else(missing)?.settings)
    }

    async fn write_settings(&self, who: &Requester, bucket: &Bucket, changes: &Pairs) -> Result<(), Error> {
        self.require_ours(who, bucket).await?;
        self.to_bucket(who, bucket, Operation::Configure(changes.clone())).await.map(drop)
    }

    async fn measure_usage(&self, who: &Requester, bucket: &Bucket) -> Result<Usage, Error> {
        let objects = self.look(who, bucket).await?.ok_or_else(missing)?.objects;
        Ok(Usage { bytes: objects * 100, objects })
    }
}
