//! The encryption that MinIO's admin API demands of a body that holds a secret.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use bucketwright_sdk::{Error, Result, secret};
use sha2::Sha256;

/// PBKDF2 with AES-256-GCM. The other two algorithms use Argon2id, which needs 64 MiB on either side.
pub const PBKDF2_AES: u8 = 2;
pub const LAST_FRAGMENT: u8 = 0x80;

pub fn pbkdf2_key(password: &str, salt: &[u8]) -> [u8; 32] {
    pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), salt, 8192)
}

/// The nonce of one fragment.
pub fn numbered(nonce: &[u8; 8], number: u32) -> [u8; 12] {
    let mut numbered = [0; 12];
    numbered[..8].copy_from_slice(nonce);
    numbered[8..].copy_from_slice(&number.to_le_bytes());
    numbered
}

/// Seals a message that fits one fragment (16 KiB) under the caller's secret key.
pub fn seal(password: &str, message: &[u8]) -> Result<Vec<u8>> {
    let salt = secret::random::<32>();
    let nonce = secret::random::<8>();
    let cipher = Aes256Gcm::new(&pbkdf2_key(password, &salt).into());
    let fragment = |number: u32, msg: &[u8], aad: &[u8]| {
        cipher
            .encrypt(&numbered(&nonce, number).into(), Payload { msg, aad })
            .map_err(|_| Error::retry("EncryptionFailed", "could not encrypt a request for MinIO"))
    };
    // Fragment 0 is never sent. Its tag binds the others to the stream.
    let stream_tag = fragment(0, &[], &[])?;
    let sealed = fragment(1, message, &[&[LAST_FRAGMENT], &stream_tag[..]].concat())?;
    Ok([&salt[..], &[PBKDF2_AES], &nonce, &sealed].concat())
}
