//! What a check takes a class's driver to be.

use bucketwright_driver::{Description, Input, InputKind, feature};

use crate::{capabilities::Capabilities, store::calls::Store};

/// A class's driver or, if that is not known, one that accepts all that is asked of it.
pub(super) enum Driver {
    Known(Store),
    Unknown(Description),
}

impl Driver {
    pub fn accepting(parameters: impl Iterator<Item = String>) -> Self {
        use feature::*;
        let input = |name: &String, kind| Input {
            name: name.clone(),
            kind,
            help: String::new(),
            required: false,
            locates_store: false,
        };
        let inputs = parameters
            .flat_map(|name| [InputKind::BucketParameter, InputKind::AccountParameter].map(|kind| input(&name, kind)));
        let features = [
            READ_ONLY,
            WRITE_ONLY,
            MULTI_BUCKET,
            SERVICE_ACCOUNT,
            BUCKET_POLICY,
            BUCKET_LIFECYCLE,
            BUCKET_OWNER,
            OBJECT_LOCK,
            TAGS,
            ENCRYPTION,
            CORS,
            PUBLIC_READ,
            LIFECYCLE,
            LIFECYCLE_UPLOADS,
            KEEP_VERSIONS,
            PREFIX,
        ];
        Self::Unknown(Description {
            protocols: ["s3", "azure", "gcs"].map(str::to_owned).into(),
            features: features.into_iter().chain(SETTINGS).map(str::to_owned).collect(),
            inputs: inputs.collect(),
            exports_settings: true,
            ..Description::default()
        })
    }

    pub fn store(&self) -> Option<&Store> {
        if let Self::Known(store) = self { Some(store) } else { None }
    }

    pub fn capabilities(&self) -> Capabilities<'_> {
        match self {
            Self::Known(store) => store.capabilities(),
            Self::Unknown(description) => Capabilities { driver: "of its class", description },
        }
    }
}
