//! Drivers in OCI registries: pull, push, and cosign's key signatures.
//!
//! [`Image::resolve`] turns a tag into a digest once. [`Image::verify`] and [`Image::pull`] then work from that digest,
//! so what is pulled is what was verified.

mod error;
mod headers;
mod image;
mod login;
mod pull;
mod push;
mod session;
mod signature;

pub use error::Error;
pub use image::{Access, Image};
pub use login::Login;
pub use signature::PublicKey;

/// Told how many bytes are done, and of how many.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// The most that is downloaded for one image, and the most that it may unzip to.
const MAX_SIZE: usize = 64 << 20;
