//! MinIO: a user and a policy for each account.
//!
//! Service accounts would be lighter, but changing one's secret drops its policy and leaves it its parent's rights.

mod inventory;
mod sealed;
mod unseal;
mod usage;

use bucketwright_sdk::http::{Method, Request};
use bucketwright_sdk::serde_json::Value;
use bucketwright_sdk::{
    Account, Bucket, BucketInfo, Context, Credentials, Deletion, Description, Driver, Error, Inspect, Mode, Pairs,
    Permission, Presence, Report, Result, Setting, Settings, Tolerate, feature, json, policy, s3, secret,
};

const OLDEST_SAFE_RELEASE: &str = "2025-04-03";
const TEXT_SETTINGS: [&str; 5] =
    [feature::OBJECT_LOCK, feature::TAGS, feature::ENCRYPTION, feature::PUBLIC_READ, feature::LIFECYCLE];
const NO_SUCH_USER: &str = "XMinioAdminNoSuchUser";

struct Minio {
    s3: s3::Client,
}

bucketwright_sdk::export!(Minio: Settings + Usage + Inspect + Inventory);

fn policy_name(user: &str) -> String {
    format!("bucketwright-{user}")
}

fn has_own_policy(user: &str, info: &Value) -> bool {
    info["policyName"].as_str().unwrap_or_default().split(',').any(|name| name == policy_name(user))
}

/// MinIO counts a version's tags as the object's, and keeps only its attributes apart.
fn all_actions(permission: &Permission) -> Vec<&'static str> {
    let further = policy::all_actions(permission).into_iter().filter(|action| action.ends_with("Attributes"));
    actions(permission).into_iter().chain(further).collect()
}

/// MinIO spells two actions its own way, and refuses a policy with one that it does not know.
fn actions(permission: &Permission) -> Vec<&'static str> {
    let respell = |action| match action {
        "s3:GetBucketCORS" => "s3:GetBucketCors",
        "s3:PutBucketCORS" => "s3:PutBucketCors",
        other => other,
    };
    policy::actions(permission).into_iter().map(respell).collect()
}

/// Releases before August 2024 know neither spelling, and may not know attributes.
fn actions_without_cors(permission: &Permission) -> Vec<&'static str> {
    policy::actions(permission).into_iter().filter(|action| !action.ends_with("CORS")).collect()
}

/// An upload that names a version replaces it. This also stops a copy whose source names one.
fn deny_overwrites(permission: &Permission) -> Value {
    let [_, objects] = policy::resources("aws", permission.bucket.id_or_name());
    let names_a_version = json!({"StringLike": {"s3:versionid": ["?*"]}});
    json!({"Effect": "Deny", "Action": ["s3:PutObject"], "Resource": [objects], "Condition": names_a_version})
}

/// MinIO serves its own APIs under that path.
fn is_reserved(bucket: &Bucket) -> bool {
    bucket.id_or_name() == "minio"
}

fn has_no_users() -> Error {
    let message = "MinIO makes no users of its own while it takes them from LDAP; use a MinIO that has LDAP off";
    Error::needs_change("UsersComeFromLdap", message)
}

impl Minio {
    fn admin(&self, method: Method, call: &str) -> Request {
        Request::new(method, self.s3.endpoint()).segments(["minio", "admin", "v3", call])
    }

    fn refuse_admin(&self, account: &Account) -> Result<()> {
        let user = account.id_or_name();
        // The admin's key may be a service account, which would end with its parent. Only an id that another
        // provisioner chose can name that parent, and asking is slow.
        let is_parent = || -> Result<bool> {
            Ok(user != account.name
                && self.s3.send(self.admin(Method::Get, "accountinfo"))?.json()?["AccountName"] == user)
        };
        if user == self.s3.key().id() || is_parent()? {
            return Err(account.protected("is the driver's own admin"));
        }
        Ok(())
    }

    /// A delete with `x-minio-force-delete` destroys every version. No policy can deny it, and only object lock stops it.
    fn require_lock(&self, permission: &Permission) -> Result<()> {
        let bucket = permission.bucket.id_or_name();
        if !permission.keeps_versions() || permission.mode != Mode::ReadWrite || self.s3.has_object_lock(bucket)? {
            return Ok(());
        }
        let message = format!(
            "on MinIO any key that deletes can destroy versions, unless the bucket has object lock, and {bucket:?} has \
             none; use keep-versions on a bucket that was made with bucketwright.io/object-lock"
        );
        Err(Error::needs_change("NeedsObjectLock", message))
    }

    fn user_info(&self, user: &str) -> Result<Option<Value>> {
        let reply = self.s3.send(self.admin(Method::Get, "user-info").query("accessKey", user));
        reply.tolerate(&[NO_SUCH_USER])?.map(|reply| reply.json()).transpose()
    }

    /// Whether the user has rights that no grant of ours gave. One without any is what a cut-off grant leaves.
    fn is_someone_elses(&self, user: &str) -> Result<bool> {
        let Some(info) = self.user_info(user)? else { return Ok(false) };
        let policies = info["policyName"].as_str().unwrap_or_default();
        let has_rights = !policies.is_empty() || info["memberOf"].get(0).is_some();
        Ok(has_rights && !has_own_policy(user, &info))
    }
}

impl Driver for Minio {
    fn describe() -> Description {
        Description::new("minio", env!("CARGO_PKG_VERSION"), "s3")
            .inputs(s3::Client::inputs())
            .features([
                feature::READ_ONLY,
                feature::WRITE_ONLY,
                feature::MULTI_BUCKET,
                feature::CONFIGURE_BUCKET,
                feature::MAX_BYTES,
                feature::VERSIONING,
                feature::EXPIRE_DAYS,
                feature::KEEP_VERSIONS,
                feature::PREFIX,
            ])
            .features(TEXT_SETTINGS)
    }

    fn new(context: &Context) -> Result<Self> {
        Ok(Self { s3: s3::Client::from_context(context)?.with_request_id_check() })
    }

    fn check(&self) -> Result<()> {
        // No listing, since MinIO would give every bucket.
        // Any name will do. Only calls on a bucket show a wrong region, and only admin calls a lack of rights.
        self.s3.versioning("bucketwright-check").tolerate(&[s3::NO_SUCH_BUCKET, "AccessDenied"])?;
        self.is_someone_elses("bucketwright-check").map(drop)
    }

    fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        if is_reserved(bucket) {
            let message = format!("MinIO keeps the name {:?} for itself; choose another", bucket.name);
            return Err(Error::needs_change("InvalidBucketName", message));
        }
        self.s3.create_bucket(bucket)
    }

    fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        if is_reserved(bucket) { Ok(Presence::Absent) } else { self.s3.get_bucket(bucket) }
    }

    fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        if is_reserved(bucket) { Ok(Deletion::Done) } else { self.s3.delete_bucket(bucket, purge) }
    }

    fn grant(&self, account: &Account) -> Result<Credentials> {
        let user = account.id_or_name();
        self.refuse_admin(account)?;
        if self.is_someone_elses(user)? {
            return Err(account.protected("already exists with other rights"));
        }

        account.permissions.iter().try_for_each(|permission| self.require_lock(permission))?;

        let name = policy_name(user);
        let add_policy = |actions| {
            let mut statements = policy::allow("aws", &account.permissions, actions);
            statements.extend(account.permissions.iter().filter(|it| it.keeps_versions()).map(deny_overwrites));
            // Unless denied, every user may make service accounts and change its own secret.
            statements.push(json!({"Effect": "Deny", "Action": ["admin:*"]}));
            let request = self.admin(Method::Put, "add-canned-policy").query("name", &name);
            self.s3.send(request.json(&policy::document(statements)))
        };
        match add_policy(all_actions) {
            Err(error) if error.message.contains("unsupported action") => add_policy(actions_without_cors)?,
            added => added?,
        };

        let admin_secret = self.s3.key().secret();
        // Some tools take no secret longer than AWS's.
        let secret = &secret::derive(admin_secret, user)[..40];
        let body =
            sealed::seal(admin_secret, json!({"secretKey": secret, "status": "enabled"}).to_string().as_bytes())?;
        let added = self.s3.send(self.admin(Method::Put, "add-user").query("accessKey", user).body(body));
        added.tolerate(&["XMinioIAMActionNotAllowed"])?.ok_or_else(has_no_users)?;

        let attach = self.admin(Method::Put, "set-user-or-group-policy");
        self.s3.send(attach.query("policyName", &name).query("userOrGroup", user).query("isGroup", false))?;
        Ok(Credentials::s3_key(user, user, secret))
    }

    fn revoke(&self, account: &Account) -> Result<()> {
        let user = account.id_or_name();
        self.refuse_admin(account)?;
        // Without an id, a user of this name may be the very one that made the grant fail.
        if account.recorded_id().is_some() || !self.is_someone_elses(user)? {
            self.s3
                .send(self.admin(Method::Delete, "remove-user").query("accessKey", user))
                .tolerate(&[NO_SUCH_USER])?;
        }
        let remove_policy = self.admin(Method::Delete, "remove-canned-policy").query("name", policy_name(user));
        self.s3.send(remove_policy).tolerate(&["XMinioAdminNoSuchPolicy"]).map(drop)
    }
}

impl Settings for Minio {
    fn read_settings(&self, bucket: &Bucket) -> Result<Vec<Setting>> {
        let quota = self.s3.send(self.admin(Method::Get, "get-bucket-quota").query("bucket", bucket.id_or_name()));
        let quota = quota.tolerate(&["XMinioAdminNoSuchQuotaConfiguration"])?.map(|reply| reply.json()).transpose()?;
        // Older servers and clients call the size `quota`.
        let size = |field: &str| quota.as_ref()?[field].as_u64().filter(|bytes| *bytes > 0);
        Ok(vec![
            Setting::MaxBytes(size("size").or_else(|| size("quota"))),
            Setting::Versioning(self.s3.versioning(bucket.id_or_name())?),
            Setting::ExpireDays(self.s3.expire_days(bucket.id_or_name())?),
        ])
    }

    fn write_setting(&self, bucket: &Bucket, setting: Setting) -> Result<()> {
        match setting {
            Setting::MaxBytes(bytes) => {
                let quota =
                    bytes.map_or(json!({}), |bytes| json!({"size": bytes, "quota": bytes, "quotatype": "hard"}));
                let request = self.admin(Method::Put, "set-bucket-quota").query("bucket", bucket.id_or_name());
                self.s3.send(request.json(&quota)).map(drop)
            }
            Setting::Versioning(on) => self.s3.set_versioning(bucket.id_or_name(), on),
            Setting::ExpireDays(days) => self.s3.set_expire_days(bucket.id_or_name(), days),
            other => Err(other.unsupported()),
        }
    }

    fn read_text_settings(&self, bucket: &Bucket) -> Result<Pairs> {
        self.s3.read_text_settings(bucket.id_or_name(), &TEXT_SETTINGS)
    }

    fn write_text_settings(&self, bucket: &Bucket, changes: &[(String, String)]) -> Result<()> {
        self.s3.write_text_settings(bucket, changes)
    }
}

impl Inspect for Minio {
    fn inspect(&self) -> Result<Report> {
        // The right to ask is optional.
        let Some(reply) = self.s3.send(self.admin(Method::Get, "info")).tolerate(&["AccessDenied"])? else {
            return Ok(Report::new(None));
        };
        let info = reply.json()?;
        let versions = info["servers"].as_array().into_iter().flatten().filter_map(|server| server["version"].as_str());
        // A release is named for its date. One that was built by hand is not.
        let oldest = versions.filter(|version| version.starts_with("20")).min();
        let mut report = Report::new(oldest);
        report.facts.extend(info["deploymentID"].as_str().map(|id| ("id".to_owned(), id.to_owned())));
        let Some(version) = oldest.filter(|version| *version < OLDEST_SAFE_RELEASE) else { return Ok(report) };
        let message = format!(
            "MinIO {version} takes some uploads with any secret, so whoever knows a key's id can write to its bucket; \
             upgrade to {OLDEST_SAFE_RELEASE} or later"
        );
        Ok(report.warning("TenantsNotIsolated", message))
    }
}
