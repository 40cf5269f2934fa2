//! Garage: a key for each account, through the admin API.
//!
//! The driver keeps one more key for itself. It holds the marks, and does what only the S3 API can: purge and rules.

mod admin;
mod inventory;
mod stored;

use bucketwright_sdk::http::Method;
use bucketwright_sdk::s3::NO_SUCH_BUCKET;
use bucketwright_sdk::sigv4::Key;
use bucketwright_sdk::{
    Account, Amounts, Bucket, BucketInfo, Context, Credentials, Deletion, Description, Driver, Error, Input, Inventory,
    Mode, Pairs, Presence, Result, Setting, Settings, Title, Tolerate, Usage, feature, json, look_twice, s3,
};

use admin::{Admin, NO_SUCH_KEY, Rights, items, key_id, text};
use stored::{Stored, is_mark_of, new_mark_alias};

const OWN_KEY_NAME: &str = "bucketwright (holds the marks; do not delete)";
/// How often someone may delete the driver's key before the driver runs out of IDs for it.
const OWN_KEY_GENERATIONS: u32 = 16;
const TEXT_SETTINGS: [&str; 2] = [feature::CORS, feature::LIFECYCLE];

struct Garage {
    admin: Admin,
    /// Signs with a key that does not exist. See [`Garage::own_s3`].
    s3: s3::Client,
}

bucketwright_sdk::export!(Garage: Settings + Usage + Inventory);

fn own_key_ids() -> impl Iterator<Item = String> {
    (0..OWN_KEY_GENERATIONS).map(|generation| key_id(&format!("bucketwright driver {generation}")))
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn key_id_for(account_name: &str) -> String {
    key_id(&format!("bucketwright account {account_name}"))
}

/// Another provisioner's key may have an ID of another form.
fn possible_key_ids(account: &Account) -> Result<Vec<String>> {
    let id = account_key_id(account)?;
    let recorded = account.recorded_id().filter(|recorded| *recorded != id).map(str::to_owned);
    Ok([id].into_iter().chain(recorded).collect())
}

fn account_key_id(account: &Account) -> Result<String> {
    let id = match account.id_or_name() {
        id if id.starts_with("GK") => id.to_owned(),
        name => key_id_for(name),
    };
    if own_key_ids().any(|own| own == id) {
        return Err(account.protected("is the driver's own key"));
    }
    Ok(id)
}

/// Garage's replies carry nothing that tells an empty success from a gateway's.
fn confirm(took_effect: bool, change: &str) -> Result<()> {
    let message = format!("the store agreed to {change}, and does not show that yet");
    if took_effect { Ok(()) } else { Err(Error { may_land: true, ..Error::retry("ChangeNotVisibleYet", message) }) }
}

impl Garage {
    fn find(&self, bucket: &Bucket) -> Result<Option<Stored>> {
        // Another provisioner may have recorded the name as the id.
        let field = if is_hex(bucket.id_or_name(), 64) { "id" } else { "globalAlias" };
        let info = self.admin.get("GetBucketInfo", &[(field, bucket.id_or_name())]).tolerate(&[NO_SUCH_BUCKET])?;
        info.map(|info| Stored::new(bucket, info)).transpose()
    }

    fn require(&self, bucket: &Bucket) -> Result<Stored> {
        self.find(bucket)?.ok_or_else(|| bucket.not_found())
    }

    fn info(&self, stored: &Stored) -> BucketInfo {
        BucketInfo { id: stored.id.clone(), ..self.s3.info(&stored.name) }
    }

    fn own_key(&self) -> Result<Key> {
        for id in own_key_ids() {
            if let Some((key, _)) = self.admin.ensure_key(&id, OWN_KEY_NAME)? {
                return Ok(key);
            }
        }
        let message = format!("the key {OWN_KEY_NAME:?} was deleted {OWN_KEY_GENERATIONS} times, and has no ID left");
        Err(Error::needs_change("NoKeyIdLeft", message))
    }

    /// A client that may do everything on this bucket.
    fn own_s3(&self, stored: &Stored) -> Result<s3::Client> {
        let key = self.own_key()?;
        self.admin.change_rights(&stored.id, key.id(), stored.rights_of(key.id()), Rights::ALL)?;
        Ok(self.s3.with_key(key))
    }

    /// Reading takes no new rights. Without them the driver cannot have written a rule.
    fn reading_s3(&self, stored: &Stored) -> Result<Option<s3::Client>> {
        own_key_ids().any(|id| stored.rights_of(&id) == Rights::ALL).then(|| self.own_s3(stored)).transpose()
    }

    fn check_title(&self, bucket: &Bucket, stored: &Stored) -> Result<()> {
        bucket.check_title(stored.mark(bucket), || {
            // The admin API's counters lag, so list. The bucket may be someone else's, so keep no right to it.
            let s3 = self.own_s3(stored)?;
            let is_empty = s3.is_empty(&stored.name);
            self.admin.change_rights(&stored.id, s3.key().id(), Rights::ALL, Rights::default())?;
            is_empty
        })
    }

    fn mark(&self, bucket: &Bucket, stored: &Stored) -> Result<()> {
        let alias = |key: &str, alias: &str| json!({"bucketId": stored.id, "accessKeyId": key, "localAlias": alias});
        if stored.mark(bucket) != Some(&bucket.mark) {
            // An alias is reported only for a key that has rights.
            let key = self.own_key()?;
            self.admin.change_rights(&stored.id, key.id(), Rights::default(), Rights::ALL)?;
            self.admin.post("AddBucketAlias", &alias(key.id(), &new_mark_alias(bucket)))?;
        }
        for (key, other) in stored.marks().filter(|(_, alias)| !is_mark_of(alias, bucket)) {
            self.admin.post("RemoveBucketAlias", &alias(key, other))?;
        }
        Ok(())
    }

    fn set_quotas(&self, stored: &Stored, bytes: Option<u64>, objects: Option<u64>) -> Result<()> {
        self.admin.post_to("UpdateBucket", &stored.id, &json!({"quotas": {"maxSize": bytes, "maxObjects": objects}}))
    }
}

impl Driver for Garage {
    fn describe() -> Description {
        Description::new("garage", env!("CARGO_PKG_VERSION"), "s3")
            .inputs([
                Input::config("endpoint", "The URL of Garage's S3 API.").required().locates_store(),
                Input::config("adminEndpoint", "The URL of Garage's admin API.").required().locates_store(),
                Input::config("region", "Garage's s3_region; garage by default."),
                Input::config("publicEndpoint", "The URL that applications are given; the endpoint by default."),
                Input::secret("adminToken", "A token for the admin API.").required(),
            ])
            .features([
                feature::READ_ONLY,
                feature::MULTI_BUCKET,
                feature::MAX_BYTES,
                feature::MAX_OBJECTS,
                feature::EXPIRE_DAYS,
                feature::LIFECYCLE_UPLOADS,
            ])
            .features(TEXT_SETTINGS)
    }

    fn new(context: &Context) -> Result<Self> {
        let region = context.config("region").unwrap_or_else(|| "garage".to_owned());
        let s3 = s3::Client::new(context.required_endpoint("endpoint")?, &region, Key::new(key_id("nobody"), "none"));
        Ok(Self {
            s3: s3.with_public_endpoint(context.endpoint("publicEndpoint")?),
            admin: Admin {
                endpoint: context.required_endpoint("adminEndpoint")?,
                token: context.required_secret("adminToken")?,
            },
        })
    }

    fn check(&self) -> Result<()> {
        self.admin.get("GetKeyInfo", &[("id", self.s3.key().id())]).tolerate(&[NO_SUCH_KEY])?;
        // Garage looks at the region before the key, so being denied shows that endpoint and region are right.
        self.s3.send(self.s3.request(Method::Get, "")).tolerate(&["AccessDenied", "InvalidAccessKeyId"]).map(drop)
    }

    fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        let stored = match self.find(bucket)? {
            Some(stored) => stored,
            None if bucket.title == Title::Adopted => return Err(bucket.not_found()),
            None => {
                let all = json!({"read": true, "write": true, "owner": true});
                let mark = json!({"accessKeyId": self.own_key()?.id(), "alias": new_mark_alias(bucket), "allow": all});
                let made = self.admin.post("CreateBucket", &json!({"globalAlias": bucket.name, "localAlias": mark}));
                match made.tolerate(&["BucketAlreadyExists"])? {
                    Some(info) => Stored::new(bucket, info)?,
                    None => self.require(&Bucket { id: None, ..bucket.clone() })?,
                }
            }
        };
        self.check_title(bucket, &stored)?;
        self.mark(bucket, &stored)?;
        Ok(self.info(&stored))
    }

    fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        let stored = self.find(bucket)?;
        Ok(stored.map_or(Presence::Absent, |stored| bucket.presence(stored.mark(bucket), self.info(&stored))))
    }

    fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        let Some(stored) = look_twice(|| self.find(bucket))? else { return Ok(Deletion::Done) };
        self.check_title(bucket, &stored)?;
        // Checking an unmarked bucket's title may have changed the rights.
        let stored = if stored.mark(bucket).is_some() { stored } else { self.require(bucket)? };
        let remove = || {
            self.admin.post_to("DeleteBucket", &stored.id, &json!({})).tolerate(&[NO_SUCH_BUCKET])?;
            let left = self.admin.get("GetBucketInfo", &[("id", &stored.id)]).tolerate(&[NO_SUCH_BUCKET])?;
            confirm(left.is_none(), "delete the bucket")
        };
        self.own_s3(&stored)?.empty_then(bucket, &stored.name, purge, remove)
    }

    fn grant(&self, account: &Account) -> Result<Credentials> {
        let id = account_key_id(account)?;
        let mut wanted = Vec::new();
        for permission in &account.permissions {
            if permission.mode == Mode::WriteOnly {
                return Err(Error::needs_change("UnsupportedMode", "on Garage a key that may write may also delete"));
            }
            let rights = Rights { read: true, write: permission.mode == Mode::ReadWrite, owner: false };
            wanted.push((self.require(&permission.bucket)?, rights));
        }
        let (key, info) = self.admin.ensure_key(&id, &account.name)?.ok_or_else(|| {
            Error::needs_change("AccountRevoked", format!("Garage has deleted the key {id}; rotate to get a new one"))
        })?;
        for held in items(&info["buckets"]).filter(|held| wanted.iter().all(|(stored, _)| held["id"] != stored.id)) {
            let rights = Rights::from_json(&held["permissions"]);
            self.admin.change_rights(text(held, "id")?, &id, rights, Rights::default())?;
        }
        for (stored, rights) in &wanted {
            self.admin.change_rights(&stored.id, &id, stored.rights_of(&id), *rights)?;
        }
        Ok(Credentials::s3_key(&id, &id, key.secret()))
    }

    fn revoke(&self, account: &Account) -> Result<()> {
        for id in possible_key_ids(account)? {
            self.admin.post_to("DeleteKey", &id, &json!({})).tolerate(&[NO_SUCH_KEY])?;
        }
        confirm(!self.has_account(account)?, "delete the key")
    }
}

impl Settings for Garage {
    fn read_settings(&self, bucket: &Bucket) -> Result<Vec<Setting>> {
        let stored = self.require(bucket)?;
        let days = self.reading_s3(&stored)?.map(|s3| s3.expire_days(&stored.name)).transpose()?.flatten();
        Ok(vec![
            Setting::MaxBytes(stored.quota("maxSize")),
            Setting::MaxObjects(stored.quota("maxObjects")),
            Setting::ExpireDays(days),
        ])
    }

    fn write_setting(&self, bucket: &Bucket, setting: Setting) -> Result<()> {
        let stored = self.require(bucket)?;
        match setting {
            Setting::MaxBytes(bytes) => self.set_quotas(&stored, bytes, stored.quota("maxObjects")),
            Setting::MaxObjects(objects) => self.set_quotas(&stored, stored.quota("maxSize"), objects),
            Setting::ExpireDays(days) => self.own_s3(&stored)?.set_expire_days(&stored.name, days),
            other => Err(other.unsupported()),
        }?;
        confirm(self.read_settings(bucket)?.contains(&setting), "change a setting")
    }

    fn read_text_settings(&self, bucket: &Bucket) -> Result<Pairs> {
        let stored = self.require(bucket)?;
        self.reading_s3(&stored)?.map_or(Ok(vec![]), |s3| s3.read_text_settings(&stored.name, &TEXT_SETTINGS))
    }

    fn write_text_settings(&self, bucket: &Bucket, changes: &[(String, String)]) -> Result<()> {
        let stored = self.require(bucket)?;
        let s3 = self.own_s3(&stored)?;
        // The S3 API knows a bucket by its name only.
        s3.write_text_settings(&Bucket { id: Some(stored.name.clone()), ..bucket.clone() }, changes)?;
        let found = s3.read_text_settings(&stored.name, &TEXT_SETTINGS)?;
        confirm(changes.iter().all(|change| found.contains(change)), "change a setting")
    }
}

impl Usage for Garage {
    fn measure(&self, bucket: &Bucket) -> Result<Amounts> {
        let info = self.require(bucket)?.info;
        Ok(Amounts { bytes: info["bytes"].as_u64().unwrap_or(0), objects: info["objects"].as_u64().unwrap_or(0) })
    }
}
