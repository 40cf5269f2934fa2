//! The kinds that the host works with, and the names of single objects.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One of the three user-facing APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    CosiV1alpha1,
    CosiV1alpha2,
    Obc,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::CosiV1alpha1, Self::CosiV1alpha2, Self::Obc];

    pub fn name(self) -> &'static str {
        match self {
            Self::CosiV1alpha1 => "cosi-v1alpha1",
            Self::CosiV1alpha2 => "cosi-v1alpha2",
            Self::Obc => "obc",
        }
    }

    /// The kind that asks for keys. An ObjectBucketClaim is both a claim and an access.
    pub fn access(self) -> Kind {
        if self == Self::Obc { Kind::Claim(self) } else { Kind::Access(self) }
    }

    pub fn access_class(self) -> Kind {
        if self == Self::Obc { Kind::Class(self) } else { Kind::AccessClass(self) }
    }

    pub fn kinds(self) -> Vec<Kind> {
        let mut kinds = vec![Kind::Claim(self), Kind::Bucket(self), Kind::Class(self)];
        if self != Self::Obc {
            kinds.extend([Kind::Access(self), Kind::AccessClass(self)]);
        }
        kinds
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// BucketClaim or ObjectBucketClaim.
    Claim(Api),
    /// Bucket or ObjectBucket.
    Bucket(Api),
    /// BucketClass or StorageClass.
    Class(Api),
    /// Made by [`Api::access`].
    Access(Api),
    /// Made by [`Api::access_class`].
    AccessClass(Api),
    AccessRecord,
    BucketDriver,
    Secret,
    ConfigMap,
    Event,
    Namespace,
}

impl Kind {
    /// The kind as manifests spell it, and its plural.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Claim(Api::Obc) | Self::Access(Api::Obc) => ("ObjectBucketClaim", "objectbucketclaims"),
            Self::Bucket(Api::Obc) => ("ObjectBucket", "objectbuckets"),
            Self::Class(Api::Obc) | Self::AccessClass(Api::Obc) => ("StorageClass", "storageclasses"),
            Self::Claim(_) => ("BucketClaim", "bucketclaims"),
            Self::Bucket(_) => ("Bucket", "buckets"),
            Self::Class(_) => ("BucketClass", "bucketclasses"),
            Self::Access(_) => ("BucketAccess", "bucketaccesses"),
            Self::AccessClass(_) => ("BucketAccessClass", "bucketaccessclasses"),
            Self::AccessRecord => ("AccessRecord", "accessrecords"),
            Self::BucketDriver => ("BucketDriver", "bucketdrivers"),
            Self::Secret => ("Secret", "secrets"),
            Self::ConfigMap => ("ConfigMap", "configmaps"),
            Self::Event => ("Event", "events"),
            Self::Namespace => ("Namespace", "namespaces"),
        }
    }

    pub fn name(self) -> &'static str {
        self.names().0
    }

    pub fn plural(self) -> &'static str {
        self.names().1
    }

    pub fn api(self) -> Option<Api> {
        match self {
            Self::Claim(api) | Self::Bucket(api) | Self::Class(api) | Self::Access(api) | Self::AccessClass(api) => {
                Some(api)
            }
            _ => None,
        }
    }

    pub fn api_version(self) -> &'static str {
        match (self, self.api()) {
            (Self::Class(Api::Obc) | Self::AccessClass(Api::Obc), _) => "storage.k8s.io/v1",
            (_, Some(Api::CosiV1alpha1)) => "objectstorage.k8s.io/v1alpha1",
            (_, Some(Api::CosiV1alpha2)) => "objectstorage.k8s.io/v1alpha2",
            (_, Some(Api::Obc)) => "objectbucket.io/v1alpha1",
            (Self::AccessRecord | Self::BucketDriver, None) => "bucketwright.io/v1alpha1",
            (_, None) => "v1",
        }
    }

    /// The group, empty for the core API, and the version.
    pub fn group_version(self) -> (&'static str, &'static str) {
        self.api_version().split_once('/').unwrap_or(("", self.api_version()))
    }

    /// The name of the CRD that defines this kind, unless it is built in.
    pub fn crd_name(self) -> Option<String> {
        let (group, version) = self.group_version();
        (version != "v1").then(|| format!("{}.{group}", self.plural()))
    }

    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::Claim(_) | Self::Access(_) | Self::Secret | Self::ConfigMap | Self::Event)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The kind, namespace and name of an object. One pointer wide, because indexes hold many.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<(Kind, Box<str>, Box<str>)>);

impl Key {
    /// `namespace` is ignored for a cluster-scoped kind.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self(Arc::new((kind, if kind.is_namespaced() { namespace } else { "" }.into(), name.into())))
    }

    pub fn global(kind: Kind, name: &str) -> Self {
        Self::new(kind, "", name)
    }

    pub fn kind(&self) -> Kind {
        self.0.0
    }

    pub fn namespace(&self) -> &str {
        &self.0.1
    }

    pub fn name(&self) -> &str {
        &self.0.2
    }

    /// `namespace/name`, or just the name.
    pub fn path(&self) -> String {
        if self.namespace().is_empty() {
            self.name().to_owned()
        } else {
            format!("{}/{}", self.namespace(), self.name())
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.path())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
