//! Watches the CRDs, and keeps a watch on each kind that is installed.

use std::collections::BTreeMap;

use bucketwright_api::{Api, Kind, Object};
use bucketwright_lifecycle::{Installed, SummaryPlace};
use serde_json::Value;
use tokio::{
    sync::{mpsc, oneshot},
    task::{AbortHandle, JoinSet},
};

use crate::{
    Context,
    client::Source,
    cluster::CRDS_PATH,
    watch::{Change, watch, watch_events, watch_with},
};

const OWN_KINDS: [Kind; 2] = [Kind::BucketDriver, Kind::AccessRecord];

fn custom_kinds() -> impl Iterator<Item = (Kind, String)> {
    let all = Api::ALL.into_iter().flat_map(Api::kinds).chain(OWN_KINDS);
    all.filter_map(|kind| Some((kind, kind.crd_name()?)))
}

/// What `crd` says of `kind`, if it serves that version. Both COSI versions have the same CRD names.
fn read(crd: &Object, kind: Kind) -> Option<(Installed, SummaryPlace)> {
    let body: Value = crd.parse().ok()?;
    let conditions = body["status"]["conditions"].as_array()?;
    conditions.iter().find(|condition| condition["type"] == "Established" && condition["status"] == "True")?;
    let versions = body["spec"]["versions"].as_array()?;
    let version =
        versions.iter().find(|version| version["name"] == kind.group_version().1 && version["served"] == true)?;
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
    let keeps_conditions = status["properties"]["conditions"].is_object();
    let keeps_summary =
        status["properties"]["summary"].is_object() || status["x-kubernetes-preserve-unknown-fields"] == true;
    let place = if keeps_summary { SummaryPlace::Status } else { SummaryPlace::Annotation };
    Some((Installed { keeps_conditions, terminating: crd.meta.is_deleting() }, place))
}

/// `found` fires once our own CRDs are there, and every kind that is installed has been announced to the cache.
pub(crate) async fn run(context: Context, found: oneshot::Sender<()>) {
    let (sender, mut changes) = mpsc::unbounded_channel();
    let mut tasks = JoinSet::new();
    let mut unlisted: Vec<_> = custom_kinds().map(|(_, name)| name).collect();
    unlisted.sort_unstable();
    unlisted.dedup();
    for name in unlisted.clone() {
        let source =
            Source { path: CRDS_PATH.to_owned(), fields: Some(format!("metadata.name={name}")), ..Source::default() };
        let (context, sender) = (context.clone(), sender.clone());
        let forward = move |change| {
            let crd = match change {
                Change::Listed(mut crds, _) => crds.pop(),
                Change::Changed(crd) => Some(crd),
                Change::Deleted(_) => None,
            };
            let _ = sender.send((name.clone(), crd));
        };
        tasks.spawn(async move { watch(&context, source, forward).await });
    }

    let mut kinds = Kinds { context, tasks, installed: BTreeMap::new(), watches: BTreeMap::new() };
    let mut found = Some(found);
    while let Some((name, crd)) = changes.recv().await {
        for (kind, _) in custom_kinds().filter(|(_, defined_by)| *defined_by == name) {
            kinds.installed.remove(&kind);
            kinds.installed.extend(crd.as_ref().and_then(|crd| read(crd, kind)).map(|installed| (kind, installed)));
        }
        if let Some(crd) = crd.as_ref().filter(|_| Kind::AccessRecord.crd_name().as_ref() == Some(&name)) {
            let body: Value = crd.parse().unwrap_or_default();
            let spec = &body["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
            kinds.context.cache.set_prunes_records(spec["x-kubernetes-preserve-unknown-fields"] != true);
        }
        // Until all are known, a missing one would look like an API that is being uninstalled.
        unlisted.retain(|waiting| *waiting != name);
        if !unlisted.is_empty() {
            continue;
        }
        kinds.follow();
        if let Some(missing) = OWN_KINDS.into_iter().find(|kind| !kinds.installed.contains_key(kind)) {
            tracing::error!(
                "the {missing} CRD is not installed. Install it with: bucketwright crds | kubectl apply -f -"
            );
        } else if let Some(found) = found.take() {
            if kinds.installed.keys().all(|kind| kind.api().is_none()) {
                tracing::warn!(
                    "neither COSI nor ObjectBucketClaim is installed; `bucketwright crds --help` shows how to add one"
                );
            }
            let _ = found.send(());
        }
    }
}

struct Kinds {
    context: Context,
    tasks: JoinSet<()>,
    /// The kinds that have a CRD.
    installed: BTreeMap<Kind, (Installed, SummaryPlace)>,
    watches: BTreeMap<Kind, AbortHandle>,
}

impl Kinds {
    fn follow(&mut self) {
        let mut wanted: BTreeMap<_, _> =
            self.installed.iter().map(|(kind, (installed, _))| (*kind, *installed)).collect();
        wanted.remove(&Kind::BucketDriver);
        let has_obc = wanted.keys().any(|kind| kind.api() == Some(Api::Obc));
        let for_obc = [Kind::Class(Api::Obc), Kind::ConfigMap].into_iter().filter(|_| has_obc);
        wanted.extend(
            [Kind::Secret, Kind::Event, Kind::Namespace]
                .into_iter()
                .chain(for_obc)
                .map(|kind| (kind, Installed::default())),
        );

        let cache = self.context.cache.clone();
        for (kind, watch) in self.watches.extract_if(.., |kind, _| !wanted.contains_key(kind)) {
            tracing::info!("no longer serving {kind} {}", kind.api_version());
            watch.abort();
            cache.set_installed(kind, None);
        }
        while self.tasks.try_join_next().is_some() {}
        // All are announced before any is listed, so that no API looks incomplete in between.
        for (kind, installed) in &wanted {
            cache.set_installed(*kind, Some(*installed));
        }
        for (kind, (_, place)) in self.installed.iter().filter(|(kind, _)| kind.is_namespaced()) {
            cache.set_summary_place(*kind, *place);
        }
        for kind in wanted.into_keys() {
            if let Kind::Claim(_) = kind
                && !self.watches.contains_key(&kind)
            {
                tracing::info!("serving {kind} {}", kind.api_version());
            }
            self.watches.entry(kind).or_insert_with(|| self.tasks.spawn(fill_cache(self.context.clone(), kind)));
        }
    }
}

async fn fill_cache(context: Context, kind: Kind) {
    let cache = &context.cache;
    let apply = |change| match change {
        Change::Listed(objects, version) => cache.listed(kind, objects, version),
        Change::Changed(object) => cache.changed(kind, object),
        Change::Deleted(object) => cache.deleted(kind, object),
    };
    // Only a class with a selector needs them, and an earlier release's roles don't allow that watch.
    let is_vital = kind != Kind::Namespace;
    let before_list = || cache.begin_listing(kind);
    loop {
        // A new watch begins with a list, which is what the cache asks for.
        tokio::select! {
            biased;
            () = watch_events(&context, before_list, apply), if kind == Kind::Event => {}
            () = watch_with(&context, Source::ours(kind, ""), is_vital, before_list, apply), if kind != Kind::Event => {}
            () = cache.until_list_is_wanted(kind) => {}
        }
    }
}
