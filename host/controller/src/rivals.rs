//! Notices upstream COSI controllers by their Leases. Their sidecars strip even other drivers' finalizers, so while any
//! one is live the host leaves that whole API alone.
//!
//! The `edit` role lets a tenant make a Lease, so only those in admins' namespaces count.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bucketwright_api::{Api, Object};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::oneshot;

use crate::{
    Context,
    client::Source,
    watch::{Change, watch},
};

/// The least time between two log lines about ignored Leases, since a tenant can make any number of them.
const IGNORED_LOG_GAP: Duration = Duration::from_secs(60);

/// All Leases but the nodes' heartbeats.
pub fn leases() -> Source {
    let fields = Some("metadata.namespace!=kube-node-lease".to_owned());
    Source { path: "/apis/coordination.k8s.io/v1/leases".to_owned(), fields, ..Source::default() }
}

/// An upstream controller's Lease.
#[derive(Clone, Debug)]
pub struct Rival {
    pub api: Api,
    /// `namespace/name`.
    pub lease: String,
    pub until: Timestamp,
}

impl Rival {
    /// `None` for any other Lease, and for one that has been given up.
    pub fn holding(lease: &Object) -> Option<Self> {
        #[derive(Deserialize)]
        struct Lease {
            spec: Spec,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            holder_identity: String,
            renew_time: Timestamp,
            lease_duration_seconds: i32,
        }
        let name = &lease.meta.name;
        let api = if lease.meta.managed {
            return None;
        } else if name == "leader-lock-cosi-controller-manager" || name.ends_with("-cosi") {
            Api::CosiV1alpha1
        } else if name == "cosi-controller-leader" || name.starts_with("cosi-sidecar-leader-") {
            Api::CosiV1alpha2
        } else {
            return None;
        };
        let Lease { spec } = lease.parse().ok().filter(|lease: &Lease| !lease.spec.holder_identity.is_empty())?;
        let until = spec.renew_time.checked_add(SignedDuration::from_secs(spec.lease_duration_seconds.into())).ok()?;
        Some(Self { api, lease: format!("{}/{name}", lease.meta.namespace), until })
    }

    pub fn is_live(&self) -> bool {
        self.until > Timestamp::now()
    }

    pub fn namespace(&self) -> &str {
        self.lease.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    /// Whether every host holds off for it, whatever its flags.
    pub fn always_counts(&self) -> bool {
        self.namespace() == "kube-system"
    }

    /// `admins` may hold `*`, for every namespace.
    ///
    /// Upstream's usual namespace is not assumed: where tenants name their own namespaces, one of them can take it.
    fn counts(&self, admins: &[String]) -> bool {
        self.always_counts() || admins.iter().any(|namespace| namespace == "*" || namespace == self.namespace())
    }
}

#[derive(Default)]
struct Rivals {
    /// By the Lease's UID.
    known: BTreeMap<String, Rival>,
    announced: BTreeMap<Api, String>,
    /// The host's own namespace, and those that an admin has listed.
    admins: Vec<String>,
    /// The last Lease that was logged as ignored, and when.
    ignored: Option<(String, Instant)>,
}

impl Rivals {
    fn learn(&mut self, change: Change) {
        let entry = |lease: &Object| Some((lease.meta.uid.clone(), Rival::holding(lease)?));
        match change {
            Change::Listed(leases, _) => self.known = leases.iter().filter_map(entry).collect(),
            Change::Changed(lease) => {
                self.known.remove(&lease.meta.uid);
                self.known.extend(entry(&lease));
            }
            Change::Deleted(lease) => drop(self.known.remove(&lease.meta.uid)),
        }
    }

    /// An admin who forgot to list a namespace has two controllers at work, and must be able to find out.
    fn log_ignored(&mut self) {
        let Some(rival) = self.known.values().find(|rival| !rival.counts(&self.admins) && rival.is_live()) else {
            return;
        };
        if self.ignored.as_ref().is_some_and(|(lease, at)| *lease == rival.lease || at.elapsed() < IGNORED_LOG_GAP) {
            return;
        }
        tracing::warn!(
            lease = rival.lease,
            "ignoring a Lease that looks like another COSI controller's, since a tenant may have made it. If that \
             controller is real, stop it, or add {} to --upstream-namespaces",
            rival.namespace()
        );
        self.ignored = Some((rival.lease.clone(), Instant::now()));
    }

    fn announce(&mut self, context: &Context) {
        self.log_ignored();
        for api in Api::ALL {
            let is_in_the_way = |rival: &&Rival| rival.api == api && rival.counts(&self.admins) && rival.is_live();
            let lease = self.known.values().find(is_in_the_way).map(|rival| rival.lease.clone());
            if self.announced.get(&api) == lease.as_ref() {
                continue;
            }
            match &lease {
                Some(lease) => tracing::warn!(
                    lease,
                    "another controller is live; holding off from {} until it is stopped",
                    api.name()
                ),
                None => tracing::info!("the other controller has stopped; serving {}", api.name()),
            }
            context.metrics.set_holding_off(api, lease.is_some());
            context.cache.set_contested(api, lease.clone());
            self.announced.remove(&api);
            self.announced.extend(lease.map(|lease| (api, lease)));
        }
    }
}

pub(crate) async fn run(context: Context, admins: Vec<String>, listed: oneshot::Sender<()>) {
    let rivals = Mutex::new(Rivals { admins, ..Rivals::default() });
    let mut listed = Some(listed);
    let learn = watch(&context, leases(), |change| {
        let mut rivals = rivals.lock();
        rivals.learn(change);
        rivals.announce(&context);
        listed.take().map(|listed| listed.send(()));
    });
    // A Lease runs out with no event.
    let expire = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            rivals.lock().announce(&context);
        }
    };
    tokio::join!(learn, expire);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_counts_only_in_an_admins_namespace() {
        let cases: [(&str, &[&str], bool); 7] = [
            ("kube-system", &[], true),
            ("rook-ceph", &["ours", "rook-ceph"], true),
            ("shop", &["ours", "*"], true),
            ("shop", &["ours", "rook-ceph"], false),
            ("rook-ceph-2", &["ours", "rook-ceph"], false),
            ("default", &["ours"], false),
            ("container-object-storage-system", &["ours"], false),
        ];
        for (namespace, admins, counts) in cases {
            let rival = Rival { api: Api::CosiV1alpha1, lease: format!("{namespace}/x-cosi"), until: Timestamp::MAX };
            let admins: Vec<_> = admins.iter().map(ToString::to_string).collect();
            assert_eq!(rival.counts(&admins), counts, "{namespace} with {admins:?}");
        }
    }
}
