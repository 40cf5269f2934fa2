use std::time::Duration;

use bucketwright_api::record::{
    Account,
    Stage::{self, *},
};

use super::*;
use crate::decide::rotation::{Cause::*, *};

/// All were issued at 0.
fn accounts(stages: &[Stage]) -> Vec<Account> {
    stages.iter().map(|stage| new_account(String::new(), *stage, at(0))).collect()
}

fn summary(accounts: &[Account]) -> String {
    let one = |it: &Account| {
        format!("{:?}{}", it.stage, it.revoke_at.map(|time| format!("@{}", time.as_second())).unwrap_or_default())
    };
    accounts.iter().map(one).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_state_has_one_next_step() {
    use GrantState::{Answered, OutcomeUnknown as Unknown, Published, Unsent};
    type Row<'a> = (&'a [Stage], GrantState, bool, bool, Option<u64>, Next);
    #[rustfmt::skip]
    let table: &[Row<'_>] = &[
        // Accounts           Grant      Secret Wanted Every
        (&[],                 Unknown,   false, false, None,      Next::Begin(NoKey)),
        (&[Retiring, Held],   Unknown,   false, false, None,      Next::Begin(NoKey)),
        (&[First],            Unsent,    false, false, None,      Next::Grant),
        (&[Current, Issuing], Unsent,    false, true,  Some(1),   Next::Grant),
        (&[Issuing],          Answered,  false, false, None,      Next::Publish),
        (&[Issuing],          Unknown,   true,  false, None,      Next::Publish),
        (&[Issuing],          Published, false, false, None,      Next::Promote),
        (&[Current, Issuing], Unknown,   false, false, None,      Next::Begin(OutcomeUnknown)),
        (&[Current],          Unknown,   false, true,  None,      Next::Begin(SecretLost)),
        (&[Current],          Unknown,   true,  true,  None,      Next::Begin(Rotation)),
        (&[Current],          Unknown,   true,  false, Some(100), Next::Begin(Rotation)),
        (&[Current],          Unknown,   true,  false, Some(101), Next::Rest { until: Some(at(101)) }),
        (&[Held, Current],    Published, true,  false, None,      Next::Rest { until: None }),
    ];
    for (stages, grant, is_in_secret, is_change_wanted, every, expected) in table.iter().copied() {
        let rotate_every = every.map(Duration::from_secs);
        let keys = Keys { accounts: &accounts(stages), grant, is_in_secret, is_change_wanted, rotate_every };
        assert_eq!(next_step(&keys, at(100)), expected, "{stages:?} {grant:?}");
    }
}

#[test]
fn a_key_that_ran_out_before_it_was_published_is_replaced() {
    #[rustfmt::skip]
    let table = [
        // Expiry Secret
        (106,     false, Next::Publish),
        (105,     false, Next::Begin(Expired)),
        (101,     true,  Next::Publish),
        (100,     true,  Next::Begin(Expired)),
    ];
    for (expiry, is_in_secret, expected) in table {
        let mut accounts = accounts(&[Current, Issuing]);
        accounts[1].expires_at = Some(at(expiry));
        let (grant, is_change_wanted) = (GrantState::Answered, false);
        let keys = Keys { accounts: &accounts, grant, is_in_secret, is_change_wanted, rotate_every: None };
        assert_eq!(next_step(&keys, at(100)), expected, "{expiry} {is_in_secret}");
        make_way(&mut accounts, Expired, at(100), at(130));
        assert_eq!(summary(&accounts), "Current Retiring@100");
    }
}

#[test]
fn a_key_that_expires_is_renewed_with_a_third_of_its_life_left() {
    let accounts = [Account { expires_at: Some(at(300)), ..new_account(String::new(), Current, at(0)) }];
    let keys = Keys {
        accounts: &accounts,
        grant: GrantState::Published,
        is_in_secret: true,
        is_change_wanted: false,
        rotate_every: None,
    };
    assert_eq!(next_step(&keys, at(100)), Next::Rest { until: Some(at(200)) });
}

#[test]
fn each_transition_ends_only_what_it_must() {
    type Transition = fn(&mut [Account]);
    let lose: Transition = |it| make_way(it, SecretLost, at(10), at(40));
    let publish: Transition = |it| promote(it, at(10), at(70));
    let keep: Transition = |it| keep_to_schedule(it, Duration::from_secs(100), Duration::from_secs(60), at(10));
    let overdue: Transition = |it| retire_overdue(it, at(10), None);
    #[rustfmt::skip]
    let table: [(&[Stage], Transition, &str); 10] = [
        (&[First],                   publish,                                           "Current"),
        (&[Held, Current, Issuing],  publish,                                           "Retiring@70 Retiring@70 Current"),
        (&[Held, Issuing],           publish,                                           "Held Current"),
        (&[Held, Current],           keep,                                              "Held@160 Current"),
        (&[Current],                 lose,                                              "Held"),
        (&[Held, Held, Held, Current], lose,                                            "Retiring@10 Held Held Held"),
        (&[Current, Issuing],        |it| make_way(it, OutcomeUnknown, at(10), at(40)), "Current Retiring@10"),
        (&[Held, Current, Issuing],  |it| retire_all(it, at(10), None),                 "Retiring@10 Retiring@10 Retiring@10"),
        (&[Held, Current, Issuing],  overdue,                                           "Retiring@10 Retiring@10 Issuing"),
        (&[Issuing],                 overdue,                                           "Retiring@10"),
    ];
    for (stages, transition, expected) in table {
        let mut accounts = accounts(stages);
        transition(&mut accounts);
        assert_eq!(summary(&accounts), expected, "{stages:?}");
    }
}
