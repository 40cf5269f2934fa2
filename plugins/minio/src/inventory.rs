//! What is on the store. MinIO pages none of its lists, so each is one page.

use bucketwright_sdk::http::Method;
use bucketwright_sdk::{Account, AccountPage, BucketPage, Error, Inventory, ListedAccount, Result, large_json};

use crate::{Minio, has_own_policy, unseal};

impl Inventory for Minio {
    fn list_buckets(&self, cursor: Option<&str>) -> Result<BucketPage> {
        // The report comes first, since the listing can then use its memory.
        let scanned = self.scanned()?;
        let mut page = self.s3.list_buckets(cursor)?;
        page.buckets.iter_mut().for_each(|bucket| bucket.contents = scanned.get(&bucket.name).copied());
        Ok(page)
    }

    fn list_accounts(&self, _: Option<&str>) -> Result<AccountPage> {
        // The list of policies is not encrypted, but it shows no user that was made by hand or has lost its policy.
        let reply = self.s3.send(self.admin(Method::Get, "list-users"))?;
        let users = unseal::open(self.s3.key().secret(), reply.body())?;
        let listed = |(id, info): (String, _)| {
            let name = has_own_policy(&id, &large_json::parse(info)?).then(|| id.clone());
            Ok(ListedAccount { id, name })
        };
        let accounts = large_json::fields(&users)?.into_iter().map(listed).collect::<Result<_>>()?;
        Ok(AccountPage { accounts, next: None })
    }

    /// A user is its key. One that an admin has disabled is not lost, and a new key would undo that decision.
    fn has_account(&self, account: &Account) -> Result<bool> {
        match self.user_info(account.id_or_name())? {
            Some(info) if info["status"].is_null() => Err(Error::unexpected_reply("the user has no status")),
            info => Ok(info.is_some()),
        }
    }
}
