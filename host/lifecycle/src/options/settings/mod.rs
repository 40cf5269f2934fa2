//! A bucket's settings. `table.rs` has a row for each, and `choice.rs` puts a class's and a claim's values together.

mod choice;
mod cors;
pub(crate) mod lifecycle;
pub(crate) mod lock;
pub(crate) mod scalars;
mod table;
mod tags;
#[cfg(test)]
mod tests;

pub use self::choice::in_force;
pub(crate) use self::{
    choice::{Chosen, chosen, quota_ceilings, quota_in, wanted},
    table::{Rule, SETTINGS, Setting},
};
