//! Sweeping a store: what is on it, whose that is, and what it has lost.
//!
//! A listing is a hint. A sweep writes nothing itself, and only hands what it finds to the reconciles.

mod accounts;
mod buckets;
mod sweep;
mod sweeper;

pub use self::{sweep::Depth, sweeper::Sweeper};
