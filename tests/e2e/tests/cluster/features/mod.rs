//! Living with a bucket: rotation, modes, settings, sharing, undo, the Secret's shape, usage, and `status`.

/// Makes tests of `async fn NAME(WorldBuilder) -> Result<()>`: one for each flavour that is listed under a store.
macro_rules! on_stores {
    ($name:ident: $($store:ident[$($flavour:ident),+]),+) => {
        mod $name {
            $(mod $store {
                $(#[tokio::test]
                async fn $flavour() -> anyhow::Result<()> {
                    match crate::features::world_on(stringify!($store), crate::harness::Flavour::$flavour()).await? {
                        Some(world) => super::super::$name(world).await,
                        None => Ok(()),
                    }
                })+
            })+
        }
    };
}

mod backups;
mod bucket_rules;
mod examples;
mod inventory;
mod modes;
mod restore;
mod rotation;
mod scope;
mod secrets;
mod settings;
mod sharing;
mod status;
mod undo;
mod usage;

use rig::{Minio, Store, s3::is_denied};
use tokio::sync::OnceCell;

use crate::harness::*;

/// `None` if the test is skipped. Tests share one Garage, so only on MinIO can they tell that a store is clean.
pub async fn world_on(store: &str, flavour: Flavour) -> Result<Option<WorldBuilder>> {
    static GARAGE: OnceCell<Option<Store>> = OnceCell::const_new();
    if !flavour.is_available()? {
        return Ok(None);
    }
    let store = match store {
        "minio" => return Ok(Some(World::on(flavour))),
        // It otherwise counts usage about once a minute.
        "watchful_minio" => Some(Minio::start_with(&[("MINIO_SCANNER_SPEED", "fastest")]).await?.into()),
        "garage" => GARAGE.get_or_try_init(|| Store::start("garage")).await?.clone(),
        other => Store::start(&other.replace('_', "-")).await?,
    };
    Ok(store.map(|store| World::on(flavour).store(&store)))
}

/// Parameters or annotations, without their `bucketwright.io/`.
type Options<'a> = &'a [(&'a str, &'a str)];

pub fn ours(key: &str) -> String {
    format!("bucketwright.io/{key}")
}

fn is_about_access(key: &str) -> bool {
    [
        "access-mode",
        "acess-mode",
        "rotat",
        "secret-",
        "shared-from",
        "endpoint-",
        "revoke",
        "prefix",
        "keep-",
        "further-",
    ]
    .iter()
    .any(|start| key.starts_with(start))
}

/// Each option goes to the object that it is about, so that one test serves every API.
impl World {
    fn options(&self, options: Options<'_>, for_access: bool) -> Value {
        let applies = |key: &str| self.flavour.api == Api::Obc || is_about_access(key) == for_access;
        let chosen = options.iter().filter(|(key, _)| applies(key));
        Value::Object(chosen.map(|(key, value)| (ours(key), json!(value))).collect())
    }

    /// Applies a class and, in COSI, an access class, and returns the name of both.
    pub async fn classes_with(&self, policy: &str, options: Options<'_>) -> Result<String> {
        let name = self.add_class(policy, self.options(options, false)).await?;
        if self.flavour.api != Api::Obc {
            self.app.apply(self.access_class(&name, self.options(options, true))).await?;
        }
        Ok(name)
    }

    /// Applies a claim and its access.
    pub async fn order(&self, name: &str, class: &str, options: Options<'_>) -> Result<()> {
        let annotations = json!({"metadata": {"annotations": self.options(options, false)}});
        self.app.apply(merged(self.claim(name, class), annotations)).await?;
        if self.flavour.api == Api::Obc { Ok(()) } else { self.order_access(name, name, class, options).await }
    }

    /// Applies only an access, which under ObjectBucketClaims must be a guest. Version 2 has the mode in its spec.
    pub async fn order_access(&self, name: &str, claim: &str, class: &str, options: Options<'_>) -> Result<()> {
        let mut annotations = self.options(options, true);
        let mut access =
            if self.flavour.api == Api::Obc { self.claim(name, class) } else { self.access(name, claim, class) };
        if self.flavour.api == Api::CosiV2
            && let Some(mode) = annotations.as_object_mut().and_then(|all| all.remove(&ours("access-mode")))
        {
            access["spec"]["bucketClaims"][0]["accessMode"] = mode;
        }
        self.app.apply(merged(access, json!({"metadata": {"annotations": annotations}}))).await.map(drop)
    }

    /// Classes with `class` as their options, and a claim with its keys.
    pub async fn obtain(&self, name: &str, class: Options<'_>, own: Options<'_>) -> Result<Keys> {
        self.order(name, &self.classes_with("Delete", class).await?, own).await?;
        self.wait_keys(name).await
    }

    fn kind_for(&self, key: &str) -> &'static str {
        if is_about_access(key) { self.flavour.access_kind() } else { self.flavour.claim_kind() }
    }

    /// Sets an annotation on the claim or its access, or with `None` removes it.
    pub async fn set(&self, name: &str, key: &str, value: impl Into<Option<&str>>) -> Result<()> {
        self.annotate(self.kind_for(key), name, &ours(key), value.into()).await
    }

    /// Replaces one annotation by a misspelt one, in one write.
    async fn misspell(&self, name: &str, key: &str, misspelt: &str, value: &str) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {ours(key): null, ours(misspelt): value}}});
        self.app.patch(self.kind_for(key), name, patch).await.map(drop)
    }

    pub async fn is_on_store(&self, keys: &Keys) -> Result<bool> {
        Ok(self.store.inventory().await?.contains(&keys.bucket))
    }

    /// Runs the binary as an admin. If it fails, the error holds all that it printed.
    pub async fn cli(&self, args: &[&str]) -> Result<String> {
        rig::run(self.plane.command(rig::binary()?)?.args(args)).await.inspect(|output| eprintln!("{output}"))
    }

    pub async fn status_json(&self) -> Result<Value> {
        let mut command = self.plane.command(rig::binary()?)?;
        Ok(serde_json::from_str(&rig::run(command.args(["status", "-n", &self.app.name, "-o", "json"])).await?)?)
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.app.name)
    }
}

impl Keys {
    pub async fn wait_revoked(&self) -> Result<()> {
        eventually("the key to be revoked", || self.check_revoked()).await
    }

    /// The same key, for another bucket.
    fn to(&self, bucket: &str) -> Self {
        Self { bucket: bucket.to_owned(), ..self.clone() }
    }

    /// The status and the body.
    async fn get_anonymously(&self, key: &str) -> Result<(u16, String)> {
        let reply = rig::http()?.get(format!("{}/{}/{key}", self.s3.endpoint, self.bucket)).send().await?;
        Ok((reply.status().as_u16(), reply.text().await?))
    }

    /// Asks as a browser does before an upload.
    async fn allows_origin(&self, origin: &str) -> Result<bool> {
        let request = rig::http()?.request("OPTIONS".parse()?, format!("{}/{}/file", self.s3.endpoint, self.bucket));
        let reply = request.header("origin", origin).header("access-control-request-method", "PUT").send().await?;
        Ok(reply.status().is_success() && reply.headers().contains_key("access-control-allow-origin"))
    }

    /// Fails unless this key can read `existing`, and can neither write nor delete.
    pub async fn check_read_only(&self, existing: &str) -> Result<()> {
        let (write, delete) = (self.put("new", "text").await, self.s3.delete(&self.bucket, existing).await);
        ensure!(is_denied(&write) && is_denied(&delete), "{write:?}, {delete:?}");
        self.get(existing).await.map(drop)
    }
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in:\n{text}");
    }
}
