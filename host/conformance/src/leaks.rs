//! Ways to see what a driver left on a store that the kit knows nothing about.
//!
//! A bucket shows in `get-bucket`. The interface has no such view of accounts, so the kit learns from one clean grant
//! and revoke how they look on the wire, and then:
//!
//! - picks the keys out of a failed grant's requests and lost replies, and tries them on the store;
//! - works out the key id that a half-made account would have, and asks the store whether it knows it;
//! - compares what a revoke changed with what a clean one changes.
//!
//! None of that sees a thing that even a clean revoke leaves, such as an unattached policy. The inventory command does, and
//! so does the driver's own listing for what it shows.

use std::collections::BTreeSet;
use std::time::Duration;

use bucketwright_driver::{Account, Pairs, keys};
use tokio::process::Command;

use crate::exchange::Exchange;
use crate::verdict::{Checked, Stop, require};

/// The fewest characters before a value that may identify its place, as `cessKeyId>` does.
const SHORTEST_LEAD: usize = 10;

/// Where credentials appear in a driver's traffic.
pub(crate) struct KeyFinder {
    /// Kinds of request that carry a whole key, with the place of each of its parts.
    carriers: Vec<(String, Vec<Place>)>,
    sample: Pairs,
    sample_account: String,
}

struct Place {
    key: String,
    before: String,
    after: char,
}

impl Place {
    fn of(key: &str, value: &str, text: &str) -> Option<Self> {
        let (before, after) = text.split_once(value)?;
        // The shortest that occurs nowhere earlier, because a longer one may reach into another value.
        let mut leads = before.char_indices().rev().skip(SHORTEST_LEAD - 1).map(|(start, _)| (start, &before[start..]));
        let (_, lead) = leads.find(|(start, lead)| text.find(lead) == Some(*start))?;
        Some(Self { key: key.to_owned(), before: lead.to_owned(), after: after.chars().next()? })
    }

    fn read(&self, text: &str) -> Option<(String, String)> {
        let (value, _) = text.split_once(&self.before)?.1.split_once(self.after)?;
        (!value.is_empty()).then(|| (self.key.clone(), value.to_owned()))
    }
}

impl KeyFinder {
    pub fn learn(account: &Account, secrets: &Pairs, clean_grant: &[Exchange]) -> Self {
        let carrier = |exchange: &Exchange| {
            let text = exchange.text();
            let places: Option<Vec<_>> = secrets.iter().map(|(key, value)| Place::of(key, value, &text)).collect();
            Some((exchange.to_string(), places?))
        };
        let carriers = clean_grant.iter().filter_map(carrier).collect();
        Self { carriers, sample: secrets.clone(), sample_account: account.name.clone() }
    }

    pub fn sees_keys(&self) -> bool {
        !self.carriers.is_empty()
    }

    /// The keys that reached the store in these exchanges.
    pub fn harvest(&self, exchanges: &[Exchange]) -> BTreeSet<Pairs> {
        let mut found = BTreeSet::new();
        for exchange in exchanges.iter().filter(|exchange| exchange.changed_the_store()) {
            let (kind, text) = (exchange.to_string(), exchange.text());
            for (_, places) in self.carriers.iter().filter(|(carrier, _)| *carrier == kind) {
                found.extend(places.iter().map(|place| place.read(&text)).collect::<Option<Pairs>>());
            }
        }
        found
    }

    /// The account's key id, with some secret, if the driver makes ids from names.
    pub fn guess(&self, account: &str) -> Option<Pairs> {
        let id = self.sample.get(keys::S3_ACCESS_KEY_ID).filter(|id| id.contains(&self.sample_account))?;
        let mut guessed = self.sample.clone();
        guessed.insert(keys::S3_ACCESS_KEY_ID.to_owned(), id.replace(&self.sample_account, account));
        Some(guessed)
    }
}

/// The kinds of request that took effect.
pub(crate) fn changes<'a>(exchanges: impl IntoIterator<Item = &'a Exchange>) -> BTreeSet<String> {
    exchanges.into_iter().filter(|exchange| exchange.changed_the_store()).map(Exchange::to_string).collect()
}

const INVENTORY_DEADLINE: Duration = Duration::from_secs(120);

async fn inventory(command: &str, deadline: Duration) -> Result<String, String> {
    // Its own process group, so that Ctrl-C does not end it in the middle of a clean-up.
    let output = Command::new("sh").arg("-c").arg(command).process_group(0).kill_on_drop(true).output();
    let output = tokio::time::timeout(deadline, output)
        .await
        .map_err(|_| format!("the inventory command did not end in {deadline:?}"))?
        .map_err(|error| format!("cannot run the inventory command: {error}"))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!("the inventory command failed ({}): {}", output.status, complaint.trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Requires that no line from the user's inventory command names something that begins with `prefix`.
pub(crate) async fn inventory_lacks(command: &str, prefix: &str) -> Checked {
    let listing = inventory(command, INVENTORY_DEADLINE).await.map_err(Stop::Failed)?;
    // Only the names: the rest of a listing may hold secrets.
    let words = listing.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let left: BTreeSet<_> = words.filter(|word| word.contains(prefix)).collect();
    require!(left.is_empty(), "the store's inventory still has {}", Vec::from_iter(left).join(", "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use bucketwright_driver::Identity;

    use super::*;
    use crate::exchange::tests::exchange;

    #[tokio::test]
    async fn an_inventory_command_that_hangs_is_a_failure() {
        let hung = inventory("exec sleep 600", Duration::from_millis(50)).await;
        assert_eq!(hung.unwrap_err(), "the inventory command did not end in 50ms");
    }

    fn key(id: &str, secret: &str) -> Pairs {
        Pairs::from([(keys::S3_ACCESS_KEY_ID.into(), id.into()), (keys::S3_SECRET_ACCESS_KEY.into(), secret.into())])
    }

    fn finder(secrets: &Pairs, clean: Exchange) -> KeyFinder {
        let account = Account {
            name: "first".into(),
            id: None,
            state: Pairs::new(),
            parameters: Pairs::new(),
            protocol: "s3".into(),
            identity: Identity::Key,
            permissions: vec![],
        };
        KeyFinder::learn(&account, secrets, &[clean])
    }

    #[test]
    fn a_key_is_found_in_a_reply_that_the_driver_never_got() {
        let created = |id: &str, secret: &str| {
            let reply =
                format!("<AccessKey><AccessKeyId>{id}</AccessKeyId><SecretAccessKey>{secret}</SecretAccessKey>");
            exchange("POST", "/", "Action=CreateAccessKey", &reply)
        };
        let finder = finder(&key("AKIA1", "se/cret"), created("AKIA1", "se/cret"));
        let other = exchange("POST", "/", "Action=CreateUser", "");
        assert_eq!(finder.harvest(&[other, created("AKIA22", "lo+st")]), BTreeSet::from([key("AKIA22", "lo+st")]));
        assert_eq!(finder.guess("second"), None);
    }

    #[test]
    fn a_key_that_the_driver_chose_is_found_in_its_request() {
        let put =
            |id: &str, secret: &str| exchange("PUT", &format!("/user?access-key={id}&secret-key={secret}"), "", "");
        let finder = finder(&key("k-first", "one"), put("k-first", "one"));
        assert_eq!(finder.harvest(&[put("k-second", "two")]), BTreeSet::from([key("k-second", "two")]));
        assert_eq!(finder.guess("second"), Some(key("k-second", "one")));
    }
}
