//! Accesses and their keys.

pub(crate) mod dependants;
pub(crate) mod due;
pub(crate) mod enforce;
pub(crate) mod evidence;
pub(crate) mod first_grant;
pub(crate) mod further;
pub(crate) mod keys;
pub(crate) mod publish;
pub(crate) mod record;
pub(crate) mod restore;
pub(crate) mod revoke;
pub(crate) mod sync;
pub(crate) mod takeover;
