//! The controller's own decisions, on objects that are given to it, with no cluster and no store.
//!
//! `bucketwright lint` and `bucketwright preview` are built on this, so they can't disagree with the controller.

mod check;
mod driver;
mod options;
mod preview;
mod scene;

pub use self::{
    check::{Finding, Subject},
    preview::{Fate, Preview},
    scene::{DryRun, described},
};
