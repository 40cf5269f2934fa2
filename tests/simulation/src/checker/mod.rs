//! The one place that says what is right. It judges the host by what people asked for and by what the store holds.
//!
//! `ledger` notes the former, `safety` judges each step as it happens, and `settled` judges where things come to rest.
//! `rights` and `data` judge each new key and each purge by the `timeline` of objects alone.

mod budgets;
mod data;
mod ledger;
mod restores;
mod rights;
mod safeguards;
mod safety;
mod settled;
mod settled_keys;
mod timeline;
pub mod view;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use bucketwright_api::bucket_driver::Paused;

pub use self::timeline::Heard;
use self::{
    ledger::{Holding, Publication, Wish},
    timeline::Timeline,
};
use crate::{cluster::ApiServer, plan::Plan, store::Store, time::Time};

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    /// Something is left that nobody wants, or that nothing records.
    Leak(String),
    /// Something was destroyed or overwritten unasked.
    WrongDelete(String),
    /// A tenant got a bucket, or rights on one, that its owner did not give.
    Trespass(String),
    /// A published key stopped working before it was rotated or revoked.
    KeyLost(String),
    /// Faults have ended, and the result is still not there.
    Stuck(String),
    /// The host wrote while there was nothing to do, or while it was paused.
    NeedlessWrite(String),
    /// A namespace has more on the store than its budget allows.
    Overshoot(String),
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leak(what) => write!(f, "leak: {what}"),
            Self::WrongDelete(what) => write!(f, "wrong delete: {what}"),
            Self::Trespass(what) => write!(f, "trespass: {what}"),
            Self::KeyLost(what) => write!(f, "key lost: {what}"),
            Self::Stuck(what) => write!(f, "no convergence: {what}"),
            Self::NeedlessWrite(what) => write!(f, "needless write: {what}"),
            Self::Overshoot(what) => write!(f, "overshoot: {what}"),
        }
    }
}

pub type Verdict = Result<(), Violation>;

macro_rules! require {
    ($holds:expr, $violation:ident, $($message:tt)+) => {
        if !$holds {
            return Err($crate::checker::Violation::$violation(format!($($message)+)));
        }
    };
}
pub(crate) use require;

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub plan: &'a Plan,
    pub cluster: &'a ApiServer,
    pub store: &'a Store,
    pub now: Time,
}

#[derive(Default)]
pub struct Checker {
    /// The faults and features that this history has really exercised.
    pub seen: BTreeSet<&'static str>,
    /// The BucketDriver's pause, and since when.
    pub pause: Option<(Paused, Time)>,
    pub crashed_at: Option<Time>,
    pub two_leaders_until: Time,
    pub expects_no_writes: bool,
    /// What was on the store by then is another cluster's.
    pub foreign_before: Option<Time>,
    /// Someone has done what keeps the host from serving a tenant, and has not taken it back.
    pub is_obstructed: bool,
    pub obstructed_until: Option<Time>,
    timeline: Timeline,
    /// A restore of etcd has lost records, so the ledger no longer says what the host owes.
    is_ledger_void: bool,
    /// By the UID of a claim or access.
    wishes: BTreeMap<String, Wish>,
    holdings: Vec<Holding>,
    /// As they were just before a restore of etcd.
    undone_holdings: Vec<Holding>,
    publications: Vec<Publication>,
    /// The buckets whose settings were last written while two hosts were at work.
    contested_settings: BTreeSet<String>,
}
