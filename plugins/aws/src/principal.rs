//! The IAM user or role behind an account.

use bucketwright_sdk::iam::{ENTITY_ALREADY_EXISTS, NO_SUCH_ENTITY};
use bucketwright_sdk::xml::Element;
use bucketwright_sdk::{Account, Error, Identity, Result, Tolerate, iam, secret};

/// Lets the admin's own policy reach only what the driver made. A path would not do: IAM judges a call on a missing
/// user as if it had none.
pub const NAME_PREFIX: &str = "bucketwright-";
const MAX_NAME: usize = 64;
const POLICY_NAME: &str = "bucketwright";

pub struct Principal<'a> {
    iam: &'a iam::Client,
    /// `User` or `Role`, as in the names of actions.
    kind: &'static str,
    pub name: String,
}

fn name_for(account: &Account) -> String {
    if let Some(id) = account.recorded_id() {
        // Another provisioner may have recorded the ARN.
        return id.rsplit('/').next().unwrap_or(id).to_owned();
    }
    let name = format!("{NAME_PREFIX}{}", account.name);
    if name.len() <= MAX_NAME {
        return name;
    }
    let hash = &secret::sha256_hex(&account.name)[..16];
    format!("{}_{hash}", name.chars().take(MAX_NAME - hash.len() - 1).collect::<String>())
}

impl<'a> Principal<'a> {
    pub fn of(iam: &'a iam::Client, account: &Account) -> Result<Self> {
        let name = name_for(account);
        match account.identity {
            Identity::Key => Ok(Self { iam, kind: "User", name }),
            _ if name.starts_with(NAME_PREFIX) => Ok(Self { iam, kind: "Role", name }),
            // The admin's own user shows by its key, but nothing in IAM shows its role.
            _ => Err(account.protected("is a role that this driver did not make")),
        }
    }

    /// Whether the role exists, or the user with a key. This only looks, so it may be another provisioner's.
    pub fn is_usable(iam: &iam::Client, account: &Account) -> Result<bool> {
        let name = name_for(account);
        match account.identity {
            Identity::Key => iam.has_key(&name),
            _ => Ok(iam.call("GetRole", &[("RoleName", &name)]).tolerate(&[NO_SUCH_ENTITY])?.is_some()),
        }
    }

    fn is_user(&self) -> bool {
        self.kind == "User"
    }

    /// `action` has `{}` where the kind goes.
    fn call(&self, action: &str, more: &[(&str, &str)]) -> Result<Element> {
        let own = [(&*format!("{}Name", self.kind), self.name.as_str())];
        self.iam.call(&action.replace("{}", self.kind), &[&own, more].concat())
    }

    /// Makes it unless it exists. A role needs `trust`.
    pub fn ensure(&self, boundary: Option<&str>, trust: Option<&str>) -> Result<()> {
        let options = [("PermissionsBoundary", boundary), ("AssumeRolePolicyDocument", trust)];
        let options: Vec<_> = options.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        let made = self.call("Create{}", &options).tolerate(&[ENTITY_ALREADY_EXISTS])?;
        if let (None, Some(trust)) = (made, trust) {
            self.call("UpdateAssumeRolePolicy", &[("PolicyDocument", trust)])?;
        }
        Ok(())
    }

    pub fn arn(&self) -> Result<String> {
        self.call("Get{}", &[])?.require("Arn").map(str::to_owned)
    }

    /// IAM limits the size of inline policies, and no quota raises that.
    pub fn check_size(&self, policy: &str) -> Result<()> {
        let limit = if self.is_user() { 2048 } else { 10_240 };
        if policy.len() > limit {
            let message = format!(
                "the policy for these buckets has {} characters and IAM allows {limit}; split them over several accesses",
                policy.len()
            );
            return Err(Error::needs_change("TooManyBuckets", message));
        }
        Ok(())
    }

    pub fn set_policy(&self, policy: &str) -> Result<()> {
        self.call("Put{}Policy", &[("PolicyName", POLICY_NAME), ("PolicyDocument", policy)]).map(drop)
    }

    /// IAM deletes nothing that still has something attached, and an adopted user may have more than ours do.
    pub fn remove(&self) -> Result<()> {
        if self.is_user() {
            self.iam.delete_keys(&self.name).tolerate(&[NO_SUCH_ENTITY])?;
            self.undo_each("ListGroupsForUser", "RemoveUserFromGroup", "GroupName")?;
        }
        self.undo_each("List{}Policies", "Delete{}Policy", "PolicyName")?;
        self.undo_each("ListAttached{}Policies", "Detach{}Policy", "PolicyArn")?;
        self.call("Delete{}", &[]).tolerate(&[NO_SUCH_ENTITY]).map(drop)
    }

    fn undo_each(&self, list: &str, undo: &str, field: &str) -> Result<()> {
        let members = self.iam.list(&list.replace("{}", self.kind), &[(&format!("{}Name", self.kind), &self.name)]);
        for member in members.tolerate(&[NO_SUCH_ENTITY])?.unwrap_or_default() {
            // Inline policies are listed as bare names.
            let value = member.find(field).unwrap_or(member.text());
            self.call(undo, &[(field, value)]).tolerate(&[NO_SUCH_ENTITY])?;
        }
        Ok(())
    }
}
