//! Issuing, replacing and rotating keys, by the steps that `decide::rotation` gives.

use bucketwright_api::{
    Api, Kind, Strings,
    names::option,
    record::{AccessRecordSpec, Account, Grant, Stage},
};
use bucketwright_driver::{Error, ErrorKind, Title};

use crate::{
    audit::{Action, Entry, cause},
    decide::{
        authorize::{Authorization, authorize},
        rotation::{
            Cause, GrantState, Keys, Next, end_held, has_key_to_end, has_stray_account, keep_to_schedule, make_way,
            next_step, promote, renewal_time,
        },
        scope::exceeds,
    },
    item::Item,
    memory::{GrantProgress, Operation},
    model::{
        bucket::bucket_request,
        record::{Record, modes_of, schedule_of, set_rights},
    },
    naming,
    options::{self, policies::Schedule},
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        access::{
            dependants::{Dependants, is_published, read_dependants},
            enforce::Enforced,
            evidence::gather,
            publish::{are_dependants_settled, refresh_dependants, write_dependants},
            record::{add_account, grant_progress, save, set_grant_progress},
            restore::absorb_restored,
            revoke::save_and_revoke_due,
        },
        bucket::ownership::verify_ownership,
        context::Context,
        lookup::bucket_of,
    },
    secret::{content::has_key, fallback::Shapes},
    store::calls::Store,
    time::later,
};

/// All the work on an access whose keys may stay.
pub(crate) async fn sync_keys(
    cx: &Context<'_>,
    access: &Item,
    record: &mut Record,
    dependants: &mut Dependants,
    enforced: Enforced,
) -> Step<()> {
    let Enforced { store, revoked, authorized } = enforced;
    let is_wider = authorized.as_ref().is_ok_and(Authorization::is_change);
    let store = match store {
        // A driver that is down says so itself. An access that needs nothing of it stays as it is.
        Err(Stop::Problem(_)) if revoked.is_ok() && is_at_rest(cx, access, record) => return Ok(()),
        other => other?,
    };
    if is_key_lost(cx, access, record) && record.pending().is_none() && has_key_again(cx, &store, record).await {
        cx.remember(access, |memory| memory.lost_account = None);
    }
    let mut rotator = Rotator { cx, store: &store, access, record, dependants, revoked };
    let result = rotator.run(is_wider).await;
    // A tenant can list more claims than one of the store's policies holds.
    let is_for_claims =
        rotator.record.pending().is_some_and(|it| it.issued_for.as_deref() == Some(cause::FURTHER_CLAIMS));
    if result
        .as_ref()
        .is_err_and(|stop| is_beyond_the_tenant(stop) && !(is_for_claims && stop.is(Reason::StoreRefused)))
    {
        cx.remember(access, |memory| memory.overdue_since = None);
    }
    let result = result.and(rotator.revoked);
    if is_key_lost(cx, access, record) {
        result.map_err(|stop| stop.and("The store has lost the key that is in the Secret"))?;
        schedule_of(record)
            .map_err(|problem| problem.and("Until then, the key that the store has lost is not replaced"))?;
    } else {
        cx.remember(access, |memory| memory.lost_account = None);
        result?;
    }
    match authorized {
        Ok(authorization) => authorization.refusal().cloned().map_or(Ok(()), Err)?,
        // These matter only when a key is needed, and the rotation has then said so.
        Err(problem) if problem.is(Reason::TooManyKeys) || problem.is(Reason::BucketLost) => {}
        Err(problem) => return Err(problem.into()),
    }
    schedule_of(record)?;
    Ok(options::check_annotations(access.key.kind(), access)?)
}

/// Whether a sweep has found the current key gone from the store.
///
/// It is replaced by a rotation and not ended at once, so that a driver's mistake still leaves the overlap.
pub(crate) fn is_key_lost(cx: &Context<'_>, access: &Item, record: &Record) -> bool {
    let current = record.current().map(|account| account.name.as_str());
    current.is_some() && cx.remember(access, |memory| memory.lost_account.as_deref() == current)
}

/// The store may have been restored since the sweep, or may have lagged.
async fn has_key_again(cx: &Context<'_>, store: &Store, record: &Record) -> bool {
    let (spec, Some(current)) = (&record.spec, record.current()) else { return false };
    matches!(store.has_lost(&cx.requester(spec.api.access(), &spec.access), spec, current).await, Ok(false))
}

fn is_at_rest(cx: &Context<'_>, access: &Item, record: &Record) -> bool {
    let keys = observe(cx, access, record, is_published(cx, record), false);
    let Next::Rest { until } = next_step(&keys, cx.now()) else { return false };
    until.inspect(|time| cx.wake_at(*time));
    true
}

/// A tenant can fail the writes in its namespace, take a Secret's name, and use up its keys.
fn is_beyond_the_tenant(stop: &Stop) -> bool {
    !matches!(stop, Stop::Again)
        && ![Reason::ApiError, Reason::SecretInUse, Reason::TooManyKeys].into_iter().any(|it| stop.is(it))
}

fn observe<'r>(cx: &Context<'_>, access: &Item, record: &'r Record, is_in_secret: bool, is_wider: bool) -> Keys<'r> {
    // While the class can't be read nobody knows how long the old key must last, so only one that expires is replaced.
    let schedule = schedule_of(record).ok();
    Keys {
        accounts: &record.spec.accounts,
        grant: match grant_progress(cx, record) {
            Some(GrantProgress::Unsent) => GrantState::Unsent,
            Some(GrantProgress::Answered(_)) => GrantState::Answered,
            Some(GrantProgress::Published) => GrantState::Published,
            None => GrantState::OutcomeUnknown,
        },
        is_in_secret,
        is_change_wanted: schedule.is_some()
            && (is_rotation_asked(access, record) || is_wider || is_key_lost(cx, access, record)),
        rotate_every: schedule.and_then(|schedule| schedule.every),
    }
}

struct Rotator<'r, 'a> {
    cx: &'r Context<'a>,
    store: &'r Store,
    access: &'r Item,
    record: &'r mut Record,
    dependants: &'r mut Dependants,
    revoked: Step<()>,
}

impl Rotator<'_, '_> {
    async fn run(&mut self, is_wider: bool) -> Step<()> {
        let (cx, store, access) = (self.cx, self.store, self.access);
        absorb_restored(cx, store, self.record).await?;
        let shapes = Shapes::read(&self.record.spec.options, access);
        // An answer that could not be saved may be for a key that has expired since.
        self.copy_answer();
        loop {
            let is_in_secret = self.is_in_secret(&shapes).await?;
            match next_step(&observe(cx, access, self.record, is_in_secret, is_wider), cx.now()) {
                Next::Begin(Cause::Rotation) if let Err(refused) = self.authorize() => {
                    return self.refresh(&shapes).await.and(Err(refused.into()));
                }
                Next::Begin(cause) => self.begin(cause).await?,
                Next::Grant => self.grant(&shapes).await?,
                Next::Publish => return self.publish(&shapes).await,
                Next::Promote => return self.promote().await.and(Err(Stop::Again)),
                Next::Rest { until } => {
                    until.inspect(|time| cx.wake_at(*time));
                    return self.refresh(&shapes).await;
                }
            }
        }
    }

    /// It reads the Secrets only if their cached metadata leaves a doubt.
    async fn is_in_secret(&mut self, shapes: &Shapes) -> Step<bool> {
        let (cx, record) = (self.cx, &*self.record);
        let Some(account) = record.pending().or(record.current()) else { return Ok(false) };
        let is_settled = match shapes.wanted() {
            _ if record.pending().is_some() => false,
            Ok(shape) => are_dependants_settled(cx, self.store, record, self.dependants, shape),
            Err(_) => is_published(cx, record),
        };
        Ok(is_settled
            || read_dependants(cx, self.dependants, &record.spec)
                .await?
                .credentials_of(&record.spec, account)
                .is_some())
    }

    fn authorize(&self) -> Result<Authorization, Problem> {
        let (evidence, request) = gather(self.cx, self.access, &self.record.spec, Some(self.store), true);
        authorize(&evidence, &request)
    }

    async fn begin(&mut self, cause: Cause) -> Step<()> {
        let (authorization, now) = (self.authorize()?, self.cx.now());
        let issued_for = self.asked_by(cause, &authorization);
        let overlap = schedule_of(self.record).map_or(Schedule::CAUTIOUS_OVERLAP, |it| it.overlap);
        let spec = &mut self.record.spec;
        // The record's modes are the most that any of its keys can do, so they narrow only once those have ended.
        let is_narrower = spec.grants.iter().zip(authorization.modes()).any(|(grant, mode)| !mode.includes(grant.mode));
        let mut scopes = spec.grants.iter().zip(authorization.scopes());
        let is_narrower = is_narrower
            || (spec.generation > 0 && scopes.any(|(grant, scope)| exceeds(grant.mode, &grant.scope, scope)));
        if is_narrower && has_key_to_end(&spec.accounts, now) {
            return Err(Stop::Again);
        }
        make_way(&mut spec.accounts, cause, now, self.store.outcome_unknown_until(now));
        if authorization.is_narrowing() {
            end_held(&mut spec.accounts, later(now, overlap));
        }
        if let Some(request) = rotation_request(self.access).filter(|_| cause == Cause::Rotation) {
            spec.rotation_request = request;
        }
        set_rights(spec, 0, authorization.modes(), authorization.scopes());
        add_account(self.cx, spec, Stage::Issuing);
        spec.accounts.last_mut().into_iter().for_each(|account| account.issued_for.clone_from(&issued_for));
        self.revoked = save_and_revoke_due(self.cx, self.store, self.record).await?;
        self.cx.remember(self.access, |memory| memory.keys_ended_for = None);
        Ok(())
    }

    /// What the audit log gives as the cause of the next key. `None` if the access has yet to get its first.
    fn asked_by(&self, cause: Cause, authorization: &Authorization) -> Option<String> {
        let (cx, record) = (self.cx, &*self.record);
        let is_expiring =
            || record.current().and_then(|it| renewal_time(it, None)).is_some_and(|time| time <= cx.now());
        let name = match cause {
            Cause::OutcomeUnknown | Cause::Expired => return record.pending()?.issued_for.clone(),
            Cause::NoKey => cx.remember(self.access, |memory| memory.keys_ended_for).unwrap_or(cause::NO_KEY),
            Cause::SecretLost => cause::SECRET_LOST,
            Cause::Rotation if authorization.is_narrowing() => cause::NARROWED,
            Cause::Rotation if is_key_lost(cx, self.access, record) => cause::KEY_LOST,
            Cause::Rotation if is_rotation_asked(self.access, record) => cause::ROTATE,
            Cause::Rotation if authorization.is_change() => cause::MODE_CHANGED,
            Cause::Rotation if is_expiring() => cause::EXPIRY,
            Cause::Rotation => cause::SCHEDULE,
        };
        Some(name.to_owned())
    }

    /// A grant that has been answered is never made again.
    async fn grant(&mut self, shapes: &Shapes) -> Step<()> {
        let (cx, store) = (self.cx, self.store);
        if has_stray_account(&self.record.spec.accounts) {
            self.revoked.clone()?;
        }
        shapes.check_class()?;
        let account = self.record.pending().cloned().ok_or(Stop::Again)?;
        // An earlier leader may have given the account up, and our cache may not have heard.
        if !self.record.is_confirmed {
            cx.confirm_current(&self.record.item).await?;
        }
        // A bucket may have become another's since it was last looked at, unless that was for this new record.
        if !self.record.is_new || account.stage != Stage::First {
            read_details(cx, store, self.access, &mut self.record.spec).await?;
        }
        // Asked again, with no wait between the answer and the call.
        let (mut evidence, request) = gather(cx, self.access, &self.record.spec, Some(store), true);
        evidence.accounts = evidence.accounts.saturating_sub(1);
        let authorization = authorize(&evidence, &request)?
            .narrowed_to(modes_of(&self.record.spec))
            .and_then(|it| it.within_scopes_of(&self.record.spec.grants))
            .ok_or(Stop::Again)?;

        let (record, spec) = (&*self.record, &self.record.spec);
        let who = cx.requester(spec.api.access(), &spec.access);
        let grant = async {
            let credentials = store.grant(&who, authorization, spec, &account).await?;
            if spec.terms.service_account.is_none() && !has_key(&spec.terms.protocol, &credentials.secrets) {
                let message = format!("the driver returned no {} key. Its vendor must mend it", spec.terms.protocol);
                return Err(Error::new(ErrorKind::NeedsChange, "NoCredentials", message));
            }
            Ok(credentials)
        };
        set_grant_progress(cx, record, None);
        match cx.call(store, &record.item, (Operation::Grant, ""), grant).await {
            Ok(credentials) => {
                let id = Some(credentials.id.clone()).filter(|id| !id.is_empty());
                audit_grant(cx, spec, &Account { id, ..account });
                set_grant_progress(cx, record, Some(GrantProgress::Answered(Box::new(credentials))));
                // Memory goes with the record, which may have been removed meanwhile.
                grant_progress(cx, record).map(drop).ok_or(Stop::Again)
            }
            Err(failed) if failed.error.may_land => {
                let late = (account.name, store.outcome_unknown_until(cx.now()));
                cx.remember(&record.item, |memory| memory.late_grant = Some(late));
                Err(failed.into())
            }
            Err(failed) => {
                set_grant_progress(cx, record, Some(GrantProgress::Unsent));
                spec.grants.iter().for_each(|grant| have_claim_check(cx, spec.api, grant, &failed.error));
                Err(failed.into())
            }
        }
    }

    /// Gives the key of a grant that was answered, and puts what revoking or renewing will need into the working copy.
    fn copy_answer(&mut self) -> Option<Strings> {
        let Some(GrantProgress::Answered(answer)) = grant_progress(self.cx, self.record) else { return None };
        let account = self.record.pending_mut()?;
        // Most drivers give nothing, which costs no write.
        account.id = Some(answer.id).filter(|id| *id != account.name && !id.is_empty());
        (account.state, account.expires_at) = (answer.state, answer.expires_at);
        Some(answer.secrets)
    }

    async fn publish(&mut self, shapes: &Shapes) -> Step<()> {
        let (cx, credentials) = (self.cx, self.copy_answer());
        let account = self.record.pending().cloned().ok_or(Stop::Again)?;
        save(cx, self.record).await?;
        self.follow_config().await?;
        let spec = &self.record.spec;
        let published = read_dependants(cx, self.dependants, spec).await?.credentials_of(spec, &account);
        let credentials = credentials.or(published).ok_or(Stop::Again)?;
        let fault = write_dependants(cx, self.store, spec, self.dependants, shapes, (&account, &credentials)).await?;
        set_grant_progress(cx, self.record, Some(GrantProgress::Published));
        self.promote().await?;
        Ok(fault.map_or(Ok(()), Err)?)
    }

    async fn promote(&mut self) -> Step<()> {
        let (now, overlap) =
            (self.cx.now(), schedule_of(self.record).map_or(Schedule::CAUTIOUS_OVERLAP, |it| it.overlap));
        self.cx.remember(self.access, |memory| memory.overdue_since = None);
        self.record.promote_first();
        promote(&mut self.record.spec.accounts, now, later(now, overlap));
        if let Ok(Schedule { every: Some(every), overlap }) = schedule_of(self.record) {
            keep_to_schedule(&mut self.record.spec.accounts, every, overlap, now);
        }
        save(self.cx, self.record).await
    }

    async fn refresh(&mut self, shapes: &Shapes) -> Step<()> {
        self.follow_config().await?;
        refresh_dependants(self.cx, self.store, self.record, self.dependants, shapes).await
    }

    /// A new config may give applications another address.
    async fn follow_config(&mut self) -> Step<()> {
        if self.record.spec.config_digest != self.store.config_digest() {
            read_details(self.cx, self.store, self.access, &mut self.record.spec).await?;
        }
        save(self.cx, self.record).await
    }
}

/// Reads each bucket's connection details, which also proves that it is there and still ours.
pub(crate) async fn read_details(
    cx: &Context<'_>,
    store: &Store,
    item: &Item,
    spec: &mut AccessRecordSpec,
) -> Step<()> {
    let (who, api) = (cx.requester(item.key.kind(), &spec.access), spec.api);
    for grant in &mut spec.grants {
        let request = bucket_request(&grant.backend, Title::Marked);
        let look =
            async { verify_ownership(store.get_bucket(&who, &request).await?, &request.name, grant.backend.origin) };
        let found = cx.call(store, item, (Operation::Get, &request.name), look).await;
        let mut details = found.inspect_err(|failed| have_claim_check(cx, api, grant, &failed.error))?.details;
        details.retain(|key, _| key.starts_with(&spec.terms.protocol));
        grant.details = details;
    }
    spec.config_digest = store.config_digest();
    Ok(())
}

/// The claim is where users are told to look, so what an access's call finds must not wait for its periodic check.
fn have_claim_check(cx: &Context<'_>, api: Api, grant: &Grant, error: &Error) {
    if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Conflict)
        && let Ok(Some(bucket)) = bucket_of(cx, api, grant)
        && bucket.record.trouble.is_none()
    {
        let now = cx.now();
        cx.remember(&bucket.item, |memory| memory.bucket.next_check = Some(now));
        cx.shared.cache.wake(grant.claim.key(Kind::Claim(api)));
    }
}

fn audit_grant(cx: &Context<'_>, spec: &AccessRecordSpec, account: &Account) {
    let (action, cause) =
        account.issued_for.as_deref().map_or((Action::Grant, cause::NEW_ACCESS), |it| (Action::Rotation, it));
    let entry = Entry::of_key(action, cause, spec, account);
    cx.audit(&entry, entry.subject.clone(), 0);
}

pub(crate) fn is_rotation_asked(access: &Item, record: &Record) -> bool {
    rotation_request(access).is_some_and(|request| request != record.spec.rotation_request)
}

/// A digest, so that a record stays small whatever the annotation holds.
pub(crate) fn rotation_request(access: &Item) -> Option<String> {
    access.annotation(option::ROTATE).map(|value| naming::digest(&value))
}
