use bucketwright_sdk::http::Method;
use bucketwright_sdk::{
    Account, AccountPage, BucketPage, Inspect, Inventory, ListedAccount, ListedBucket, Marking, Report, Result,
    Tolerate,
};

use crate::Faulty;

impl Inspect for Faulty {
    fn inspect(&self) -> Result<Report> {
        if self.has("inspect-writes") {
            self.s3.send(self.admin(Method::Delete, "remove-canned-policy").query("name", "none"))?;
        }
        Ok(Report::new(Some("1")).warning("OnlyForTests", "this driver is faulty on purpose"))
    }
}

impl Inventory for Faulty {
    /// One bucket to a page.
    fn list_buckets(&self, cursor: Option<&str>) -> Result<BucketPage> {
        let listing = self.s3.send(self.s3.request(Method::Get, ""))?.xml()?;
        let name = listing.all("Name").into_iter().map(|name| name.text().to_owned()).find(|it| Some(&**it) > cursor);
        let marking = if self.has("lists-as-unmarked") { Marking::Unmarked } else { Marking::Unknown };
        let listed = name.clone().map(|name| ListedBucket { name, id: None, marking, contents: None });
        Ok(BucketPage { buckets: listed.into_iter().collect(), next: name })
    }

    /// Each account has a policy of its own name.
    fn list_accounts(&self, _: Option<&str>) -> Result<AccountPage> {
        let policies = self.s3.send(self.admin(Method::Get, "list-canned-policies"))?.json()?;
        let names = policies.as_object().into_iter().flatten().map(|(name, _)| name.clone());
        Ok(AccountPage { accounts: names.map(|id| ListedAccount { name: Some(id.clone()), id }).collect(), next: None })
    }

    fn has_account(&self, account: &Account) -> Result<bool> {
        let user = self.s3.send(self.admin(Method::Get, "user-info").query("accessKey", account.id_or_name()));
        if user.is_err() && self.has("error-is-lost") {
            return Ok(false);
        }
        Ok(user.tolerate(&["XMinioAdminNoSuchUser"])?.is_some() || self.has("has-every-account"))
    }
}
