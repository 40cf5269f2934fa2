//! The controller's view of the cluster. It is never older than the controller's own last write.
//!
//! Each reconcile's reads are noted, and any change to what it read wakes its key. So no code maps one kind to another,
//! and waiting for a dependency needs no timer.

pub(crate) mod index;
mod merge;
mod relation;
pub(crate) mod state;
mod view;

pub(crate) use self::merge::Knowledge;
pub use self::{
    state::{Installed, SummaryPlace, Urgency},
    view::{Cache, Needs},
};
