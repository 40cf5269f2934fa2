//! What is on the store, outside its tenants.

use bucketwright_sdk::{
    Account, AccountPage, BucketPage, Contents, Identity, Inventory, ListedAccount, ListedBucket, Marking, Result,
};

use crate::admin::Stats;
use crate::{OVERFLOW_USER, Rgw};

/// The gateway does not page the figures of all owners' buckets. More would outgrow a call's time or its reply.
const MOST_WITH_FIGURES: usize = 5000;

fn with_figures(stats: &Stats) -> Option<ListedBucket> {
    Some(ListedBucket {
        name: stats.name()?.to_owned(),
        id: None,
        marking: stats.mark().map_or(Marking::Unmarked, |mark| Marking::Marked(mark.to_owned())),
        contents: Some(Contents { bytes: stats.usage("size"), objects: stats.usage("num_objects") }),
    })
}

impl Inventory for Rgw {
    fn list_buckets(&self, _: Option<&str>) -> Result<BucketPage> {
        let names = self.admin().bucket_names()?;
        let buckets = if names.len() <= MOST_WITH_FIGURES {
            self.admin().map_all_stats(with_figures)?
        } else {
            let bare = |name| ListedBucket { name, id: None, marking: Marking::Unknown, contents: None };
            names.into_iter().filter(|name| !name.contains('/')).map(bare).collect()
        };
        Ok(BucketPage { buckets, next: None })
    }

    /// The list shows uids alone, so it does not tell who made a user. The uid of one of ours is its name.
    fn list_accounts(&self, cursor: Option<&str>) -> Result<AccountPage> {
        let (uids, next) = self.admin().page_of_uids(cursor.unwrap_or_default())?;
        let roles = if next.is_none() && self.oidc_provider.is_some() { self.roles().names()? } else { vec![] };
        let uids = uids.into_iter().filter(|uid| uid != OVERFLOW_USER && !uid.contains('$')).chain(roles);
        Ok(AccountPage { accounts: uids.map(|id| ListedAccount { id, name: None }).collect(), next })
    }

    fn has_account(&self, account: &Account) -> Result<bool> {
        if account.identity != Identity::Key {
            return Ok(self.roles().find(account.id_or_name())?.is_some());
        }
        self.admin().user(account.id_or_name())?.map_or(Ok(false), |user| user.has_key())
    }
}
