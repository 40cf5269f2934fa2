//! What a release left in a cluster and on its store, as files in `tests/e2e/fixtures/upgrade/RELEASE/API`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp, civil::DateTime};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use rig::{Call, S3, s3::is_denied};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::harness::*;

/// Every bucket holds this object.
pub const DATA: (&str, &str) = ("ledger", "written before the upgrade");
pub const PREFIX: &str = "logs/";

pub struct Fixture {
    pub facts: Facts,
    /// Owners come before what they own.
    pub objects: Vec<Value>,
    pub store_writes: Vec<StoreWrite>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    /// The name of the [`World`].
    pub world: String,
    pub stopped_at: Timestamp,
    /// Every key that worked when the release was stopped.
    pub keys: Vec<Key>,
    /// The buckets and accounts whose end is due once a controller runs again.
    pub due: Vec<String>,
    /// The buckets that outlive the deletion of all objects.
    pub kept: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub namespace: String,
    /// The Secret that it is or was in.
    pub secret: String,
    pub id: String,
    pub secret_key: String,
    pub bucket: String,
    pub rights: Rights,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights {
    pub read: bool,
    pub write: bool,
    /// It may write under [`PREFIX`] and nowhere else.
    #[serde(default)]
    pub is_confined: bool,
}

impl Rights {
    /// Found by trying.
    pub async fn of(keys: &Keys) -> Result<Self> {
        let is_allowed = |result: Result<()>| if is_denied(&result) { Ok(false) } else { result.map(|()| true) };
        let read = keys.get(DATA.0).await.map(|text| assert_eq!(text, DATA.1));
        let write = is_allowed(keys.put("probe", "").await)?;
        let is_confined = !write && is_allowed(keys.put(&format!("{PREFIX}probe"), "").await)?;
        Ok(Self { read: is_allowed(read)?, write, is_confined })
    }
}

impl Key {
    pub fn at(&self, endpoint: &str) -> Keys {
        Keys { s3: S3::new(endpoint, "us-east-1", &self.id, &self.secret_key), bucket: self.bucket.clone() }
    }
}

/// A request that changed the store. Unlike MinIO's files, these can be read, and suit any version of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoreWrite {
    method: String,
    path: String,
    headers: BTreeMap<String, String>,
    body: Body,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Body {
    Text(String),
    Base64(String),
}

impl StoreWrite {
    pub fn of(call: &Call) -> Self {
        let about_body = ["content-md5", "content-type"].into_iter();
        let header = |name: &str| Some((name.to_owned(), call.headers.get(name)?.to_str().ok()?.to_owned()));
        let body = match str::from_utf8(&call.body) {
            Ok(text) => Body::Text(text.to_owned()),
            Err(_) => Body::Base64(BASE64_STANDARD.encode(&call.body)),
        };
        let (method, path) = (call.method.to_string(), call.path.clone());
        Self { method, path, headers: about_body.filter_map(header).collect(), body }
    }

    pub async fn repeat(&self, admin: &S3) -> Result<()> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let (path, query) = self.path.split_once('?').unwrap_or((&self.path, ""));
        let pairs = query.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let pairs: Vec<_> = pairs.map(|(key, value)| (key, decode(value))).collect();
        let query: Vec<_> = pairs.iter().map(|(key, value)| (*key, &**value)).collect();
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        let body = match &self.body {
            Body::Text(text) => text.clone().into_bytes(),
            Body::Base64(text) => BASE64_STANDARD.decode(text)?,
        };
        let reply = admin.call_with(&self.method, &decode(&path[1..]), &query, &headers, body).await;
        reply.map(drop).with_context(|| format!("cannot repeat {} {}", self.method, self.path))
    }
}

/// The folder that has one folder for each release.
pub fn releases() -> Result<PathBuf> {
    Ok(rig::checkout()?.join("tests/e2e/fixtures/upgrade"))
}

pub fn api_name(api: Api) -> &'static str {
    match api {
        Api::CosiV1 => "cosi-v1alpha1",
        Api::CosiV2 => "cosi-v1alpha2",
        Api::Obc => "obc",
    }
}

/// The CRDs that a release came with: its own, and its version of the API's.
pub fn crds(release: &Path, api: Api) -> Result<String> {
    let files = [release.join("crds.yaml"), release.join(api_name(api)).join("crds.yaml")];
    Ok(files.iter().map(fs::read_to_string).collect::<Result<Vec<_>, _>>()?.join("---\n"))
}

impl Fixture {
    pub fn save(&self, folder: &Path) -> Result<()> {
        fs::write(folder.join("facts.json"), serde_json::to_string_pretty(&self.facts)? + "\n")?;
        fs::write(folder.join("objects.jsonl"), to_lines(&self.objects)?)?;
        Ok(fs::write(folder.join("store.jsonl"), to_lines(&self.store_writes)?)?)
    }

    /// Moves every time in the objects, so that the release was stopped `downtime` ago and the fixture never ages.
    pub fn load(folder: &Path, downtime: SignedDuration) -> Result<Self> {
        let read = |file| fs::read_to_string(folder.join(file)).with_context(|| format!("in {}", folder.display()));
        let facts: Facts = serde_json::from_str(&read("facts.json")?)?;
        let shift = SignedDuration::from_secs((Timestamp::now() - downtime).duration_since(facts.stopped_at).as_secs());
        let moved = |time: &Captures| (time[0].parse::<DateTime>().unwrap() + shift).to_string();
        let objects = read("objects.jsonl")?;
        let objects = Regex::new(r"[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(:[0-9]{2}){2}")?.replace_all(&objects, moved);
        Ok(Self { facts, objects: from_lines(&objects)?, store_writes: from_lines(&read("store.jsonl")?)? })
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |object| object["kind"] == kind)
    }
}

fn to_lines(items: &[impl Serialize]) -> Result<String> {
    items.iter().map(|item| Ok(serde_json::to_string(item)? + "\n")).collect()
}

fn from_lines<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    text.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}
