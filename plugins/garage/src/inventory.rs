//! What is on the store. Garage pages neither list, and shows no counters in them.

use bucketwright_sdk::http::Method;
use bucketwright_sdk::{
    Account, AccountPage, BucketPage, Inventory, ListedAccount, ListedBucket, Marking, Result, Tolerate, large_json,
};

use crate::admin::{NO_SUCH_KEY, items, text};
use crate::stored::MARK_PREFIX;
use crate::{Garage, key_id_for, own_key_ids, possible_key_ids};

impl Inventory for Garage {
    fn list_buckets(&self, _: Option<&str>) -> Result<BucketPage> {
        let listed = |bucket| {
            let bucket = large_json::parse(bucket)?;
            let id = text(&bucket, "id")?;
            let mut aliases = items(&bucket["localAliases"]).filter_map(|local| local["alias"].as_str());
            // An alias holds only the hash of a mark.
            let is_marked = aliases.any(|alias| alias.starts_with(MARK_PREFIX));
            Ok(ListedBucket {
                name: bucket["globalAliases"][0].as_str().unwrap_or(id).to_owned(),
                id: Some(id.to_owned()),
                marking: if is_marked { Marking::Unknown } else { Marking::Unmarked },
                contents: None,
            })
        };
        let reply = self.admin.request(Method::Get, "ListBuckets", &[]).send()?;
        let buckets = large_json::items(reply.body())?.into_iter().map(listed).collect::<Result<_>>()?;
        Ok(BucketPage { buckets, next: None })
    }

    fn list_accounts(&self, _: Option<&str>) -> Result<AccountPage> {
        let listed = |key| {
            let key = large_json::parse(key)?;
            let id = text(&key, "id")?.to_owned();
            let name = key["name"].as_str().filter(|name| key_id_for(name) == id).map(str::to_owned);
            Ok(ListedAccount { id, name })
        };
        let reply = self.admin.request(Method::Get, "ListKeys", &[]).send()?;
        let mut accounts = large_json::items(reply.body())?.into_iter().map(listed).collect::<Result<Vec<_>>>()?;
        let own: Vec<_> = own_key_ids().collect();
        accounts.retain(|account| !own.contains(&account.id));
        Ok(AccountPage { accounts, next: None })
    }

    fn has_account(&self, account: &Account) -> Result<bool> {
        for id in possible_key_ids(account)? {
            if self.admin.get("GetKeyInfo", &[("id", &id)]).tolerate(&[NO_SUCH_KEY])?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
