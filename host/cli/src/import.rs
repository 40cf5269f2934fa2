//! `bucketwright import`: manifests that bring existing buckets under management. It applies nothing.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use bucketwright_api::{
    Api, Key, Kind,
    inventory::{Entry, State},
    names::{admin, option},
};
use bucketwright_lifecycle::matches_pattern;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    connection::check_name,
    inventory::Request,
    output::{Format, remark},
    snapshot::Snapshot,
    terminal::printable,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    request: Request,
    /// Names on the store. In a pattern such as 'logs-*', a star stands for any text
    #[arg(required = true, value_name = "BUCKET")]
    buckets: Vec<String>,
    /// Where the claims go
    #[arg(short, long)]
    namespace: String,
    /// The API of the claims: cosi-v1alpha1, cosi-v1alpha2 or obc [default: COSI, if it is installed]
    #[arg(long)]
    api: Option<String>,
    /// How the manifests are written
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let (client, namespace) = (args.request.connection.client().await?, check_name(&args.namespace)?);
    let snapshot = Snapshot::read(&client, namespace).await?;
    let is_wanted = |api: &&Api| args.api.as_deref().is_none_or(|name| api.name() == name);
    let Some(&api) = snapshot.apis.iter().find(is_wanted) else {
        let installed: Vec<_> = snapshot.apis.iter().map(|api| api.name()).collect();
        bail!(
            "that API is not installed. The cluster has {installed:?}; `bucketwright crds --help` shows how to add one"
        );
    };
    let inventory = args.request.send(&client).await?;
    let buckets = choose(&inventory.buckets, &args.buckets, api)?;
    let manifests = Import { api, driver: &inventory.driver, namespace }.manifests(&buckets, &snapshot)?;
    let documents = manifests.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;
    args.output
        .print(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}), documents.join("---\n").trim_end())?;
    remark(format!("Nothing has been applied. These manifests import {} of the store's buckets.", buckets.len()));
    Ok(())
}

/// A pattern passes over what may be someone's. A name that is spelt out and can't be had is an error.
fn choose<'a>(on_store: &'a [Entry], wanted: &[String], api: Api) -> Result<BTreeSet<&'a str>> {
    let mut chosen = BTreeSet::new();
    for pattern in wanted {
        let matches: Vec<_> = on_store.iter().filter(|entry| matches_pattern(pattern, &entry.name)).collect();
        ensure!(!matches.is_empty(), "no bucket on the store matches {pattern:?}. `bucketwright inventory` lists them");
        for Entry { name, state, owner, .. } in matches {
            let is_named = name == pattern;
            let why = match state {
                State::Unmanaged => None,
                State::LeftBehind | State::Marked if api == Api::Obc => Some(format!(
                    "carries a mark, so only the BucketDriver's {} gives it to such a claim",
                    admin::RECOVER
                )),
                State::Unknown => Some("is closed to the driver".to_owned()),
                State::LeftBehind | State::Marked if is_named => None,
                State::LeftBehind | State::Marked => Some("carries a mark. Name it in full to import it".to_owned()),
                State::AnotherCluster => Some("is another cluster's".to_owned()),
                State::Ours => Some(format!("is managed already, for {owner:?}")),
                State::Lost => Some("is no longer on the store".to_owned()),
            };
            match why {
                None => _ = chosen.insert(name.as_str()),
                Some(why) if is_named => bail!("{name:?} {why}. Leave it out"),
                Some(why) => remark(printable(&format!("Leaving out {name}, which {why}."))),
            }
        }
    }
    ensure!(!chosen.is_empty(), "none of those buckets can be imported");
    Ok(chosen)
}

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..4])
}

/// The bucket's own name if that suits a claim, and otherwise one that no other bucket gets.
fn claim_name(bucket: &str) -> String {
    if bucket.len() <= 63 && check_name(bucket).is_ok() {
        return bucket.to_owned();
    }
    let lower = bucket.to_ascii_lowercase();
    let words: Vec<_> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let start = format!("{:.54}", words.join("-"));
    format!("{}-{}", start.trim_end_matches('-'), digest(bucket)).trim_start_matches('-').to_owned()
}

fn manifest(key: &Key, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (key.kind().api_version().into(), key.kind().name().into());
    fields["metadata"] = json!({"name": key.name()});
    if key.kind().is_namespaced() {
        fields["metadata"]["namespace"] = key.namespace().into();
    }
    fields
}

struct Import<'a> {
    api: Api,
    driver: &'a str,
    namespace: &'a str,
}

impl Import<'_> {
    fn manifests(&self, buckets: &BTreeSet<&str>, snapshot: &Snapshot) -> Result<Vec<Value>> {
        let objects = if self.api == Api::Obc { self.with_class(buckets)? } else { self.with_buckets(buckets) };
        if let Some((taken, _)) = objects.iter().find(|(key, _)| snapshot.get(key).is_some()) {
            bail!("{taken} exists already. Leave its bucket out, or import that into another namespace");
        }
        Ok(objects.into_iter().map(|(key, fields)| manifest(&key, fields)).collect())
    }

    fn claim(&self, bucket: &str) -> Key {
        Key::new(Kind::Claim(self.api), self.namespace, &claim_name(bucket))
    }

    /// A Bucket with no class, which could bring it settings, and the one claim that may bind it.
    fn with_buckets(&self, buckets: &BTreeSet<&str>) -> Vec<(Key, Value)> {
        let pair = |name: &&str| {
            let claim = self.claim(name);
            let bucket = Key::global(Kind::Bucket(self.api), &format!("{}-{}", claim.name(), digest(self.driver)));
            let reference = json!({"namespace": self.namespace, "name": claim.name()});
            let mut spec = json!({"driverName": self.driver, "existingBucketID": name, "deletionPolicy": "Retain"});
            let mut wish = json!({"existingBucketName": bucket.name()});
            if self.api == Api::CosiV1alpha1 {
                (spec["bucketClaim"], spec["bucketClassName"]) = (reference, json!(""));
                (spec["protocols"], wish["protocols"]) = (json!([]), json!([]));
            } else {
                spec["bucketClaimRef"] = reference;
            }
            [(bucket, json!({"spec": spec})), (claim, json!({"spec": wish}))]
        };
        buckets.iter().flat_map(pair).collect()
    }

    /// A StorageClass that lets this namespace take just these buckets, and a claim for each.
    fn with_class(&self, buckets: &BTreeSet<&str>) -> Result<Vec<(Key, Value)>> {
        if let Some(odd) = buckets.iter().find(|name| claim_name(name) != **name) {
            bail!("an ObjectBucketClaim can't name the bucket {odd:?}. Import it with --api for COSI");
        }
        let names = Vec::from_iter(buckets.iter().copied()).join(", ");
        let class = Key::global(Kind::Class(self.api), &format!("{}-import-{}", self.namespace, digest(&names)));
        let parameters = json!({
            option::ADOPT_EXISTING: names,
            option::ALLOWED_NAMESPACES: self.namespace,
            option::NAMESPACE_MAX_BUCKETS: buckets.len().to_string(),
        });
        let fields = json!({"provisioner": self.driver, "reclaimPolicy": "Retain", "parameters": parameters});
        let claim =
            |name: &&str| (self.claim(name), json!({"spec": {"storageClassName": class.name(), "bucketName": name}}));
        Ok([(class.clone(), fields)].into_iter().chain(buckets.iter().map(claim)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_name_takes_a_marked_bucket_and_nothing_takes_anothers() {
        let entry =
            |state: State| Entry { name: format!("b-{}", state.name()), state, owner: String::new(), usage: None };
        let on_store = State::ALL.map(entry);
        for (wanted, expected) in [
            ("b-*", Some("b-unmanaged")),
            ("b-left-behind", Some("b-left-behind")),
            ("b-left*", None),
            ("b-another-cluster", None),
            ("b-ours", None),
            ("b-lost", None),
            ("absent", None),
        ] {
            assert_eq!(
                choose(&on_store, &[wanted.to_owned()], Api::CosiV1alpha1).ok(),
                expected.map(|name| [name].into()),
                "{wanted}"
            );
        }
    }

    #[test]
    fn every_bucket_gets_a_claim_name_of_its_own() {
        let buckets = ["logs", "Logs", "lo_gs", "lo-gs", "__", &"a_".repeat(100), &"a_".repeat(101)];
        let names = BTreeSet::from(buckets.map(claim_name));
        assert!(names.len() == buckets.len() && names.contains("lo-gs"), "{names:?}");
        assert!(names.iter().all(|name| name.len() <= 63 && check_name(name).is_ok()), "{names:?}");
    }
}
