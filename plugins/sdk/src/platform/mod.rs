//! All that the SDK takes from outside: from the sandbox in WebAssembly, and from `std` in a driver's own tests.

#[cfg(not(target_family = "wasm"))]
pub(crate) mod native;
#[cfg(target_family = "wasm")]
mod wasi;
#[cfg(target_family = "wasm")]
mod wasi_http;

#[cfg(not(target_family = "wasm"))]
pub(crate) use native::*;
#[cfg(target_family = "wasm")]
pub(crate) use {wasi::*, wasi_http::exchange};

pub(crate) use crate::bindings::driver::bucketwright::driver::host::Level;
