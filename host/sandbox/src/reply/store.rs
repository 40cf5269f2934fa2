//! The replies of `store` and `inventory`.

use bucketwright_driver::{ListedAccount, ListedBucket, Marking, Page, StoreReport, StoreWarning, Usage};

use super::{MAX_MESSAGE, Reply, id, pairs, reason};
use crate::{
    bindings::{inventory, store},
    limits::Violation,
    redact::{Redactor, Secrets},
};

const MAX_WARNINGS: usize = 4;

impl Reply for bool {
    type Checked = bool;

    fn check(self, _: &Secrets) -> Result<bool, Violation> {
        Ok(self)
    }
}

impl Reply for store::Report {
    type Checked = StoreReport;

    fn check(self, admin: &Secrets) -> Result<StoreReport, Violation> {
        let redactor = Redactor { admin, issued: None, public_names: None };
        let clean = |warning: &store::Warning| StoreWarning {
            reason: reason(&warning.reason, redactor),
            message: redactor.clean(&warning.message, MAX_MESSAGE),
        };
        let warnings = self.warnings.iter().take(MAX_WARNINGS).map(clean).collect();
        Ok(StoreReport { facts: pairs("facts", self.facts, &[admin])?, warnings })
    }
}

/// A listing may name the admin's own account, whose id can be a value of its Secret.
fn text(text: String) -> Result<String, Violation> {
    id(text, &[])
}

fn page<Given, Checked>(
    entries: Vec<Given>,
    next: Option<String>,
    check: impl Fn(Given) -> Result<Checked, Violation>,
) -> Result<Page<Checked>, Violation> {
    Ok(Page { entries: entries.into_iter().map(check).collect::<Result<_, _>>()?, next: next.map(text).transpose()? })
}

impl Reply for inventory::BucketPage {
    type Checked = Page<ListedBucket>;

    fn check(self, _: &Secrets) -> Result<Self::Checked, Violation> {
        page(self.buckets, self.next, |bucket| {
            Ok(ListedBucket {
                name: text(bucket.name)?,
                id: bucket.id.map(text).transpose()?,
                marking: match bucket.marking {
                    inventory::Marking::Unknown => Marking::Unknown,
                    inventory::Marking::Unmarked => Marking::Unmarked,
                    inventory::Marking::Marked(mark) => Marking::Marked(text(mark)?),
                },
                usage: bucket.contents.map(|held| Usage { bytes: held.bytes, objects: held.objects }),
            })
        })
    }
}

impl Reply for inventory::AccountPage {
    type Checked = Page<ListedAccount>;

    fn check(self, admin: &Secrets) -> Result<Self::Checked, Violation> {
        let others = self.accounts.into_iter().filter(|account| !admin.contains(&account.id)).collect();
        page(others, self.next, |account: inventory::ListedAccount| {
            Ok(ListedAccount { id: text(account.id)?, name: account.name.map(text).transpose()? })
        })
    }
}
