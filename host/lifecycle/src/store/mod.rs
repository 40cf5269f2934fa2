//! The only way to a driver. Nothing outside this module can reach one, so nothing can grant without an
//! [`Authorization`](crate::decide::authorize::Authorization) or delete without a [`Purge`](crate::decide::purge::Purge).

pub(crate) mod calls;
pub(crate) mod lookup;
