//! Runs Bucketwright drivers without trusting them.
//!
//! An [`Engine`] compiles a WebAssembly component into a [`Module`]. A [`Sandbox`] is a module with its [`Setup`], and
//! implements [`Driver`](bucketwright_driver::Driver). Each call gets a fresh instance, bounded by [`Limits`], that can
//! reach nothing but [`AllowedHosts`]. Whatever comes back is checked, and text is cleaned and redacted.

mod bindings;
mod cache;
mod call;
mod compiler;
mod disguise;
mod disk_cache;
mod egress;
mod engine;
mod error;
mod guest;
mod limits;
mod log;
mod module;
mod redact;
mod reply;
mod request;
mod runner;
mod sandbox;
mod scheduler;
mod slots;

pub use disguise::Disguise;
pub use egress::{AllowedHosts, Exchange, Interceptor, Message, RawReply, RawRequest, Verdict};
pub use engine::{Engine, unpack};
pub use error::LoadError;
pub use limits::Limits;
pub use module::Module;
pub use sandbox::{Sandbox, Setup};

/// Files that were saved on Windows begin with it, and end up in Secrets.
const BOM: char = '\u{feff}';

/// The most bytes that a component may have, once unzipped. A Python driver has about 18 MB.
pub const MAX_MODULE_SIZE: usize = 64 * limits::MIB;
