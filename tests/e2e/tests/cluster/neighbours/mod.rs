//! Living beside other tenants, other people's webhooks, and the tools that watch our status.

mod events;
mod fairness;
mod gitops;
mod secrets;
mod shards;
mod signals;

use crate::{features::ours, harness::*};
