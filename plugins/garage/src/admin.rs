//! Version 2 of Garage's admin API.

use bucketwright_sdk::http::{Endpoint, Method, Request};
use bucketwright_sdk::serde_json::Value;
use bucketwright_sdk::sigv4::Key;
use bucketwright_sdk::{Error, Result, Tolerate, json, secret};

pub const NO_SUCH_KEY: &str = "NoSuchAccessKey";

pub struct Admin {
    pub endpoint: Endpoint,
    pub token: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Rights {
    pub read: bool,
    pub write: bool,
    pub owner: bool,
}

impl Rights {
    pub const ALL: Self = Self { read: true, write: true, owner: true };

    pub fn from_json(rights: &Value) -> Self {
        Self { read: rights["read"] == true, write: rights["write"] == true, owner: rights["owner"] == true }
    }

    fn without(self, other: Self) -> Self {
        Self { read: self.read && !other.read, write: self.write && !other.write, owner: self.owner && !other.owner }
    }
}

/// Garage takes only IDs of this form.
pub fn key_id(seed: &str) -> String {
    format!("GK{}", &secret::sha256_hex(seed)[..24])
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text<'a>(object: &'a Value, field: &str) -> Result<&'a str> {
    object[field].as_str().ok_or_else(|| Error::unexpected_reply(format_args!("Garage's reply has no {field:?}")))
}

impl Admin {
    pub fn request(&self, method: Method, call: &str, query: &[(&str, &str)]) -> Request {
        let request = Request::new(method, &self.endpoint).segments(["v2", call]).queries(query);
        request.bearer(&self.token)
    }

    pub fn get(&self, call: &str, query: &[(&str, &str)]) -> Result<Value> {
        self.request(Method::Get, call, query).send()?.json()
    }

    pub fn post(&self, call: &str, body: &Value) -> Result<Value> {
        self.request(Method::Post, call, &[]).json(body).send()?.json()
    }

    /// A call on the bucket or key `id`. Its reply may be empty, which a gateway's is too, so look at the result.
    pub fn post_to(&self, call: &str, id: &str, body: &Value) -> Result<()> {
        self.request(Method::Post, call, &[("id", id)]).json(body).send().map(drop)
    }

    /// Makes the key unless it exists, and returns it with the store's account of it.
    ///
    /// `None` if the key was deleted, because Garage never takes its ID again.
    pub fn ensure_key(&self, id: &str, name: &str) -> Result<Option<(Key, Value)>> {
        let read = || self.get("GetKeyInfo", &[("id", id), ("showSecretKey", "true")]).tolerate(&[NO_SUCH_KEY]);
        let mut info = read()?;
        if info.is_none() {
            // Only the first import counts, and the secret is read back, so it can be random.
            let secret = secret::sha256_hex(secret::random::<32>());
            let key = json!({"accessKeyId": id, "secretAccessKey": secret, "name": name});
            self.post("ImportKey", &key).tolerate(&["KeyAlreadyExists"])?;
            info = read()?;
        }
        info.map(|info| Ok((Key::new(id, text(&info, "secretAccessKey")?), info))).transpose()
    }

    /// Each call only adds or only removes, so a change may take two.
    pub fn change_rights(&self, bucket_id: &str, key_id: &str, from: Rights, to: Rights) -> Result<()> {
        for (call, rights) in [("DenyBucketKey", from.without(to)), ("AllowBucketKey", to.without(from))] {
            if rights != Rights::default() {
                let rights = json!({"read": rights.read, "write": rights.write, "owner": rights.owner});
                self.post(call, &json!({"bucketId": bucket_id, "accessKeyId": key_id, "permissions": rights}))?;
            }
        }
        Ok(())
    }
}
