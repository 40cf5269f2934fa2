//! A role for each account of a ServiceAccount, which the gateway's own STS lets it assume.

use bucketwright_sdk::http::Method;
use bucketwright_sdk::iam::{ENTITY_ALREADY_EXISTS, NO_SUCH_ENTITY};
use bucketwright_sdk::web_identity::untrusted;
use bucketwright_sdk::xml::Element;
use bucketwright_sdk::{
    Account, Credentials, Error, Result, ServiceAccount, Tolerate, iam, look_twice, pairs, policy, s3, web_identity,
};

use crate::{ACCESS_DENIED, bucket_policy};

/// Tells our roles from all others.
const PATH: &str = "/bucketwright/";
const POLICY_NAME: &str = "bucketwright";

pub struct Roles(iam::Client);

impl Roles {
    pub fn of(admin: &s3::Client) -> Self {
        Self(iam::Client::new(admin.endpoint().clone(), admin.region(), admin.key().clone()))
    }

    pub fn find(&self, name: &str) -> Result<Option<Element>> {
        self.0.call("GetRole", &[("RoleName", name)]).tolerate(&[NO_SUCH_ENTITY])
    }

    pub fn names(&self) -> Result<Vec<String>> {
        // That is how the gateway says that there are none.
        let roles = self.0.list("ListRoles", &[("PathPrefix", PATH)]).tolerate(&[NO_SUCH_ENTITY])?.unwrap_or_default();
        roles.iter().map(|role| role.require("RoleName").map(str::to_owned)).collect()
    }

    pub fn grant(&self, account: &Account, provider: &str, holder: &ServiceAccount) -> Result<Credentials> {
        let (name, trust) = (account.id_or_name(), web_identity::trust_policy(provider, holder)?.to_string());
        let create = [("RoleName", name), ("Path", PATH), ("AssumeRolePolicyDocument", &trust)];
        let is_new = self.0.call("CreateRole", &create).tolerate(&[ENTITY_ALREADY_EXISTS])?.is_some();
        let role = self.0.call("GetRole", &[("RoleName", name)])?;
        if role.require("Path")? != PATH {
            return Err(account.protected("is a role that this driver did not make"));
        }
        if !is_new {
            self.0.call("UpdateAssumeRolePolicy", &[("RoleName", name), ("PolicyDocument", &trust)])?;
        }
        let mut statements = policy::allow("aws", &account.permissions, policy::all_actions);
        statements.extend(account.permissions.iter().map(bucket_policy::deny_uploaders_rights));
        let document = policy::document(statements).to_string();
        self.0
            .call("PutRolePolicy", &[("RoleName", name), ("PolicyName", POLICY_NAME), ("PolicyDocument", &document)])?;
        Ok(Credentials::new(name, pairs([("s3.roleArn", role.require("Arn")?)])))
    }

    pub fn revoke(&self, name: &str) -> Result<()> {
        let Some(role) = look_twice(|| self.find(name))? else {
            return Ok(());
        };
        if role.require("Path")? != PATH {
            return Ok(());
        }
        // The gateway deletes no role that has a policy. Some of its successes are empty, so only a read confirms.
        for (action, more) in [("DeleteRolePolicy", &[("PolicyName", POLICY_NAME)][..]), ("DeleteRole", &[])] {
            self.0.send(action, &[&[("RoleName", name)], more].concat()).tolerate(&[NO_SUCH_ENTITY])?;
        }
        let remains = Error::retry("ChangeNotVisibleYet", "the gateway still shows the role that it has deleted");
        self.find(name)?.map_or(Ok(()), |_| Err(Error { may_land: true, ..remains }))
    }

    /// Names the first thing that is missing. Whether the gateway can reach the issuer shows only with a token.
    pub fn check_trust(&self, admin: &s3::Client, provider: &str) -> Result<()> {
        let allowed = self.find("bucketwright-check").and_then(|_| web_identity::check_provider(&self.0, provider));
        let allowed = allowed.tolerate(&[ACCESS_DENIED])?;
        allowed.ok_or_else(|| untrusted("give the admin the capabilities roles=*;oidc-provider=read"))?;
        // A gateway that takes no sessions ignores their token. One that does finds fault with this one.
        let in_session = admin.with_key(admin.key().clone().with_session_token("none"));
        match in_session.send(admin.request(Method::Get, "bucketwright-check").query("location", "")) {
            Err(error) if error.reason == s3::NO_SUCH_BUCKET => Err(untrusted("set rgw_s3_auth_use_sts to true")),
            outcome => outcome.tolerate(&["InvalidArgument", ACCESS_DENIED]).map(drop),
        }
    }
}
