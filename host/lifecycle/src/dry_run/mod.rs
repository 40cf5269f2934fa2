//! The controller's own decisions, on objects that are given to it, with no cluster and no store.
//!
//! The commands `lint`, `preview` and `adopt` are built on this, so they can't disagree with the controller.

mod check;
mod driver;
mod options;
mod preview;
mod scene;
mod takeover;

pub use self::{
    check::{Finding, Subject},
    preview::{Fate, Preview},
    scene::{DryRun, described},
    takeover::Candidate,
};
