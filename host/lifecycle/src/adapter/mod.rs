//! One thin adapter per API. It maps fields, names and Secret formats, and states the API's real differences as data.

mod cosi_v1alpha1;
mod cosi_v1alpha2;
mod fields;
mod interface;
mod obc;
pub(crate) mod read;

pub use self::{
    interface::{Adapter, Phase, Rules},
    read::of,
};
pub use crate::secret::content::Content;
