//! Fails each request of each operation in turn, and looks at what a retry or a clean-up makes of it.

use std::collections::BTreeSet;

use bucketwright_driver::{Bucket, ErrorKind, Mode, Pairs, Presence, Title};

use super::effects;
use super::optional::{needs_usage, reads_back, samples};
use crate::exchange::Exchange;
use crate::key::{Action, Key};
use crate::lab::{Lab, Seen, account_by_name, by_name};
use crate::leaks::{KeyFinder, changes};
use crate::tap::{Fault, Injected};
use crate::verdict::{Called, Checked, fail, require, skip};

/// What the host does after the failure.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Then {
    Retry,
    /// The claim was deleted meanwhile.
    Undo,
}

#[derive(Clone, Copy)]
struct Case {
    position: usize,
    fault: Fault,
    then: Then,
}

impl Case {
    /// Makes the call with this case's fault in it, and judges the error that comes back.
    async fn spoil<T>(self, lab: &Lab<'_>, call: impl Future<Output = Called<T>>) -> Checked<Injected<Called<T>>> {
        let injected = lab.tap.inject(self.position, self.fault, call).await;
        let (Some(hit), Some(Err(failure))) = (&injected.hit, &injected.result) else { return Ok(injected) };
        if self.fault == Fault::CutOff {
            return Ok(injected);
        }
        let is_passing = matches!(failure.error.kind, ErrorKind::Retry | ErrorKind::RetryAfter(_));
        require!(is_passing, "that calls for retry, but {failure}");
        let Some(may_land) = injected.may_land else {
            fail!("the driver gave no answer of its own: {}", failure.error)
        };
        if self.fault == Fault::LostReply && hit.is_write() {
            require!(may_land, "the request may still take effect, but may-land is false");
        } else if self.fault == Fault::Unsent {
            require!(!may_land, "nothing is in flight, but may-land is true, which makes the host wait for nothing");
        }
        Ok(injected)
    }
}

/// Runs `trial` for every way to fail each of the requests of a clean call.
async fn sweep(lab: &Lab<'_>, clean: &[Exchange], can_undo: bool, trial: impl AsyncFn(Case) -> Checked) -> Checked {
    let mut cases = 0;
    for (position, request) in clean.iter().enumerate() {
        let faults = [Fault::Unsent, Fault::Unavailable, Fault::WebPage, Fault::EmptyOk, Fault::LostReply];
        let mut plan = faults.map(|fault| (fault, Then::Retry)).to_vec();
        // Before the first write there is nothing to undo, and a crash is no different from not having started.
        if can_undo && clean[..=position].iter().any(Exchange::is_write) {
            plan.extend([(Fault::Unsent, Then::Undo), (Fault::LostReply, Then::Undo)]);
        }
        if request.is_write() {
            plan.push((Fault::CutOff, Then::Retry));
            plan.extend(can_undo.then_some((Fault::CutOff, Then::Undo)));
        }
        for (fault, then) in plan {
            let circumstances = format!("request {} of {} ({request}) {fault}", position + 1, clean.len());
            trial(Case { position, fault, then }).await.map_err(|stop| stop.during(circumstances))?;
            cases += 1;
        }
    }
    require!(cases > 0, "the call made no request");
    lab.note(format!("{cases} faults in {} request{}", clean.len(), if clean.len() == 1 { "" } else { "s" }));
    Ok(())
}

pub(super) async fn check(lab: &Lab<'_>) -> Checked {
    let clean = requests_of(lab, lab.check()).await?;
    let trial = async |case: Case| {
        let injected = case.spoil(lab, lab.check()).await?;
        let heard_back = injected.exchanges.len() > 1;
        require!(heard_back || !matches!(injected.result, Some(Ok(()))), "check succeeded without any reply");
        Ok(())
    };
    sweep(lab, &clean, false, trial).await
}

pub(super) async fn get_bucket(lab: &Lab<'_>) -> Checked {
    let bucket = by_name(&lab.new_bucket().await?.0);
    lab.expect(&bucket, Seen::Ours, "after create").await?;
    let clean = requests_of(lab, lab.get(&bucket)).await?;
    let trial = async |case: Case| match case.spoil(lab, lab.get(&bucket)).await?.result {
        Some(Ok(found)) if !matches!(found, Presence::Ours(_)) => fail!("our bucket was called {}", Seen::from(&found)),
        _ => Ok(()),
    };
    sweep(lab, &clean, false, trial).await
}

pub(super) async fn create_bucket(lab: &Lab<'_>) -> Checked {
    let clean = requests_of(lab, lab.create(&lab.bucket())).await?;
    let trial = async |case: Case| {
        let bucket = lab.bucket();
        let injected = case.spoil(lab, lab.create(&bucket)).await?;
        if case.then == Then::Retry {
            if !matches!(injected.result, Some(Ok(_))) {
                lab.create(&bucket).await?;
            }
            lab.expect(&bucket, Seen::Ours, "after create succeeded").await?;
        }
        lab.delete(&bucket, false).await?;
        lab.expect(&bucket, Seen::Absent, "after delete answered done").await
    };
    sweep(lab, &clean, true, trial).await
}

pub(super) async fn delete_bucket(lab: &Lab<'_>) -> Checked {
    let filled = async || -> Checked<Bucket> {
        let used = lab.bucket_in_use().await?;
        lab.revoke(&used.account).await?;
        Ok(by_name(&used.bucket))
    };
    let bucket = filled().await?;
    let clean = requests_of(lab, lab.delete(&bucket, true)).await?;
    let trial = async |case: Case| {
        let bucket = filled().await?;
        let foreign = Bucket { mark: lab.bucket().mark, title: Title::Reserved, ..bucket.clone() };
        lab.tap.inject(case.position, case.fault, lab.delete(&foreign, true)).await;
        lab.expect(&bucket, Seen::Ours, "after a delete with another mark").await?;
        if !matches!(case.spoil(lab, lab.delete(&bucket, true)).await?.result, Some(Ok(()))) {
            lab.delete(&bucket, true).await?;
        }
        lab.expect(&bucket, Seen::Absent, "after delete answered done").await
    };
    sweep(lab, &clean, false, trial).await
}

pub(super) async fn grant(lab: &Lab<'_>) -> Checked {
    let bystander = lab.bucket_in_use().await?;
    let new_account = || lab.account(&[(&bystander.bucket, Mode::ReadWrite)]);
    let key = |secrets: &Pairs| Key::new(lab, secrets.clone(), &bystander.info);
    let sample = new_account();
    let (granted, clean) = lab.tap.watch(lab.grant(&sample)).await;
    let finder = KeyFinder::learn(&sample, &granted?.secrets, &clean);
    lab.revoke(&sample).await?;

    let trial = async |case: Case| {
        let account = new_account();
        let injected = case.spoil(lab, lab.grant(&account)).await?;
        let mut keys = finder.harvest(&injected.exchanges);
        let granted = match injected.result {
            Some(Ok(granted)) if case.fault != Fault::CutOff => Some(granted),
            _ if case.then == Then::Retry => Some(lab.grant(&account).await?),
            _ => None,
        };
        if let Some(granted) = granted {
            key(&granted.secrets).works().await.map_err(|stop| stop.during("grant succeeded"))?;
            for lost in keys.iter().filter(|lost| **lost != granted.secrets) {
                key(lost).loses(Action::List).await.map_err(|stop| stop.during("a key that was never returned"))?;
            }
            keys.insert(granted.secrets);
        }

        let undoing = requests_of(lab, lab.revoke(&account)).await?;
        for secrets in keys.into_iter().chain(finder.guess(&account.name)) {
            key(&secrets).is_dead().await.map_err(|stop| stop.during("after revoke"))?;
        }
        // After any other fault the driver may have rolled back by itself.
        let made = if case.fault == Fault::CutOff { changes(&injected.exchanges) } else { BTreeSet::new() };
        if let Some(made) = made.first().filter(|_| changes(&undoing).is_empty()) {
            fail!("{made} took effect, and revoke changed nothing");
        }
        Ok(())
    };
    sweep(lab, &clean, true, trial).await?;
    if !finder.sees_keys() {
        lab.note("keys do not cross the wire in the clear, so lost ones were not tried");
    }
    bystander.key.works().await.map_err(|stop| stop.during("another account on the bucket, after all faults"))
}

pub(super) async fn revoke(lab: &Lab<'_>) -> Checked {
    let bystander = lab.bucket_in_use().await?;
    let granted = async || -> Checked<_> {
        let (account, key) = lab.key(&lab.account(&[(&bystander.bucket, Mode::ReadWrite)]), &bystander.info).await?;
        key.can(Action::List).await?;
        Ok((account_by_name(&account), key))
    };
    let (sample, _) = granted().await?;
    let clean = requests_of(lab, lab.revoke(&sample)).await?;
    let trial = async |case: Case| {
        let (account, key) = granted().await?;
        let Injected { result, mut exchanges, .. } = case.spoil(lab, lab.revoke(&account)).await?;
        if !matches!(result, Some(Ok(()))) {
            let again = requests_of(lab, lab.revoke(&account)).await?;
            exchanges.extend(again);
        }
        key.is_dead().await.map_err(|stop| stop.during("revoke succeeded"))?;
        match changes(&clean).difference(&changes(&exchanges)).next() {
            Some(skipped) => fail!("revoke succeeded without {skipped}, which a clean one needs"),
            None => Ok(()),
        }
    };
    sweep(lab, &clean, false, trial).await?;
    bystander.key.works().await.map_err(|stop| stop.during("another account on the bucket, after all faults"))
}

pub(super) async fn settings(lab: &Lab<'_>) -> Checked {
    let (basic, texts) = (samples(lab)?, effects::samples(lab));
    let (bucket, _) = lab.new_bucket().await?;
    // A store may turn some on by default.
    let mut all = lab.read_settings(&bucket).await?;
    // All are turned on, since one that is off would read the same if its failed request were ignored.
    for on in [&basic, &texts] {
        lab.write_settings(&bucket, on).await?;
        all.extend(on.clone());
    }
    reads_back(lab, &bucket, &all).await?;

    let reads = requests_of(lab, lab.read_settings(&bucket)).await?;
    let read = async |case: Case| match case.spoil(lab, lab.read_settings(&bucket)).await?.result {
        Some(Ok(found)) if found != all => fail!("the settings {all:?} were read as {found:?}"),
        _ => Ok(()),
    };
    sweep(lab, &reads, false, read).await?;

    for on in [basic].into_iter().chain(Some(texts).filter(|texts| lab.options.thorough && !texts.is_empty())) {
        let off: Pairs = on.keys().map(|key| (key.clone(), String::new())).collect();
        lab.write_settings(&bucket, &off).await?;
        let clean = requests_of(lab, lab.write_settings(&bucket, &on)).await?;
        let write = async |case: Case| {
            lab.write_settings(&bucket, &off).await?;
            if !matches!(case.spoil(lab, lab.write_settings(&bucket, &on)).await?.result, Some(Ok(()))) {
                lab.write_settings(&bucket, &on).await?;
            }
            reads_back(lab, &bucket, &all).await
        };
        sweep(lab, &clean, false, write).await?;
    }
    Ok(())
}

pub(super) async fn usage(lab: &Lab<'_>) -> Checked {
    needs_usage(lab)?;
    let (bucket, _) = lab.new_bucket().await?;
    let clean = requests_of(lab, lab.measure(&bucket)).await?;
    let trial = async |case: Case| {
        let injected = case.spoil(lab, lab.measure(&bucket)).await?;
        let gave_up_there = injected.exchanges.len() == case.position + 1;
        require!(!gave_up_there || !matches!(injected.result, Some(Ok(_))), "measure answered without its figures");
        Ok(())
    };
    sweep(lab, &clean, false, trial).await
}

pub(super) async fn inventory(lab: &Lab<'_>) -> Checked {
    if lab.list_buckets(None).await?.is_none() {
        skip!("the driver does not export `inventory`");
    }
    let account = lab.bucket_in_use().await?.account;
    let clean = requests_of(lab, lab.has_account(&account)).await?;
    let trial = async |case: Case| {
        let answer = case.spoil(lab, lab.has_account(&account)).await?.result;
        require!(!matches!(answer, Some(Ok(Some(false)))), "has-account called a live account lost");
        Ok(())
    };
    sweep(lab, &clean, false, trial).await?;
    listing(lab, async || lab.list_buckets(None).await.map(drop)).await?;
    listing(lab, async || lab.list_accounts(None).await.map(drop)).await
}

/// Others may change the store meanwhile, so entries are not compared. Only the first requests are failed, since a
/// listing may make one for each bucket.
async fn listing(lab: &Lab<'_>, list: impl AsyncFn() -> Called<()>) -> Checked {
    let mut clean = requests_of(lab, list()).await?;
    clean.truncate(2);
    let trial = async |case: Case| {
        let injected = case.spoil(lab, list()).await?;
        let gave_up_there = injected.exchanges.len() == case.position + 1;
        require!(!gave_up_there || !matches!(injected.result, Some(Ok(()))), "a listing succeeded without its reply");
        Ok(())
    };
    sweep(lab, &clean, false, trial).await
}

/// The requests of a call that has to succeed.
async fn requests_of<T, E>(lab: &Lab<'_>, call: impl Future<Output = Result<T, E>>) -> Result<Vec<Exchange>, E> {
    let (result, requests) = lab.tap.watch(call).await;
    result.map(|_| requests)
}
