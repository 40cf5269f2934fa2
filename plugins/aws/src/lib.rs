//! Amazon S3: an IAM user with a key for each account, or a role for a ServiceAccount.

mod inventory;
mod partition;
mod principal;

use std::time::Duration;

use bucketwright_sdk::http::{Endpoint, Method};
use bucketwright_sdk::serde_json::Value;
use bucketwright_sdk::sigv4::Key;
use bucketwright_sdk::{
    Account, Bucket, BucketInfo, Context, Credentials, Deletion, Description, Driver, Error, Identity, Input, Inspect,
    Pairs, Presence, Report, Result, Setting, Settings, Tolerate, cache, feature, iam, json, pairs, policy, s3, secret,
    time, web_identity,
};

use partition::Partition;
use principal::Principal;

/// What S3 answers about another account's bucket, in this region or another.
const OUT_OF_REACH: [&str; 5] = [
    "AccessDenied",
    "AllAccessDisabled",
    "PermanentRedirect",
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
];

const TEXT_SETTINGS: [&str; 3] = [feature::TAGS, feature::ENCRYPTION, feature::LIFECYCLE];
const SUCCESSES_AFTER_A_REFUSAL: u32 = 3;

struct Aws {
    s3: s3::Client,
    iam: iam::Client,
    partition: &'static str,
    uses_aws_hosts: bool,
    permissions_boundary: Option<String>,
    oidc_provider: Option<String>,
    sts_endpoint: Endpoint,
    /// The role that the driver signs in as.
    own_role: Option<String>,
}

bucketwright_sdk::export!(Aws: Settings + Inspect + Inventory);

impl Aws {
    fn principal(&self, account: &Account) -> Result<Principal<'_>> {
        let principal = Principal::of(&self.iam, account)?;
        if self.own_role.as_deref().and_then(|arn| arn.rsplit('/').next()) == Some(&principal.name) {
            return Err(account.protected("is the driver's own role"));
        }
        Ok(principal)
    }

    /// Names are shared by all accounts, so a refusal may mean that the bucket is another account's. Then this
    /// gives `None`.
    fn unless_foreign<T>(&self, bucket: &Bucket, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if OUT_OF_REACH.contains(&error.reason.as_str()) && !self.owns(bucket.id_or_name())? => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The prefix puts the bucket on the first page, however many the account has.
    fn owns(&self, bucket: &str) -> Result<bool> {
        let listing = self.s3.send(self.s3.request(Method::Get, "").query("prefix", bucket))?.xml()?;
        Ok(listing.all("Bucket").iter().any(|listed| listed.find("Name") == Some(bucket)))
    }

    fn addressed(&self, mut info: BucketInfo) -> BucketInfo {
        // AWS's certificates do not cover a name with dots as a host.
        if self.uses_aws_hosts && !info.id.contains('.') {
            info.details.retain(|(key, _)| key != "s3.addressingStyle");
            info.details.extend(pairs([("s3.addressingStyle", "virtual")]));
        }
        if self.oidc_provider.is_some() {
            info.details.extend(pairs([("s3.stsEndpoint", self.sts_endpoint.to_string().as_str())]));
        }
        info
    }

    /// S3 may deny a new bucket for a while, even after it has shown it.
    fn confirm_absent(&self, bucket: &Bucket) -> Result<()> {
        if self.owns(bucket.id_or_name())? {
            let message = format!("S3 lists the bucket {:?}, and does not show it yet", bucket.name);
            return Err(Error::retry("BucketNotVisibleYet", message));
        }
        Ok(())
    }

    /// With many buckets the rarer actions give way, and then the rights to KMS.
    fn policy(&self, principal: &Principal, account: &Account) -> Result<String> {
        // Every key gets these, since encryption may be turned on later. They count only for what S3 lets it do.
        let kms = json!({
            "Effect": "Allow",
            "Action": ["kms:Decrypt", "kms:GenerateDataKey"],
            "Resource": "*",
            "Condition": {"StringLike": {"kms:ViaService": format!("s3.{}.*", self.s3.region())}},
        });
        let document = |actions, kms: Option<&Value>| {
            let statements = policy::allow(self.partition, &account.permissions, actions);
            policy::document(statements.into_iter().chain(kms.cloned()).collect()).to_string()
        };
        let whole = [document(policy::all_actions, Some(&kms)), document(policy::actions, Some(&kms))];
        if let Some(policy) = whole.iter().find(|policy| principal.check_size(policy).is_ok()) {
            return Ok(policy.clone());
        }
        let least = document(policy::actions, None);
        principal.check_size(&least)?;
        for permission in &account.permissions {
            let found = self.s3.read_text_settings(permission.bucket.id_or_name(), &[feature::ENCRYPTION])?;
            if found.iter().any(|(_, encryption)| encryption.starts_with("kms:")) {
                principal.check_size(&whole[1])?;
            }
        }
        Ok(least)
    }

    /// The key that an earlier grant stopped waiting for, so that the wait does not begin again. Otherwise a new one.
    fn key_for(&self, principal: &Principal, policy: &str) -> Result<Key> {
        let waiting = cache::get(&waiting_key(&principal.name, policy));
        if let Some((id, secret)) = waiting.as_deref().and_then(|key| key.split_once(' '))
            && self.iam.key_ids(&principal.name)? == [id]
        {
            return Ok(Key::new(id, secret));
        }
        // This comes first, because it is also what refuses the admin's own user.
        self.iam.delete_keys(&principal.name)?;
        principal.set_policy(policy)?;
        self.iam.create_key(&principal.name)
    }

    /// IAM's changes take some seconds to reach S3, and reach its servers one by one.
    fn wait_until_accepted(&self, key: &Key, account: &Account) -> Result<()> {
        let s3 = self.s3.with_key(key.clone());
        for permission in &account.permissions {
            let locate = || s3.send(s3.request(Method::Get, permission.bucket.id_or_name()).query("location", ""));
            let mut needed = 1;
            let accepted = time::poll(|| {
                let is_accepted = locate().tolerate(&["InvalidAccessKeyId", "AccessDenied"])?.is_some();
                needed = if is_accepted { needed - 1 } else { SUCCESSES_AFTER_A_REFUSAL };
                Ok((needed == 0).then_some(()))
            });
            accepted?.ok_or_else(|| {
                let message = "S3 does not accept the new key yet; if this lasts, look for a permissions boundary or \
                    bucket policy that denies s3:GetBucketLocation";
                Error::retry("KeyNotAcceptedYet", message)
            })?;
        }
        Ok(())
    }
}

/// With a token, this asks STS for a session unless the cache has one.
fn sign_in(context: &Context, sts: &Endpoint, role: Option<&str>) -> Result<Key> {
    let has_key = Key::inputs().iter().any(|input| context.secret(&input.name).is_some());
    let (reason, message) = match (context.secret(web_identity::TOKEN), role, has_key) {
        (Some(token), Some(role), false) => return web_identity::assume_role(sts, role, &token),
        (None, None, true) => return Key::from_context(context),
        (Some(_), None, false) => ("MissingConfig", "add the key \"roleArn\" to the driver's config, for its token"),
        (None, _, false) => (
            "MissingSecret",
            "give the driver a Secret with accessKeyId and secretAccessKey, or a serviceAccountToken and a roleArn",
        ),
        _ => ("InvalidConfig", "give the driver either a key, or a serviceAccountToken and a roleArn, and not both"),
    };
    Err(Error::needs_change(reason, message))
}

fn waiting_key(user: &str, policy: &str) -> String {
    format!("key of {user} {}", secret::sha256_hex(policy))
}

fn another_accounts(bucket: &Bucket) -> Error {
    Error {
        message: format!("another AWS account has the bucket {:?}; choose another name", bucket.name),
        ..bucket.conflict("")
    }
}

impl Driver for Aws {
    fn describe() -> Description {
        Description::new("aws", env!("CARGO_PKG_VERSION"), "s3")
            .inputs([
                Input::config("region", "The region of the buckets; us-east-1 by default.").locates_store(),
                Input::config("endpoint", "The URL of the S3 API; the region's by default.").locates_store(),
                Input::config("iamEndpoint", "The URL of the IAM API; AWS's, or the endpoint if that is not AWS's.")
                    .locates_store(),
                Input::config("publicEndpoint", "The URL that applications are given; the endpoint by default."),
                Input::config("permissionsBoundary", "The ARN of a policy that bounds each new user and role."),
                Input::config("oidcProviderArn", "The ARN of the cluster's OIDC provider, for ServiceAccounts."),
                Input::config("stsEndpoint", "The URL at which roles are assumed; the region's by default."),
                Input::config("roleArn", "The role that the driver assumes with its ServiceAccount's token."),
            ])
            .inputs(Key::inputs().map(|input| Input { required: false, ..input }))
            .inputs([
                Input::secret("sessionToken", "The admin's session token, if its key is temporary."),
                web_identity::token_input(),
            ])
            .features([
                feature::READ_ONLY,
                feature::WRITE_ONLY,
                feature::MULTI_BUCKET,
                feature::SERVICE_ACCOUNT,
                feature::CONFIGURE_BUCKET,
                feature::VERSIONING,
                feature::EXPIRE_DAYS,
                feature::LIFECYCLE_UPLOADS,
            ])
            .features(TEXT_SETTINGS)
    }

    fn new(context: &Context) -> Result<Self> {
        let region = context.config("region").map_or_else(|| "us-east-1".to_owned(), |region| region.trim().to_owned());
        if !region.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-') {
            let message = format!("the driver's region {region:?} is not a name such as eu-west-1");
            return Err(Error::needs_change("InvalidConfig", message));
        }
        let partition = Partition::of(&region);
        let (endpoint, public_endpoint) = (context.endpoint("endpoint")?, context.endpoint("publicEndpoint")?);
        let uses_aws_hosts = endpoint.is_none() && public_endpoint.is_none();
        // Other stores serve IAM beside S3, and none of AWS's own S3 endpoints does.
        let beside_s3 = endpoint.clone().filter(|endpoint| !partition.has(&endpoint.to_string()));
        let iam_endpoint = context.endpoint("iamEndpoint")?.or(beside_s3);
        let iam_endpoint = iam_endpoint.map_or_else(|| partition.iam_url.parse(), Ok)?;
        let endpoint = endpoint.map_or_else(|| format!("https://s3.{region}.{}", partition.domain).parse(), Ok)?;
        let sts_endpoint = context.endpoint("stsEndpoint")?;
        let sts_endpoint =
            sts_endpoint.map_or_else(|| format!("https://sts.{region}.{}", partition.domain).parse(), Ok)?;
        let own_role = context.config("roleArn");
        let key = sign_in(context, &sts_endpoint, own_role.as_deref())?;
        Ok(Self {
            s3: s3::Client::new(endpoint, &region, key.clone())
                .with_public_endpoint(public_endpoint)
                .with_location_constraint()
                .with_request_id_check(),
            iam: iam::Client::new(iam_endpoint, partition.iam_region, key),
            partition: partition.name,
            uses_aws_hosts,
            permissions_boundary: context.config("permissionsBoundary"),
            oidc_provider: context.config("oidcProviderArn"),
            sts_endpoint,
            own_role,
        })
    }

    fn check(&self) -> Result<()> {
        self.s3.check()?;
        // Any name shows whether IAM answers to this key.
        self.iam.key_ids("bucketwright-check").tolerate(&[iam::NO_SUCH_ENTITY]).map(drop)
    }

    fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        // A refusal of the create itself must not read as another account's bucket, so look first.
        self.unless_foreign(bucket, self.s3.get_bucket(bucket))?.ok_or_else(|| another_accounts(bucket))?;
        self.s3.create_bucket(bucket).map(|info| self.addressed(info))
    }

    fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        Ok(match self.unless_foreign(bucket, self.s3.get_bucket(bucket))? {
            Some(Presence::Absent) => self.confirm_absent(bucket).map(|()| Presence::Absent)?,
            Some(Presence::Ours(info)) => Presence::Ours(self.addressed(info)),
            Some(Presence::Unmarked(info)) => Presence::Unmarked(self.addressed(info)),
            Some(Presence::Foreign(info)) => Presence::Foreign(self.addressed(info)),
            None => Presence::Foreign(self.addressed(self.s3.info(bucket.id_or_name()))),
        })
    }

    fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        if self.get_bucket(bucket)? == Presence::Absent {
            return Ok(Deletion::Done);
        }
        self.unless_foreign(bucket, self.s3.delete_bucket(bucket, purge))?.ok_or_else(|| another_accounts(bucket))
    }

    fn grant(&self, account: &Account) -> Result<Credentials> {
        let principal = self.principal(account)?;
        let policy = self.policy(&principal, account)?;
        let boundary = self.permissions_boundary.as_deref();
        match &account.identity {
            Identity::Key => {
                principal.ensure(boundary, None)?;
                let (key, waiting) = (self.key_for(&principal, &policy)?, waiting_key(&principal.name, &policy));
                cache::set(&waiting, &format!("{} {}", key.id(), key.secret()), Duration::from_secs(900));
                self.wait_until_accepted(&key, account)?;
                cache::remove(&waiting);
                Ok(Credentials::s3_key(&principal.name, key.id(), key.secret()))
            }
            Identity::ServiceAccount(service_account) => {
                let provider = web_identity::require_provider(self.oidc_provider.as_deref())?;
                principal
                    .ensure(boundary, Some(&web_identity::trust_policy(provider, service_account)?.to_string()))?;
                principal.set_policy(&policy)?;
                Ok(Credentials::new(&principal.name, pairs([("s3.roleArn", principal.arn()?.as_str())])))
            }
        }
    }

    fn revoke(&self, account: &Account) -> Result<()> {
        self.principal(account)?.remove()
    }
}

impl Settings for Aws {
    fn read_settings(&self, bucket: &Bucket) -> Result<Vec<Setting>> {
        let name = bucket.id_or_name();
        Ok(vec![Setting::Versioning(self.s3.versioning(name)?), Setting::ExpireDays(self.s3.expire_days(name)?)])
    }

    fn write_setting(&self, bucket: &Bucket, setting: Setting) -> Result<()> {
        match setting {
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

impl Inspect for Aws {
    /// A fault in the trust is no reason to fail the check, since keys and buckets still work.
    fn inspect(&self) -> Result<Report> {
        let Some(provider) = &self.oidc_provider else { return Ok(Report::new(None)) };
        // The right to ask is optional.
        match web_identity::check_provider(&self.iam, provider).tolerate(&["AccessDenied"]) {
            Err(error) if error.reason == web_identity::NOT_TRUSTED => {
                Ok(Report::new(None).warning(&error.reason, error.message))
            }
            checked => checked.map(|_| Report::new(None)),
        }
    }
}
