//! Key rotation, as one state machine. Every new key is a new account, which is recorded before it is granted.
//!
//! ```text
//!        Begin              Grant, Publish            a newer key is published            its time comes
//! (none) ─────▶ Issuing ───────────────────▶ Current ──────────────────────────▶ Retiring ───────────────▶ (revoked)
//!                  │                            │ its Secret is lost                ▲
//!                  │                            └──────────▶ Held ──────────────────┤
//!                  └──────── its grant's outcome is unknown, or it expires ─────────┘
//! ```

use std::time::Duration;

use bucketwright_api::{
    Strings,
    record::{Account, Stage},
};
use jiff::Timestamp;

use crate::{
    model::record::is_pending,
    time::{elapsed, later},
};

/// How many replaced accounts stay alive for the pods that may still hold their keys.
const MAX_HELD: usize = 3;
/// A key that expires is not renewed sooner than this, and none is published late with less than this left.
const SHORTEST_LIFE: Duration = Duration::from_secs(5);

/// What this process knows about the pending account's grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GrantState {
    /// Never sent, or refused with a clear answer, so it is safe to send.
    Unsent,
    /// We hold its key.
    Answered,
    Published,
    OutcomeUnknown,
}

pub(crate) struct Keys<'a> {
    pub accounts: &'a [Account],
    pub grant: GrantState,
    /// A Secret holds the key of the pending account or, if there is none, of the current one.
    pub is_in_secret: bool,
    /// The owner has asked for a rotation, or may now have a wider mode.
    pub is_change_wanted: bool,
    pub rotate_every: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// Record a new account.
    Begin(Cause),
    /// Ask the store for the pending account's key.
    Grant,
    /// Write the pending account's key to the Secrets, and promote the account.
    Publish,
    /// Make the pending account current, and start the overlap of those before it.
    Promote,
    Rest {
        until: Option<Timestamp>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    NoKey,
    Rotation,
    SecretLost,
    OutcomeUnknown,
    /// The pending account's key ran out while its Secret could not be written.
    Expired,
}

pub(crate) fn next_step(keys: &Keys<'_>, now: Timestamp) -> Next {
    if let Some(pending) = keys.accounts.iter().find(|account| is_pending(account)) {
        let is_spent = |margin| pending.expires_at.is_some_and(|end| end <= later(now, margin));
        return match (keys.grant, keys.is_in_secret) {
            (GrantState::Answered, false) if is_spent(SHORTEST_LIFE) => Next::Begin(Cause::Expired),
            (GrantState::Answered, true) if is_spent(Duration::ZERO) => Next::Begin(Cause::Expired),
            (GrantState::Answered, _) | (_, true) => Next::Publish,
            (GrantState::Unsent, false) => Next::Grant,
            // Its Secret is lost already. As the current account, it is then held and replaced.
            (GrantState::Published, false) => Next::Promote,
            // The first grant could land late and undo a second. A new name needs no waiting.
            (GrantState::OutcomeUnknown, false) => Next::Begin(Cause::OutcomeUnknown),
        };
    }
    let Some(current) = keys.accounts.iter().find(|account| account.stage == Stage::Current) else {
        return Next::Begin(Cause::NoKey);
    };
    match renewal_time(current, keys.rotate_every) {
        _ if !keys.is_in_secret => Next::Begin(Cause::SecretLost),
        _ if keys.is_change_wanted => Next::Begin(Cause::Rotation),
        Some(time) if time <= now => Next::Begin(Cause::Rotation),
        until => Next::Rest { until },
    }
}

/// When the current account is to be replaced: on schedule, or with a third of its life left.
pub(crate) fn renewal_time(account: &Account, every: Option<Duration>) -> Option<Timestamp> {
    let before_expiry =
        account.expires_at.map(|expiry| (elapsed(account.issued_at, expiry) / 3 * 2).max(SHORTEST_LIFE));
    every.into_iter().chain(before_expiry).min().map(|life| later(account.issued_at, life))
}

/// When the schedule wants the key that applications have replaced, whether or not its Secret is still there.
pub(crate) fn scheduled_time(accounts: &[Account], every: Duration) -> Option<Timestamp> {
    let newest =
        accounts.iter().rfind(|account| is_in_use(account)).or_else(|| accounts.iter().find(|it| is_pending(it)));
    newest.map(|account| later(account.issued_at, every))
}

/// Deleting a Secret must not put off a key's end. A held key ends when the schedule would have ended it.
pub(crate) fn keep_to_schedule(accounts: &mut [Account], every: Duration, overlap: Duration, now: Timestamp) {
    for account in accounts.iter_mut().filter(|account| account.stage == Stage::Held) {
        let end = later(later(account.issued_at, every).max(now), overlap);
        account.revoke_at = Some(account.revoke_at.map_or(end, |earlier| earlier.min(end)));
    }
}

/// Keys that were held for lost Secrets end by `end`, since the next key may do less.
pub(crate) fn end_held(accounts: &mut [Account], end: Timestamp) {
    accounts.iter_mut().filter(|account| account.stage == Stage::Held).for_each(|account| retire(account, end));
}

/// Makes way for a new account. Until `unknown_until`, a grant of the pending one may still take effect.
pub(crate) fn make_way(accounts: &mut [Account], cause: Cause, now: Timestamp, unknown_until: Timestamp) {
    match cause {
        Cause::NoKey | Cause::Rotation => {}
        Cause::OutcomeUnknown => give_up_pending(accounts, now, Some(unknown_until)),
        Cause::Expired => give_up_pending(accounts, now, None),
        Cause::SecretLost => {
            for account in accounts.iter_mut().filter(|account| account.stage == Stage::Current) {
                (account.stage, account.revoke_at) = (Stage::Held, account.expires_at);
            }
            let held = accounts.iter_mut().rev().filter(|account| account.stage == Stage::Held);
            held.skip(MAX_HELD).for_each(|account| retire(account, now));
        }
    }
}

/// The pending account has been published. The one that it replaces, and any held before that, end at `old_until`.
pub(crate) fn promote(accounts: &mut [Account], now: Timestamp, old_until: Timestamp) {
    let has = |stage| accounts.iter().any(|account| account.stage == stage);
    let is_rotation = has(Stage::Current) && has(Stage::Issuing);
    for account in accounts {
        match account.stage {
            Stage::First => account.stage = Stage::Current,
            Stage::Issuing => (account.stage, account.issued_at) = (Stage::Current, now),
            Stage::Current | Stage::Held if is_rotation => retire(account, old_until),
            _ => {}
        }
    }
}

/// Whether [`retire_all`] would end a key sooner than it ends anyway.
pub(crate) fn has_key_to_end(accounts: &[Account], now: Timestamp) -> bool {
    accounts.iter().any(|account| account.doubt_until.is_none() && account.revoke_at.is_none_or(|time| time > now))
}

/// Ends every key now.
pub(crate) fn retire_all(accounts: &mut [Account], now: Timestamp, unknown_until: Option<Timestamp>) {
    // One whose outcome is unknown has its own schedule: now, and again once it is known.
    let is_free = |account: &&mut Account| account.doubt_until.is_none() && !is_pending(account);
    accounts.iter_mut().filter(is_free).for_each(|account| retire(account, now));
    give_up_pending(accounts, now, unknown_until);
}

/// Ends the keys whose scheduled rotation their holder has blocked.
pub(crate) fn retire_overdue(accounts: &mut [Account], now: Timestamp, unknown_until: Option<Timestamp>) {
    if accounts.iter().any(is_in_use) {
        accounts.iter_mut().filter(|account| is_in_use(account)).for_each(|account| retire(account, now));
    } else {
        // Its key may be in one Secret of several.
        give_up_pending(accounts, now, unknown_until);
    }
}

/// Notes for the audit log what has just ended keys at `now`.
pub(crate) fn note_cause(accounts: &mut [Account], now: Timestamp, cause: &str) {
    for account in accounts.iter_mut().filter(|account| account.revoke_at == Some(now)) {
        account.ended_for = Some(cause.to_owned());
    }
}

/// An account that was given up has not been revoked even once.
pub(crate) fn has_stray_account(accounts: &[Account]) -> bool {
    accounts.iter().any(|account| account.inherited_from.is_none() && account.revoke_at < account.doubt_until)
}

pub(crate) fn new_account(name: String, stage: Stage, now: Timestamp) -> Account {
    Account {
        name,
        stage,
        issued_at: now,
        id: None,
        state: Strings::new(),
        inherited_from: None,
        expires_at: None,
        revoke_at: None,
        doubt_until: None,
        issued_for: None,
        ended_for: None,
        rights: None,
    }
}

pub(crate) fn is_in_use(account: &Account) -> bool {
    matches!(account.stage, Stage::Current | Stage::Held)
}

fn give_up_pending(accounts: &mut [Account], now: Timestamp, unknown_until: Option<Timestamp>) {
    if let Some(account) = accounts.iter_mut().find(|account| is_pending(account)) {
        retire(account, now);
        account.doubt_until = unknown_until;
    }
}

fn retire(account: &mut Account, at: Timestamp) {
    account.stage = Stage::Retiring;
    account.revoke_at = [Some(at), account.revoke_at, account.expires_at].into_iter().flatten().min();
}
