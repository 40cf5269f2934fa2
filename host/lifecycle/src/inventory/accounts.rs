//! The accounts of a sweep.

use std::collections::{HashMap, HashSet};

use bucketwright_api::{
    Key, Kind,
    inventory::{Entry, State},
    record::{Account, Stage},
};
use bucketwright_driver::{Error, ListedAccount};
use futures::{StreamExt, stream};

use crate::{
    inventory::sweep::{AT_A_TIME, Failures, Sweep, every_page, path_of},
    model::record::{Record, holds_key_of, secrets_of},
    naming,
};

#[derive(Default)]
struct Recorded {
    /// By each account's name and id.
    owners: HashMap<String, (State, String)>,
    /// The records of this driver, each with what the store calls the key that is in use.
    in_use: Vec<(Key, String)>,
}

impl Recorded {
    async fn read(&mut self, sweep: &Sweep<'_>) {
        self.in_use.clear();
        let visit = |item| {
            let Ok(record) = Record::read(item) else { return };
            let is_here = sweep.is_here(&record.spec.home);
            for account in &record.spec.accounts {
                let whose = match &account.inherited_from {
                    Some(cluster) => (State::AnotherCluster, cluster.clone()),
                    None => (State::Ours, path_of(&record.spec.access)),
                };
                // A name holds a UID, and an id may be another account's on another store.
                let names = [&account.name].into_iter().chain(account.id.iter().filter(|_| is_here));
                self.owners.extend(names.map(|name| (name.clone(), whose.clone())));
            }
            let in_use = key_in_use(sweep, &record).filter(|_| sweep.serves(&record.spec.home));
            self.in_use.extend(in_use.map(|account| (record.item.key.clone(), account.id_or_name().to_owned())));
        };
        sweep.for_each(Kind::AccessRecord, visit).await;
    }

    fn entry_for(&self, ListedAccount { id, name }: ListedAccount) -> Entry {
        let (state, owner) = match [&id].into_iter().chain(&name).find_map(|name| self.owners.get(name)) {
            Some(whose) => whose.clone(),
            None if naming::is_own_account_name(name.as_deref().unwrap_or(&id)) => (State::LeftBehind, String::new()),
            None => (State::Unmanaged, String::new()),
        };
        Entry { name: id, state, owner, usage: None }
    }
}

/// A first account is recorded before it is granted, and only its Secret says that it was. That can only spare a question.
fn key_in_use<'a>(sweep: &Sweep<'_>, record: &'a Record) -> Option<&'a Account> {
    let is_in_secret = |account: &Account| {
        secrets_of(&record.spec).filter_map(|key| sweep.cache.get(&key)).any(|it| holds_key_of(&it, account))
    };
    let is_in_use = |it: &&Account| it.stage == Stage::Current || (it.stage == Stage::First && is_in_secret(it));
    record.spec.accounts.iter().find(is_in_use).filter(|it| it.inherited_from.is_none() && !record.item.is_deleting())
}

pub(super) async fn sweep(sweep: &Sweep<'_>) -> Result<Vec<Entry>, Error> {
    // A record comes before its account and goes after it, so one of the two readings has it.
    let mut recorded = Recorded::default();
    recorded.read(sweep).await;
    let listed = every_page(|cursor| sweep.store.list_accounts(cursor)).await;
    recorded.read(sweep).await;

    // A listed account may have lost its key, so each is asked about in turn.
    let on_store: Option<HashSet<_>> = listed.as_ref().ok().map(|all| all.iter().map(|it| it.id.as_str()).collect());
    let mut suspects = std::mem::take(&mut recorded.in_use);
    suspects.retain(|(_, id)| sweep.is_turn_of(id) || on_store.as_ref().is_some_and(|all| !all.contains(id.as_str())));
    let mut answers =
        stream::iter(suspects).map(|(record, id)| confirm_loss(sweep, record, id)).buffer_unordered(AT_A_TIME);
    let (mut lost, mut failures) = (Vec::new(), Failures::default());
    while let Some(answer) = answers.next().await {
        lost.extend(failures.tolerate(answer)?.flatten());
    }
    failures.report()?;

    let is_lost: HashSet<_> = lost.iter().map(|entry| entry.name.clone()).collect();
    let others = listed?.into_iter().filter(|it| !is_lost.contains(&it.id)).map(|it| recorded.entry_for(it));
    Ok(others.chain(lost).collect())
}

/// Asks by name, and has the access's reconcile replace a key that is gone.
async fn confirm_loss(sweep: &Sweep<'_>, key: Key, id: String) -> Result<Option<Entry>, Error> {
    let in_use = || {
        let record = Record::read(sweep.cache.get(&key)?).ok()?;
        let account = key_in_use(sweep, &record).filter(|account| account.id_or_name() == id)?.clone();
        Some((record, account))
    };
    let Some((record, account)) = in_use() else { return Ok(None) };
    // We may have revoked it meanwhile.
    let is_lost = sweep.store.has_lost(&sweep.requester(), &record.spec, &account).await? && in_use().is_some();
    let (owner, lost) = (path_of(&record.spec.access), is_lost.then(|| account.name.into_boxed_str()));
    let access = sweep.cache.get(&record.access_key()).filter(|access| access.uid == record.spec.access.uid);
    if let Some(access) = access
        && sweep.cache.remember(&access, |memory| std::mem::replace(&mut memory.lost_account, lost.clone())) != lost
    {
        sweep.cache.wake(access.key);
    }
    if is_lost {
        tracing::warn!(account = id, access = owner, "the store has lost this key");
    }
    Ok(is_lost.then_some(Entry { name: id, state: State::Lost, owner, usage: None }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_left_behind_only_if_we_could_have_named_it() {
        const UID: &str = "2b8e6a10-94cd-4f73-a1e5-6d3f70b2c849";
        let (own, recorded) = (naming::account_name(UID, 1, 7), naming::account_name(UID, 2, 7));
        let known = Recorded { owners: [(recorded.clone(), (State::Ours, "a/b".into()))].into(), in_use: Vec::new() };
        for (id, name, expected) in [
            (&*recorded, None, State::Ours),
            ("GK31", Some(&*recorded), State::Ours),
            (&own, None, State::LeftBehind),
            ("GK32", Some(&own), State::LeftBehind),
            (&naming::upstream_account_name(UID), None, State::Unmanaged),
            ("backup", Some("backup"), State::Unmanaged),
            ("ba-éééééééééééééééééééééééééééééééé-1", None, State::Unmanaged),
        ] {
            let listed = ListedAccount { id: id.to_owned(), name: name.map(str::to_owned) };
            assert_eq!(known.entry_for(listed).state, expected, "{id}");
        }
    }
}
