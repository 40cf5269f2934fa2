//! SeaweedFS: an IAM user and a managed policy for each account.
//!
//! An inline policy is reduced to coarse rights, under which a writer may also change the bucket. And a user with no
//! policy may do everything, so a key exists only while its policy is attached.

use bucketwright_sdk::http::Method;
use bucketwright_sdk::iam::{ENTITY_ALREADY_EXISTS, NO_SUCH_ENTITY};
use bucketwright_sdk::{
    Account, AccountPage, Bucket, BucketInfo, BucketPage, Context, Credentials, Deletion, Description, Driver, Inspect,
    Inventory, ListedAccount, Mode, Pairs, Permission, Presence, Report, Result, Setting, Settings, Tolerate, feature,
    iam, policy, s3,
};

const TEXT_SETTINGS: [&str; 4] = [feature::TAGS, feature::ENCRYPTION, feature::CORS, feature::PUBLIC_READ];
/// AWS counts these under `s3:PutObject`.
const MULTIPART_ACTIONS: [&str; 4] =
    ["s3:CreateMultipartUpload", "s3:UploadPart", "s3:UploadPartCopy", "s3:CompleteMultipartUpload"];

struct Seaweed {
    s3: s3::Client,
    iam: iam::Client,
}

#[derive(PartialEq)]
enum Standing {
    /// It has our policy.
    Ours,
    /// It is missing, or has neither policy nor key, as a cut-off call leaves it.
    Unused,
    SomeoneElses,
}

bucketwright_sdk::export!(Seaweed: Settings + Inspect + Inventory);

fn actions(permission: &Permission) -> Vec<&'static str> {
    let mut actions = policy::all_actions(permission);
    if permission.mode != Mode::ReadOnly {
        actions.extend(MULTIPART_ACTIONS);
    }
    if permission.may_configure() {
        actions.push("s3:DeleteBucketCors");
    }
    actions
}

fn policy_name(user: &str) -> String {
    format!("bucketwright-{user}")
}

fn policy_arn(user: &str) -> String {
    format!("arn:aws:iam:::policy/{}", policy_name(user))
}

impl Seaweed {
    fn standing(&self, user: &str) -> Result<Standing> {
        let attached = self.iam.list("ListAttachedUserPolicies", &[("UserName", user)]);
        let Some(attached) = attached.tolerate(&[NO_SUCH_ENTITY])? else { return Ok(Standing::Unused) };
        Ok(if attached.iter().any(|policy| policy.find("PolicyName") == Some(&policy_name(user))) {
            Standing::Ours
        } else if attached.is_empty() && self.iam.key_ids(user)?.is_empty() {
            Standing::Unused
        } else {
            Standing::SomeoneElses
        })
    }

    fn remove_user(&self, user: &str) -> Result<()> {
        self.iam.delete_keys(user).tolerate(&[NO_SUCH_ENTITY])?;
        self.iam.call("DeleteUser", &[("UserName", user)]).tolerate(&[NO_SUCH_ENTITY]).map(drop)
    }

    fn remove_policy(&self, user: &str) -> Result<()> {
        self.iam.call("DeletePolicy", &[("PolicyArn", &policy_arn(user))]).tolerate(&[NO_SUCH_ENTITY]).map(drop)
    }
}

impl Driver for Seaweed {
    fn describe() -> Description {
        Description::new("seaweedfs", env!("CARGO_PKG_VERSION"), "s3")
            .inputs(s3::Client::inputs())
            .features([
                feature::READ_ONLY,
                feature::WRITE_ONLY,
                feature::MULTI_BUCKET,
                feature::CONFIGURE_BUCKET,
                feature::VERSIONING,
            ])
            .features(TEXT_SETTINGS)
    }

    fn new(context: &Context) -> Result<Self> {
        let s3 = s3::Client::from_context(context)?.with_request_id_check();
        Ok(Self { iam: iam::Client::new(s3.endpoint().clone(), s3.region(), s3.key().clone()), s3 })
    }

    fn check(&self) -> Result<()> {
        // Any name shows whether the two APIs answer to this key. A listing would give every bucket.
        self.s3.versioning("bucketwright-check").tolerate(&[s3::NO_SUCH_BUCKET])?;
        self.standing("bucketwright-check").map(drop)
    }

    fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        self.s3.create_bucket(bucket)
    }

    fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        self.s3.get_bucket(bucket)
    }

    fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        self.s3.delete_bucket(bucket, purge)
    }

    fn grant(&self, account: &Account) -> Result<Credentials> {
        let user = account.id_or_name();
        match self.standing(user)? {
            Standing::Ours => {}
            // IAM does not show an admin from the server's config, so only a name that the host chose is surely free.
            Standing::Unused if user == account.name => {}
            _ => return Err(account.protected("was not made by this driver")),
        }
        // A policy cannot be edited and a secret cannot be read again, so start afresh.
        self.remove_user(user)?;
        self.remove_policy(user)?;

        let document = policy::document(policy::allow("aws", &account.permissions, actions)).to_string();
        self.iam.call("CreatePolicy", &[("PolicyName", &policy_name(user)), ("PolicyDocument", &document)])?;
        self.iam.call("CreateUser", &[("UserName", user)]).tolerate(&[ENTITY_ALREADY_EXISTS])?;
        self.iam.call("AttachUserPolicy", &[("UserName", user), ("PolicyArn", &policy_arn(user))])?;
        let key = self.iam.create_key(user)?;
        Ok(Credentials::s3_key(user, key.id(), key.secret()))
    }

    fn revoke(&self, account: &Account) -> Result<()> {
        let user = account.id_or_name();
        // Without an id, a user of this name may be the very one that made the grant fail.
        if account.recorded_id().is_some() || self.standing(user)? != Standing::SomeoneElses {
            self.remove_user(user)?;
        }
        self.remove_policy(user)
    }
}

impl Settings for Seaweed {
    fn read_settings(&self, bucket: &Bucket) -> Result<Vec<Setting>> {
        Ok(vec![Setting::Versioning(self.s3.versioning(bucket.id_or_name())?)])
    }

    fn write_setting(&self, bucket: &Bucket, setting: Setting) -> Result<()> {
        match setting {
            Setting::Versioning(on) => self.s3.set_versioning(bucket.id_or_name(), on),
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

impl Inventory for Seaweed {
    fn list_buckets(&self, cursor: Option<&str>) -> Result<BucketPage> {
        self.s3.list_buckets(cursor)
    }

    /// The list does not tell who made a user. The id of one of ours is its name.
    fn list_accounts(&self, cursor: Option<&str>) -> Result<AccountPage> {
        let (users, next) = self.iam.page_of_names("User", cursor)?;
        Ok(AccountPage { accounts: users.into_iter().map(|id| ListedAccount { id, name: None }).collect(), next })
    }

    fn has_account(&self, account: &Account) -> Result<bool> {
        self.iam.has_key(account.id_or_name())
    }
}

impl Inspect for Seaweed {
    fn inspect(&self) -> Result<Report> {
        // The header reads like `SeaweedFS 30GB 4.18`. A proxy may have replaced it.
        let reply = self.s3.send(self.s3.request(Method::Get, "").query("max-buckets", 1))?;
        let server = reply.header("server").filter(|server| server.starts_with("SeaweedFS"));
        let version = server.and_then(|server| server.split(' ').find(|word| word.contains('.')));
        let number = |(major, minor): (&str, &str)| Some((major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?));
        let risk = match version.and_then(|version| version.split_once('.')).and_then(number) {
            Some(number) if number < (4, 27) => "lets any key that writes copy objects out of every other bucket",
            Some(number) if number < (4, 41) => "has known faults in how it applies policies",
            _ => return Ok(Report::new(version)),
        };
        let message = format!("SeaweedFS {} {risk}; upgrade to 4.41 or later", version.unwrap_or_default());
        Ok(Report::new(version).warning("TenantsNotIsolated", message))
    }
}
