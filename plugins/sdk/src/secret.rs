//! Making secrets and identifiers.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

/// A secret for `account`, as 64 hex digits that only the holder of `admin_secret` can work out.
///
/// Where the store lets the caller choose, prefer this to a random secret: a grant that is repeated, or that lands
/// late, then sets the key that was already published.
pub fn derive(admin_secret: &str, account: &str) -> String {
    hex::encode(hmac_sha256(admin_secret.as_bytes(), format!("bucketwright account {account}").as_bytes()))
}

/// Random bytes, fit for keys.
pub fn random<const N: usize>() -> [u8; N] {
    std::array::from_fn(|_| crate::platform::random() as u8)
}

/// SHA-256, as 64 hex digits.
pub fn sha256_hex(data: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(data))
}

/// HMAC-SHA-256.
pub fn hmac_sha256(key: &[u8], message: &[u8]) -> [u8; 32] {
    #[expect(clippy::expect_used, reason = "HMAC takes keys of every length")]
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("any key length");
    mac.chain_update(message).finalize().into_bytes().into()
}
