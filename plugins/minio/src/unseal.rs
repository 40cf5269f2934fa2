//! The encryption that MinIO's admin API puts on its list of users.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use argon2::{Algorithm, Argon2, Params, Version};
use bucketwright_sdk::{Error, Result};
use chacha20poly1305::ChaCha20Poly1305;

use crate::sealed::{LAST_FRAGMENT, PBKDF2_AES, numbered, pbkdf2_key};

/// The server chooses: AES where its processor has that, and PBKDF2 in FIPS mode.
const ARGON2_AES: u8 = 0;
const ARGON2_CHACHA: u8 = 1;
/// 16 KiB and a tag.
const SEALED_FRAGMENT: usize = 16 * 1024 + 16;

fn key(algorithm: u8, password: &str, salt: &[u8]) -> Option<[u8; 32]> {
    if algorithm == PBKDF2_AES {
        return Some(pbkdf2_key(password, salt));
    }
    let (mut key, costs) = ([0; 32], Params::new(64 * 1024, 1, 4, None).ok()?);
    let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, costs);
    argon2.hash_password_into(password.as_bytes(), salt, &mut key).ok().map(|()| key)
}

/// Opens a reply that the server sealed under the caller's secret key.
pub fn open(password: &str, reply: &[u8]) -> Result<Vec<u8>> {
    let opened = || {
        let (salt, rest) = reply.split_first_chunk::<32>()?;
        let ([algorithm, nonce @ ..], fragments) = rest.split_first_chunk::<9>()?;
        let key = || key(*algorithm, password, salt);
        match *algorithm {
            ARGON2_AES | PBKDF2_AES => open_fragments(&Aes256Gcm::new(&key()?.into()), nonce, fragments),
            ARGON2_CHACHA => open_fragments(&ChaCha20Poly1305::new(&key()?.into()), nonce, fragments),
            _ => None,
        }
    };
    opened().ok_or_else(|| Error::unexpected_reply("the admin's key does not open the reply"))
}

fn open_fragments(cipher: &impl Aead, nonce: &[u8; 8], fragments: &[u8]) -> Option<Vec<u8>> {
    let nonce = |number| numbered(nonce, number)[..].try_into().ok();
    let mut bound = [&[0][..], &cipher.encrypt(&nonce(0)?, &[][..]).ok()?].concat();
    let (mut message, mut fragments) = (Vec::new(), fragments.chunks(SEALED_FRAGMENT));
    for number in 1.. {
        let msg = fragments.next()?;
        let is_last = fragments.len() == 0;
        bound[0] = if is_last { LAST_FRAGMENT } else { 0 };
        message.extend(cipher.decrypt(&nonce(number)?, Payload { msg, aad: &bound }).ok()?);
        if is_last {
            break;
        }
    }
    Some(message)
}
