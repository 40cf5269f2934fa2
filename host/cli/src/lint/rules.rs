//! Applying the controller's rules to the manifests, and finding the line of each refusal.

use std::{collections::BTreeSet, sync::Arc};

use bucketwright_api::{Key, Kind, is_object_name, names::option::SECRET_TEMPLATE_PREFIX};
use bucketwright_driver::InputKind;
use bucketwright_lifecycle::{
    DriverEntry, DriverState, Item,
    dry_run::{DryRun, Finding, Subject},
    known_keys,
};
use jiff::Timestamp;

use super::{
    document::Field,
    kinds::Manifest,
    report::Report,
    spelling::{closest, closest_name, closest_option},
};
use crate::snapshot::Snapshot;

/// What is known besides the files.
pub(super) struct Knowledge<'a> {
    pub snapshot: Option<&'a Snapshot>,
    pub is_complete: bool,
    /// That of objects that name none.
    pub namespace: &'a str,
}

impl Knowledge<'_> {
    /// Whether an object that was not found can't be anywhere else.
    fn would_have(&self, key: &Key) -> bool {
        let is_in_view = |snapshot: &Snapshot| {
            let sees_all = snapshot.denied.is_empty() || !key.kind().is_namespaced();
            !snapshot.denied.contains(&key.kind()) && (sees_all || key.namespace() == self.namespace)
        };
        self.is_complete || self.snapshot.is_some_and(is_in_view)
    }
}

pub(super) fn namespaces_of<'a>(manifests: &'a [Manifest<'_>]) -> BTreeSet<&'a str> {
    manifests.iter().map(|manifest| manifest.item.key.namespace()).filter(|name| is_object_name(name)).collect()
}

pub(super) fn check(
    manifests: &[Manifest<'_>],
    own_drivers: Vec<DriverEntry>,
    knowledge: &Knowledge<'_>,
    report: &mut Report,
) {
    let live = knowledge.snapshot.into_iter();
    let items: Vec<_> = manifests.iter().map(|manifest| as_applied(&manifest.item, knowledge.snapshot)).collect();
    let all: Vec<_> = live.clone().flat_map(Snapshot::items).chain(&items).cloned().collect();
    let mut drivers: Vec<_> =
        live.flat_map(Snapshot::driver_entries).map(Arc::unwrap_or_clone).chain(own_drivers).collect();
    // A pause ends, and says nothing about the manifests.
    drivers.iter_mut().for_each(|driver| driver.paused = None);
    let findings = DryRun::new(all.clone(), drivers.clone(), "", Timestamp::now()).check(&items);
    let is_class = |manifest: &Manifest<'_>| matches!(manifest.item.key.kind(), Kind::Class(_) | Kind::AccessClass(_));
    let of_classes = manifests.iter().zip(&findings).filter(|(manifest, _)| is_class(manifest));
    let said_of_classes: BTreeSet<_> = of_classes.flat_map(|(_, found)| found).map(|it| &it.problem.message).collect();
    let mut reporter = Reporter { all: &all, drivers: &drivers, knowledge, report };
    for (manifest, found) in manifests.iter().zip(&findings) {
        for finding in found {
            let is_option = matches!(finding.subject, Subject::Option(_));
            // A class's fault is told once, and not again for each of its claims.
            let is_told = !is_class(manifest) && said_of_classes.contains(&finding.problem.message);
            if is_option || (manifest.is_well_formed && !is_told) {
                reporter.add(manifest, finding);
            }
        }
    }
}

/// An object that exists keeps its UID, and so its Bucket and its record.
fn as_applied(item: &Item, cluster: Option<&Snapshot>) -> Item {
    let Some(live) = cluster.and_then(|cluster| cluster.get(&item.key)) else { return item.clone() };
    let mut object = Arc::unwrap_or_clone(item.object.clone());
    object.meta.uid.clone_from(&live.uid);
    Item::new(item.key.kind(), object)
}

struct Reporter<'a> {
    all: &'a [Item],
    drivers: &'a [DriverEntry],
    knowledge: &'a Knowledge<'a>,
    report: &'a mut Report,
}

impl Reporter<'_> {
    fn add(&mut self, Manifest { document, item, .. }: &Manifest<'_>, Finding { problem, subject }: &Finding) {
        let (line, meant) = match subject {
            Subject::Option(key) => {
                let field = document.fields.iter().rfind(|field| field.key() == key);
                let known = known_keys(item.key.kind());
                let is_known = known.contains(key) || key.starts_with(SECRET_TEMPLATE_PREFIX);
                let meant = closest_option(key, known.iter().map(String::as_str));
                (field.map_or(document.line, |field| field.line), meant.filter(|_| !is_known))
            }
            Subject::Missing(key) => {
                let meant = self.similar_name(key);
                if meant.is_none() && !self.knowledge.would_have(key) {
                    let what =
                        if key.name().is_empty() { format!("The default {}", key.kind()) } else { key.to_string() };
                    return self.report.unchecked(format!("{what}, which is not among the files"));
                }
                let is_reference =
                    |field: &&Field| field.path[0] != "metadata" && field.text.as_deref() == Some(key.name());
                (document.fields.iter().find(is_reference).map_or(document.line, |field| field.line), meant)
            }
            Subject::Object => (document.line_named_in(&problem.message), self.similar_parameter(&problem.message)),
        };
        self.report.add(document, line, problem.reason, problem.message.clone(), meant);
    }

    fn similar_name(&self, missing: &Key) -> Option<String> {
        let peers = self
            .all
            .iter()
            .map(|item| &item.key)
            .filter(|key| key.kind() == missing.kind() && key.namespace() == missing.namespace());
        let aliases =
            self.drivers.iter().flat_map(|driver| &driver.aliases).filter(|_| missing.kind() == Kind::BucketDriver);
        let names = peers.map(Key::name).chain(aliases.map(|alias| alias.name.as_str()));
        closest_name(missing.name(), names).filter(|_| !missing.name().is_empty())
    }

    /// For a message that quotes a key which the driver does not know.
    fn similar_parameter(&self, message: &str) -> Option<String> {
        let (key, _) = message.split_once("does not know the key \"")?.1.split_once('"')?;
        let descriptions = self.drivers.iter().filter_map(|driver| match &driver.state {
            DriverState::Serving(serving) if message.contains(&driver.name) => Some(serving.driver.description()),
            _ => None,
        });
        let inputs = descriptions.flat_map(|it| &it.inputs);
        let parameters =
            inputs.filter(|it| matches!(it.kind, InputKind::BucketParameter | InputKind::AccountParameter));
        closest(key, parameters.map(|input| input.name.as_str()).filter(|name| *name != key))
    }
}
