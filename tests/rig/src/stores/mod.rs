//! Object stores, each a real server.

mod azurite;
pub(crate) mod ceph;
mod garage;
mod inventory;
mod minio;
mod moto;
mod moto_sts;
mod seaweedfs;
mod signed;
mod store;
mod xml;

pub use minio::Minio;
pub use moto_sts::{MotoSts, Session};
pub use store::Store;
pub use xml::{xml_text, xml_texts};
