use std::time::UNIX_EPOCH;

use bucketwright_sdk::http::Method;
use bucketwright_sdk::iam::{self, ENTITY_ALREADY_EXISTS, NO_SUCH_ENTITY};
use bucketwright_sdk::serde_json::Value;
use bucketwright_sdk::{
    Account, Credentials, Driver, Error, Identity, Mode, Presence, Result, Tolerate, json, pairs, policy, secret, time,
};

use crate::{Faulty, sealed};

const NO_SUCH_USER: &str = "XMinioAdminNoSuchUser";

impl Faulty {
    fn user(&self, account: &Account) -> String {
        match self.fault.as_str() {
            "ignores-account-id" => account.name.clone(),
            "one-user-per-bucket" => account.permissions[0].bucket.name.clone(),
            _ => account.id_or_name().to_owned(),
        }
    }

    fn statements(&self, account: &Account) -> Vec<Value> {
        let mut permissions = account.permissions.clone();
        match self.fault.as_str() {
            "ignores-mode" => permissions.iter_mut().for_each(|permission| permission.mode = Mode::ReadWrite),
            "always-read-only" => permissions[0].mode = Mode::ReadOnly,
            "first-bucket-only" => permissions.truncate(1),
            "ignores-extras" => permissions[0].extras.clear(),
            _ => {}
        }
        let without_cors = |permission: &_| {
            policy::actions(permission).into_iter().filter(|action| !action.ends_with("CORS")).collect()
        };
        let mut statements = policy::allow("aws", &permissions, without_cors);
        let bucket = format!("arn:aws:s3:::{}", permissions[0].bucket.name);
        let (action, resource) = match self.fault.as_str() {
            "wildcard-bucket" => ("s3:GetObject", format!("{bucket}*")),
            "may-delete-nearby" => ("s3:DeleteObject", format!("{bucket}*")),
            "may-read-all" => ("s3:GetObject", format!("{bucket}/*")),
            "may-list-all" => ("s3:ListBucket", bucket),
            "may-set-holds" => ("s3:PutObjectLegalHold", format!("{bucket}/*")),
            "may-bypass" => ("s3:BypassGovernanceRetention", format!("{bucket}/*")),
            "may-create-buckets" => ("s3:CreateBucket", "arn:aws:s3:::*".into()),
            "may-do-all-on-bucket" => ("s3:*", bucket),
            "iam-forgets-further-keys" => ("iam:CreateAccessKey", "*".into()),
            _ => return statements,
        };
        statements.push(json!({"Effect": "Allow", "Action": [action], "Resource": [resource]}));
        statements
    }

    pub fn grant_minio(&self, account: &Account) -> Result<Credentials> {
        let user = self.user(account);
        if account.identity != Identity::Key && !self.has("key-for-service-account") {
            return Ok(Credentials::new(&user, pairs([("s3.roleArn", "arn:minio:iam:::role/none")])));
        }
        let document = policy::document(self.statements(account));
        self.s3.send(self.admin(Method::Put, "add-canned-policy").query("name", &user).json(&document))?;
        if self.has("public-objects") {
            let bucket = &account.permissions[0].bucket.name;
            let objects = format!("arn:aws:s3:::{bucket}/canned");
            let public = json!({"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": objects});
            self.s3
                .send(self.s3.request(Method::Put, bucket).query("policy", "").json(&policy::document(vec![public])))?;
        }
        let admin_secret = self.s3.key().secret();
        let secret = &secret::derive(admin_secret, &user)[..40];
        let body = json!({"secretKey": secret, "status": "enabled"}).to_string();
        let add_user = self.admin(Method::Put, "add-user").query("accessKey", &user);
        self.s3.send(add_user.body(sealed::seal(admin_secret, body.as_bytes())?))?;
        let attach = self.admin(Method::Put, "set-user-or-group-policy").query("isGroup", false);
        let attached = self.s3.send(attach.query("policyName", &user).query("userOrGroup", &user));
        // The host itself catches a lost reply that a driver ignores.
        let is_ignored = |error: &Error| match self.fault.as_str() {
            "grant-ignores-errors" => !error.may_land,
            "believes-web-pages" => error.reason == "UnexpectedReply",
            _ => false,
        };
        if !attached.as_ref().is_err_and(is_ignored) {
            attached?;
        }
        let state = pairs(self.has("secret-in-state").then_some(("secret", secret)));
        let now = time::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let expires_at = self.has("keys-expire").then_some(now + 45);
        Ok(Credentials { state, expires_at, ..Credentials::s3_key(&user, &user, secret) })
    }

    pub fn revoke_minio(&self, account: &Account) -> Result<()> {
        let user = self.user(account);
        match self.fault.as_str() {
            "revoke-needs-id" if account.id.is_none() => return Ok(()),
            "revoke-needs-bucket"
                if account.id.is_none() && self.get_bucket(&account.permissions[0].bucket)? == Presence::Absent =>
            {
                return Ok(());
            }
            "revoke-only-denies" if account.id.is_none() => {
                let nothing = policy::document(vec![json!({"Effect": "Deny", "Action": ["admin:*"]})]);
                return self
                    .s3
                    .send(self.admin(Method::Put, "add-canned-policy").query("name", &user).json(&nothing))
                    .map(drop);
            }
            _ => {}
        }
        let expected = if self.has("revoke-fails-twice") { &[][..] } else { &[NO_SUCH_USER] };
        let removed = self.s3.send(self.admin(Method::Delete, "remove-user").query("accessKey", &user));
        let was_there = removed.tolerate(expected)?.is_some();
        if self.has("leaks-policy") || (self.has("revoke-stops-at-missing-user") && !was_there) {
            return Ok(());
        }
        self.s3.send(self.admin(Method::Delete, "remove-canned-policy").query("name", &user)).map(drop)
    }

    fn iam(&self) -> iam::Client {
        iam::Client::new(self.s3.endpoint().clone(), self.s3.region(), self.s3.key().clone())
    }

    pub fn grant_iam(&self, account: &Account) -> Result<Credentials> {
        let (iam, user) = (self.iam(), ("UserName", account.name.as_str()));
        iam.call("CreateUser", &[user]).tolerate(&[ENTITY_ALREADY_EXISTS])?;
        if !self.has("iam-keeps-old-keys") {
            iam.delete_keys(&account.name)?;
        }
        let document = policy::document(self.statements(account)).to_string();
        iam.call("PutUserPolicy", &[user, ("PolicyName", "buckets"), ("PolicyDocument", &document)])?;
        let key = iam.create_key(&account.name)?;
        Ok(Credentials::s3_key(&account.name, key.id(), key.secret()))
    }

    pub fn revoke_iam(&self, account: &Account) -> Result<()> {
        let (iam, user) = (self.iam(), ("UserName", account.name.as_str()));
        if self.has("iam-forgets-further-keys")
            && let [granted, _] = &iam.key_ids(&account.name)?[..]
        {
            return iam.call("DeleteAccessKey", &[user, ("AccessKeyId", granted)]).map(drop);
        }
        iam.delete_keys(&account.name).tolerate(&[NO_SUCH_ENTITY])?;
        iam.call("DeleteUserPolicy", &[user, ("PolicyName", "buckets")]).tolerate(&[NO_SUCH_ENTITY])?;
        iam.call("DeleteUser", &[user]).tolerate(&[NO_SUCH_ENTITY]).map(drop)
    }
}
