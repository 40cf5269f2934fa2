//! The account's containers, and their stored access policies.

use bucketwright_sdk::http::Method;
use bucketwright_sdk::xml::Element;
use bucketwright_sdk::{
    Account, AccountPage, BucketPage, Error, Inventory, ListedAccount, ListedBucket, Marking, Result, Tolerate,
};

use crate::service::Call;
use crate::{Azure, GONE, MARK, METADATA_PREFIX, access_policy};

const CONTAINERS_PER_PAGE: &str = "2000";
/// Policies take a request for each container, and a page must fit one call's time.
const CONTAINERS_PER_PAGE_OF_POLICIES: &str = "100";

fn listed(container: &Element) -> Result<ListedBucket> {
    let metadata = container.child("Metadata");
    let mark = metadata.and_then(|metadata| metadata.find(&MARK[METADATA_PREFIX.len()..]));
    Ok(ListedBucket {
        name: container.require("Name")?.to_owned(),
        id: None,
        marking: mark.map_or(Marking::Unmarked, |mark| Marking::Marked(mark.to_owned())),
        contents: None,
    })
}

/// COSI calls an account `ba-` and a UID. Its driver's tokens have no stored policy, so none can be missed.
fn is_another_provisioners(account: &Account) -> bool {
    account.id_or_name() != account.name || account.name.strip_prefix("ba-").is_some_and(|uid| uid.len() == 36)
}

impl Azure {
    fn containers(&self, most: &str, cursor: Option<&str>) -> Result<BucketPage> {
        let mut query = vec![("comp", "list"), ("include", "metadata"), ("maxresults", most)];
        query.extend(cursor.map(|marker| ("marker", marker)));
        let page = self.service.send(Method::Get, Call { query: &query, ..Call::default() })?.xml()?;
        let containers =
            page.child("Containers").ok_or_else(|| Error::unexpected_reply("the listing has no <Containers>"))?;
        let next = page.child("NextMarker").map(Element::text).filter(|next| !next.is_empty()).map(str::to_owned);
        let mut buckets = containers.all("Container").into_iter().map(listed).collect::<Result<Vec<_>>>()?;
        // Such as `$web`, which Azure keeps for itself.
        buckets.retain(|bucket| !bucket.name.starts_with('$'));
        Ok(BucketPage { buckets, next })
    }

    fn policy_ids(&self, container: &str) -> Result<Vec<String>> {
        Ok(access_policy::ids(&self.service, container).tolerate(GONE)?.unwrap_or_default())
    }
}

impl Inventory for Azure {
    fn list_buckets(&self, cursor: Option<&str>) -> Result<BucketPage> {
        self.containers(CONTAINERS_PER_PAGE, cursor)
    }

    fn list_accounts(&self, cursor: Option<&str>) -> Result<AccountPage> {
        let BucketPage { buckets, next } = self.containers(CONTAINERS_PER_PAGE_OF_POLICIES, cursor)?;
        let mut accounts = Vec::new();
        // A grant needs a mark on its container.
        for bucket in buckets.iter().filter(|bucket| matches!(bucket.marking, Marking::Marked(_))) {
            accounts.extend(self.policy_ids(&bucket.name)?.into_iter().map(|id| ListedAccount { id, name: None }));
        }
        Ok(AccountPage { accounts, next })
    }

    fn has_account(&self, account: &Account) -> Result<bool> {
        match account.permissions.first() {
            Some(permission) if !is_another_provisioners(account) => {
                Ok(self.policy_ids(permission.bucket.id_or_name())?.contains(&account.name))
            }
            _ => Ok(true),
        }
    }
}
