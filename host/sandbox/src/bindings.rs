//! Rust types generated from `wit/driver.wit`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "complete-driver",
    imports: { "bucketwright:driver/host.log": trappable },
    exports: { default: async },
});

pub use self::{
    bucketwright::driver::{host, types},
    exports::bucketwright::driver::{inventory, provisioner, settings, store, usage},
};
