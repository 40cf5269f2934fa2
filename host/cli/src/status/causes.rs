//! The causes that the controller can't write anywhere, because it is absent, holds off, or leaves an object alone.

use bucketwright_api::{Key, Kind, names::stored};
use bucketwright_controller::rivals::Rival;
use bucketwright_lifecycle::{Item, adapter, model, resolve_driver};

use super::{Health, survey::Survey};
use crate::snapshot::Snapshot;

pub(super) const CHECK_CONTROLLER: &str = "If this lasts, an admin should check that the controller runs, and that its --driver-selector covers the BucketDriver";

pub(super) fn notes(snapshot: &Snapshot) -> Vec<String> {
    let mut notes = Vec::new();
    if snapshot.apis.is_empty() {
        notes.push(
            "Neither COSI nor ObjectBucketClaim is installed. `bucketwright crds --help` shows how to add one".into(),
        );
    }
    for kind in &snapshot.missing {
        let api = kind.api().map(|api| format!(" --api {}", api.name())).unwrap_or_default();
        notes.push(format!(
            "The {kind} CRD is missing. An admin installs it with: bucketwright crds{api} | kubectl apply -f -"
        ));
    }
    for rival in snapshot.rivals.iter().flatten().filter(|rival| snapshot.apis.contains(&rival.api)) {
        notes.push(if rival.always_counts() { contested(rival) } else { perhaps_ignored(rival) });
    }
    let hidden: Vec<_> =
        snapshot.denied.iter().map(|kind| kind.plural()).chain(snapshot.rivals.is_none().then_some("leases")).collect();
    if !hidden.is_empty() {
        notes.push(format!("You may not list {}, so what only they can tell is left out", hidden.join(", ")));
    }
    notes
}

pub(super) fn is_cluster_troubled(snapshot: &Snapshot) -> bool {
    let mut rivals = snapshot.rivals.iter().flatten().filter(|rival| snapshot.apis.contains(&rival.api));
    snapshot.apis.is_empty() || !snapshot.missing.is_empty() || rivals.any(Rival::always_counts)
}

fn contested(rival: &Rival) -> String {
    format!(
        "Another COSI controller holds the Lease {}, so Bucketwright leaves {} alone until an admin stops it",
        rival.lease,
        rival.api.name()
    )
}

/// The host's flags can't be seen from here. A host that does hold off says so itself, on each claim that waits.
fn perhaps_ignored(rival: &Rival) -> String {
    format!(
        "The Lease {} looks like another COSI controller's. Bucketwright ignores it unless {} is its own namespace or \
         is in its --upstream-namespaces. If that controller is real, an admin must stop it or list the namespace, \
         since two undo each other's work",
        rival.lease,
        rival.namespace()
    )
}

impl Survey<'_> {
    /// The BucketDriver of a claim or access. Where the controller will not touch the object, `health` learns why.
    pub fn find_driver(
        &self,
        item: &Item,
        class: &Key,
        recorded: Option<String>,
        health: &mut Health,
    ) -> Option<String> {
        let api = class.kind().api()?;
        let mut causes = Vec::new();
        if let Some(rival) =
            self.snapshot.rivals.iter().flatten().find(|rival| rival.api == api && rival.always_counts())
        {
            causes.push(("AnotherControllerIsLive", contested(rival)));
        }
        let mut driver = recorded.or_else(|| item.annotation(stored::DRIVER).map(str::to_owned));
        let is_taken_up = driver.is_some();
        match self.snapshot.get(class).and_then(|class| adapter::of(api).class(class).ok()) {
            _ if is_taken_up => {}
            Some(model::Class { driver_name, parameters, .. })
                if !self.snapshot.denied.contains(&Kind::BucketDriver) =>
            {
                match resolve_driver(&self.drivers, api, &driver_name, &parameters) {
                    Ok(Some((entry, _))) => driver = Some(entry.name.clone()),
                    Ok(None) => causes.push(("DriverNotServed", not_served(class, &driver_name))),
                    Err(problem) => causes.push((problem.reason, problem.message)),
                }
            }
            None if self.sees(class) && !class.name().is_empty() => {
                causes.push(("ClassNotFound", format!("{class} does not exist. Create it, or name another class")));
            }
            _ if self.snapshot.denied.contains(&Kind::BucketDriver) => {
                let message = "No controller has taken it up yet. If this lasts, an admin should check that a \
                               BucketDriver serves its class, and that the controller runs";
                causes.push(("NotSeen", message.to_owned()));
            }
            _ => {}
        }
        if !is_taken_up && item.key.kind() == Kind::Claim(api) {
            causes.push(("NotSeen", format!("No controller has taken it up yet. {CHECK_CONTROLLER}")));
        }
        if let Some((reason, message)) = causes.into_iter().next().filter(|_| health.is_unsettled()) {
            health.explain(reason, message);
        }
        driver
    }
}

fn not_served(class: &Key, driver: &str) -> String {
    format!(
        "{class} names the driver {driver:?}, which no BucketDriver serves for it, so Bucketwright leaves this alone. \
         Unless another provisioner should act, an admin must add a BucketDriver with that name or alias"
    )
}
