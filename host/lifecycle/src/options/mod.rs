//! Reading `bucketwright.io/` parameters and annotations. Every error names the key, the value and the accepted form.

pub(crate) mod additional_config;
pub(crate) mod budget;
pub(crate) mod keys;
mod lifecycle_rules;
pub(crate) mod metadata;
pub(crate) mod namespaces;
pub(crate) mod policies;
pub(crate) mod rook;
pub(crate) mod scope;
pub(crate) mod settings;
pub(crate) mod sharing;
pub(crate) mod values;

pub use self::{
    additional_config::{is_config_allowed, is_config_setting},
    keys::{known_keys, takes_templates},
    rook::check_rook_setting,
    sharing::claim_meant,
};
pub(crate) use self::{
    keys::{check_annotations, check_class, check_keys, is_known},
    sharing::{check_consents, consent},
    values::{is_set, is_true, list, mode},
};
