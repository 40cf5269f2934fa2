//! Stands in for a cluster as the issuer of ServiceAccounts' tokens, for a store's STS to verify.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use aws_lc_rs::{
    rand::SystemRandom,
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, RSA_PKCS1_SHA256},
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde_json::json;

use crate::{Answer, Proxy};

pub struct Issuer {
    /// Such as `http://127.0.0.1:12345`.
    pub url: String,
    key: KeyPair,
    _server: Proxy,
}

impl Issuer {
    /// What AWS's tools expect.
    pub const AUDIENCE: &str = "sts.amazonaws.com";

    /// Serves the same two documents as an API server, whose keys come without a certificate.
    pub fn start() -> Result<Self> {
        let (server, key) = (Proxy::mock()?, KeyPair::generate(KeySize::Rsa2048)?);
        let (url, public) = (server.url.clone(), key.public_key());
        let n = BASE64.encode(public.modulus().big_endian_without_leading_zero());
        let e = BASE64.encode(public.exponent().big_endian_without_leading_zero());
        let keys = json!({"keys": [{"use": "sig", "kty": "RSA", "kid": "rig", "alg": "RS256", "n": n, "e": e}]});
        let discovery = json!({
            "issuer": url, "jwks_uri": format!("{url}/openid/v1/jwks"), "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"], "id_token_signing_alg_values_supported": ["RS256"],
        });
        server.script(move |call| {
            let document = if call.path.ends_with("/jwks") { &keys } else { &discovery };
            std::future::ready(Answer::reply(200, document.to_string()).with("content-type", "application/json"))
        });
        Ok(Self { url, key, _server: server })
    }

    /// Good for an hour.
    pub fn token(&self, namespace: &str, name: &str, audience: &str) -> Result<String> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        let subject = format!("system:serviceaccount:{namespace}:{name}");
        let claims = json!({"iss": self.url, "sub": subject, "aud": [audience], "iat": now, "exp": now + 3600});
        let signed =
            [json!({"alg": "RS256", "kid": "rig"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }
}
