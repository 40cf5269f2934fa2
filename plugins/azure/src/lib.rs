//! Azure Blob Storage: a container for each bucket, and for each account a SAS tied to a stored access policy.
//!
//! Removing the policy is the only way to end one SAS without changing the account's key.

mod access_policy;
mod inventory;
mod service;

use std::collections::BTreeMap;

use bucketwright_sdk::http::{Endpoint, Method, Request, encode_pairs};
use bucketwright_sdk::{
    Account, Bucket, BucketInfo, Context, Credentials, Deletion, Description, Driver, Error, Input, Mode, Pairs,
    Presence, Result, Setting, Settings, Title, Tolerate, feature, look_twice, pairs, time,
};

use service::{Call, Service};

const METADATA_PREFIX: &str = "x-ms-meta-";
const MARK: &str = "x-ms-meta-bucketwrightmark";
const GONE: &[&str] = &["ContainerNotFound", "ContainerBeingDeleted"];

/// By header name.
type Metadata = BTreeMap<String, String>;

struct Azure {
    service: Service,
    public_endpoint: Endpoint,
}

bucketwright_sdk::export!(Azure: Settings + Inventory);

/// Stricter than S3, so a name that the host accepts may be one that no container can have.
fn is_container_name(name: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
    (3..=63).contains(&name.len()) && name.split('-').all(is_word)
}

impl Azure {
    fn info(&self, container: &str) -> BucketInfo {
        let details = pairs([
            ("azure.endpoint", self.public_endpoint.to_string().as_str()),
            ("azure.account", &self.service.account),
            ("azure.container", container),
        ]);
        BucketInfo { id: container.to_owned(), state: vec![], details }
    }

    /// `None` if the container is absent.
    fn metadata(&self, container: &str) -> Result<Option<Metadata>> {
        if !is_container_name(container) {
            return Ok(None);
        }
        let reply = self.service.send(Method::Get, Call { container, ..Call::default() }).tolerate(GONE)?;
        Ok(reply.map(|reply| {
            let headers = reply.headers().map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned()));
            headers.filter(|(name, _)| name.starts_with(METADATA_PREFIX)).collect()
        }))
    }

    fn is_empty(&self, container: &str) -> Result<bool> {
        let mut marker = String::new();
        // A page may be empty and yet not the last.
        loop {
            let mut query =
                vec![("comp", "list"), ("maxresults", "1"), ("include", "deleted,snapshots,uncommittedblobs,versions")];
            query.extend(Some(("marker", marker.as_str())).filter(|_| !marker.is_empty()));
            let page = self.service.send(Method::Get, Call { container, query: &query, ..Call::default() })?.xml()?;
            let blobs = page.child("Blobs").ok_or_else(|| Error::unexpected_reply("the listing has no <Blobs>"))?;
            marker = page.child("NextMarker").map(|next| next.text().to_owned()).unwrap_or_default();
            if blobs.child("Blob").is_some() || marker.is_empty() {
                return Ok(blobs.child("Blob").is_none());
            }
        }
    }

    fn check_title(&self, bucket: &Bucket, metadata: &Metadata) -> Result<()> {
        bucket.check_title(metadata.get(MARK).map(String::as_str), || self.is_empty(bucket.id_or_name()))
    }

    /// A new policy takes up to 30 seconds to count.
    fn wait_until_accepted(&self, container: &str, sas: &[(&str, &str)], mode: Mode) -> Result<()> {
        let list = Request::new(Method::Get, &self.service.endpoint).segments([container]);
        let query = [("restype", "container"), ("comp", "list"), ("maxresults", "1")];
        let list = list.queries(&query).queries(sas);
        let accepted = time::poll(|| match list.clone().send() {
            // A token that may not list is told so only once its policy is known.
            Err(error) if error.reason == "AuthorizationPermissionMismatch" => {
                Ok((mode == Mode::WriteOnly).then_some(()))
            }
            outcome => outcome.map(drop).tolerate(&["AuthenticationFailed", "AuthorizationFailure"]),
        })?;
        accepted.ok_or_else(|| Error::retry("TokenNotAcceptedYet", "Azure does not accept the new token yet"))
    }
}

impl Driver for Azure {
    fn describe() -> Description {
        Description::new("azure", env!("CARGO_PKG_VERSION"), "azure")
            .inputs([
                Input::config("account", "The name of the storage account.").required().locates_store(),
                Input::config("endpoint", "The account's URL; https://ACCOUNT.blob.core.windows.net by default.")
                    .locates_store(),
                Input::config("publicEndpoint", "The URL that applications are given; the endpoint by default."),
                Input::secret("accountKey", "One of the storage account's two keys.").required(),
            ])
            .features([feature::READ_ONLY, feature::WRITE_ONLY, feature::PUBLIC_READ])
    }

    fn new(context: &Context) -> Result<Self> {
        let service = Service::from_context(context)?;
        let public_endpoint = context.endpoint("publicEndpoint")?.unwrap_or_else(|| service.endpoint.clone());
        Ok(Self { service, public_endpoint })
    }

    fn check(&self) -> Result<()> {
        let query = &[("comp", "list"), ("maxresults", "1")];
        self.service.send(Method::Get, Call { query, ..Call::default() })?.xml().map(drop)
    }

    fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        let container = bucket.id_or_name();
        if !is_container_name(container) {
            let message = format!(
                "{container:?} cannot name a container; use 3 to 63 lower-case letters and digits, with single hyphens between"
            );
            return Err(Error::needs_change("InvalidBucketName", message));
        }
        let mark = (MARK.to_owned(), bucket.mark.clone());
        if bucket.title != Title::Adopted {
            let create = Call { container, headers: [mark.clone()].into(), ..Call::default() };
            if self.service.send(Method::Put, create).tolerate(&["ContainerAlreadyExists"])?.is_some() {
                return Ok(self.info(container));
            }
        }
        let mut metadata = self.metadata(container)?.ok_or_else(|| bucket.not_found())?;
        self.check_title(bucket, &metadata)?;
        if metadata.get(MARK) != Some(&bucket.mark) {
            metadata.extend([mark]);
            let replace = Call { container, query: &[("comp", "metadata")], headers: metadata, ..Call::default() };
            self.service.send(Method::Put, replace)?;
        }
        Ok(self.info(container))
    }

    fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        let container = bucket.id_or_name();
        let presence = |found: Metadata| bucket.presence(found.get(MARK).map(String::as_str), self.info(container));
        Ok(self.metadata(container)?.map_or(Presence::Absent, presence))
    }

    fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        let container = bucket.id_or_name();
        if let Some(metadata) = look_twice(|| self.metadata(container))? {
            self.check_title(bucket, &metadata)?;
            // Azure deletes a container whatever it holds.
            if !purge && !self.is_empty(container)? {
                return Err(bucket.not_empty());
            }
            self.service.send(Method::Delete, Call { container, ..Call::default() }).tolerate(GONE)?;
        }
        Ok(Deletion::Done)
    }

    fn grant(&self, account: &Account) -> Result<Credentials> {
        let [permission] = account.permissions.as_slice() else {
            return Err(Error::needs_change("TooManyBuckets", "a SAS covers one container; make an access for each"));
        };
        let (id, container) = (account.id_or_name(), permission.bucket.id_or_name());
        access_policy::replace(&self.service, container, id, Some(permission.mode))?;
        let sas = self.service.sas(container, id);
        let sas = sas.each_ref().map(|(key, value)| (*key, value.as_str()));
        self.wait_until_accepted(container, &sas, permission.mode)?;
        Ok(Credentials::new(id, pairs([("azure.sasToken", encode_pairs(sas).as_str())])))
    }

    fn revoke(&self, account: &Account) -> Result<()> {
        let containers = account.permissions.iter().map(|permission| permission.bucket.id_or_name());
        for container in containers.filter(|name| is_container_name(name)) {
            access_policy::replace(&self.service, container, account.id_or_name(), None).tolerate(GONE)?;
        }
        Ok(())
    }
}

impl Settings for Azure {
    fn read_settings(&self, _: &Bucket) -> Result<Vec<Setting>> {
        Ok(vec![])
    }

    fn write_setting(&self, _: &Bucket, setting: Setting) -> Result<()> {
        Err(setting.unsupported())
    }

    fn read_text_settings(&self, bucket: &Bucket) -> Result<Pairs> {
        let is_public = access_policy::is_public(&self.service, bucket.id_or_name())?;
        Ok(pairs([(feature::PUBLIC_READ, if is_public { "true" } else { "" })]))
    }

    fn write_text_setting(&self, bucket: &Bucket, key: &str, value: &str) -> Result<()> {
        if key != feature::PUBLIC_READ || !matches!(value, "true" | "") {
            return Err(Error::needs_change("InvalidSetting", format!("{key} can't be {value:?} on this store")));
        }
        access_policy::set_public(&self.service, bucket.id_or_name(), value == "true")
    }
}
