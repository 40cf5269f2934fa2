//! Decides and carries out the next step for a claim, bucket or access, under any of the three APIs.
//!
//! It reaches the world only through [`Cluster`], [`Clock`] and [`Driver`](bucketwright_driver::Driver), so that a
//! simulation runs this very code. `docs/architecture.md` lists the rules that it keeps.
//!
//! ```text
//! cache, live reads ─▶ facts ─▶ decide/ ─▶ next step, as data ─▶ writes, driver calls ─▶ status
//!                        ▲───────────────── reconcile/ ──────────────────┘
//! ```
//!
//! To learn what a key may do, read `decide/authorize.rs`. To learn whether a bucket may go, read `decide/purge.rs`.

pub mod adapter;
mod audit;
mod cache;
mod capabilities;
mod decide;
mod drivers;
pub mod dry_run;
mod event;
mod inventory;
mod item;
mod json;
#[cfg(test)]
mod layers;
mod lifecycle;
mod locks;
mod memory;
pub mod model;
mod naming;
mod options;
mod priority;
mod problem;
mod queue;
mod reason;
mod reconcile;
mod secret;
mod store;
mod time;
mod world;

pub use cache::{Cache, Installed, Needs, SummaryPlace, Urgency};
pub use decide::{
    restriction::{ROOK_LOCATORS, Restriction, find_restriction},
    tenancy::{default_class, is_class_for, is_default_class},
};
pub use drivers::{DriverEntry, DriverState, Serving, resolve_driver};
pub use event::{Announcement, warning_key};
pub use inventory::{Depth, Sweeper};
pub use item::Item;
pub use lifecycle::Lifecycle;
pub use options::{
    check_rook_setting, claim_meant, is_config_allowed, is_config_setting, known_keys, namespaces::matches_pattern,
    settings::in_force as settings_in_force, takes_templates,
};
pub use priority::{Priority, Triage};
pub use problem::Problem;
pub use queue::{Capacity, Queue, Slots};
pub use reconcile::{
    conditions::is_all_well,
    context::{Config, Outcome},
};
pub use world::{ApiError, Clock, Cluster};
