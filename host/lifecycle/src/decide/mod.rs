//! Decisions: pure functions from facts to the next step. They read nothing, write nothing and await nothing.

pub(crate) mod admission;
pub(crate) mod authorize;
pub(crate) mod binding;
pub(crate) mod budget;
pub(crate) mod edits;
pub(crate) mod limit;
pub(crate) mod namesake;
pub(crate) mod protection;
pub(crate) mod purge;
pub(crate) mod recovery;
pub(crate) mod restriction;
pub(crate) mod rotation;
pub(crate) mod scope;
pub(crate) mod settings;
pub(crate) mod tenancy;
pub(crate) mod validity;

#[cfg(test)]
mod tests;
