//! Real servers on loopback, for tests, the demo and the benchmark.
//!
//! Nothing started here outlives the process that started it. Servers belong to no runtime, so `#[tokio::test]`s can
//! share one through a `static tokio::sync::OnceCell`, and keep apart by namespace and [unique] names.
//!
//! ```no_run
//! # async fn example(manifests: &str) -> anyhow::Result<()> {
//! use rig::{ControlPlane, Host, S3, crds};
//!
//! let cluster = ControlPlane::start(&crds::ours(&["cosi-v1alpha1"]).await?).await?;
//! let host = Host::on(&cluster).start().await?;
//! let app = cluster.namespace("app").await?;
//! app.apply(manifests).await?;
//! app.wait_ready("BucketAccess", "photos").await?;
//! let secret = app.secret("photos").await?;
//! S3::from_secret(&secret)?.put(&secret["BUCKET_NAME"], "greeting", "hello").await?;
//! # Ok(()) }
//! ```

mod audit;
mod control_plane;
pub mod crds;
mod host;
mod issuer;
mod namespace;
mod node;
mod paths;
mod poll;
mod port;
mod process;
mod proxy;
mod registry;
pub mod s3;
pub mod stores;
mod tls;
mod wall_clock;

pub use audit::AuditEntry;
pub use control_plane::{ControlPlane, Restored, Snapshot, client_for};
pub use host::{Host, HostBuilder};
pub use issuer::Issuer;
pub use namespace::{Namespace, condition, documents, is_ready};
pub use node::Node;
pub use paths::{binary, checkout, driver_dir, driver_path, has_system_tool, skip, target_dir, tool};
pub use poll::{eventually, eventually_within};
pub use port::Port;
pub use process::{Process, command, run, scratch};
pub use proxy::{Answer, Call, Proxy};
pub use registry::{PrivateRegistry, plain_registry};
pub use rustix::process::Signal;
pub use s3::S3;
pub use stores::{Minio, Store};
pub use tls::{Ca, Identity, TlsFront, fetch, http};
pub use wall_clock::WallClock;

/// `prefix` with a random ending, fit for an object or a bucket.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}
