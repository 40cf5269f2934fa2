//! The region's buckets, every IAM user, and the roles that a driver made.

use bucketwright_sdk::{Account, AccountPage, BucketPage, Inventory, ListedAccount, Result};

use crate::Aws;
use crate::principal::{NAME_PREFIX, Principal};

/// Starts a cursor once the users are through.
const ROLES: &str = "roles:";

fn listed(id: String) -> ListedAccount {
    // An underscore shows a name that was cut to fit.
    let name = id.strip_prefix(NAME_PREFIX).filter(|name| !name.contains('_')).map(str::to_owned);
    ListedAccount { id, name }
}

impl Inventory for Aws {
    fn list_buckets(&self, cursor: Option<&str>) -> Result<BucketPage> {
        self.s3.list_buckets(cursor)
    }

    fn list_accounts(&self, cursor: Option<&str>) -> Result<AccountPage> {
        let (ids, next) = match cursor.and_then(|cursor| cursor.strip_prefix(ROLES)) {
            None => {
                let (users, next) = self.iam.page_of_names("User", cursor)?;
                (users, next.or_else(|| self.oidc_provider.as_ref().map(|_| ROLES.to_owned())))
            }
            Some(marker) => {
                let (mut roles, next) = self.iam.page_of_names("Role", Some(marker))?;
                roles.retain(|role| role.starts_with(NAME_PREFIX));
                (roles, next.map(|marker| format!("{ROLES}{marker}")))
            }
        };
        Ok(AccountPage { accounts: ids.into_iter().map(listed).collect(), next })
    }

    fn has_account(&self, account: &Account) -> Result<bool> {
        Principal::is_usable(&self.iam, account)
    }
}
