//! What goes into an access's Secret and ConfigMap.

pub(crate) mod content;
pub(crate) mod fallback;
pub(crate) mod shape;
