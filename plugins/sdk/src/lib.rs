//! Write a Bucketwright storage driver in Rust.
//!
//! Implement [`Driver`], then call [`export!`]. [`Settings`], [`Usage`], [`Inspect`] and [`Inventory`] are optional.
//! `wit/driver.wit` says what each call must do. The `null` driver is the smallest example and `minio` a complete one.
//!
//! Build for `wasm32-unknown-unknown`. There `std` has no clock, randomness or standard error, so use [`time`],
//! [`secret`] and [`log`]. Under plain `cargo test`, the module `testing` stands in for the host.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod bindings;
pub mod cache;
mod call;
mod context;
mod driver;
mod error;
#[doc(hidden)]
pub mod export;
pub mod http;
pub mod iam;
pub mod large_json;
pub mod log;
pub mod oauth;
mod platform;
pub mod policy;
pub mod s3;
pub mod secret;
mod setting;
pub mod sigv4;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
pub mod time;
mod types;
pub mod web_identity;
pub mod xml;

pub use bindings::driver::bucketwright::driver::types::{
    Account, Bucket, BucketInfo, Credentials, Deletion, Description, Error, ErrorKind, Identity, Input, InputKind,
    Mode, Pairs, Permission, Presence, ServiceAccount, Title,
};
pub use bindings::inventory::exports::bucketwright::driver::inventory::{
    AccountPage, BucketPage, Contents, ListedAccount, ListedBucket, Marking,
};
pub use bindings::store::exports::bucketwright::driver::store::{Report, Warning};
pub use bindings::usage::exports::bucketwright::driver::usage::Amounts;
pub use context::Context;
pub use driver::{Driver, Inspect, Inventory, Settings, Usage, look_twice};
pub use error::{Result, Tolerate};
pub use serde_json::{self, json};
pub use setting::Setting;
pub use types::{feature, pairs};
