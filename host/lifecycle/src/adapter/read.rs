//! Reading objects through their API's adapter.

use bucketwright_api::{Api, Strings, record::BucketRecord};

use crate::{
    adapter::{cosi_v1alpha1, cosi_v1alpha2, interface::Adapter, obc},
    item::Item,
    model::bucket::{Bucket, BucketSpec},
    problem::Problem,
    secret::content::{CREDENTIALS, rename},
};

pub fn of(api: Api) -> &'static dyn Adapter {
    match api {
        Api::CosiV1alpha1 => &cosi_v1alpha1::CosiV1alpha1,
        Api::CosiV1alpha2 => &cosi_v1alpha2::CosiV1alpha2,
        Api::Obc => &obc::Obc,
    }
}

impl Bucket {
    /// `None` if it has no record yet.
    pub fn read(api: Api, item: &Item) -> Result<Option<Self>, Problem> {
        let Some(record) = Self::record_in(item)? else { return Ok(None) };
        Ok(Some(Self { api, item: item.clone(), spec: of(api).bucket(item)?, record }))
    }

    /// `None` unless `item` is a Bucket, of any API, with a record that can be read.
    pub(crate) fn of(item: &Item) -> Option<Self> {
        Self::read(item.key.kind().api()?, item).ok()?
    }
}

/// Every name and id by which a Bucket object may mean a bucket on a store.
pub(crate) fn names_on_store(item: &Item) -> Vec<String> {
    let spec = item.key.kind().api().and_then(|api| of(api).bucket(item).ok());
    names_in(item, spec.as_ref(), Bucket::record_in(item).ok().flatten().as_ref()).map(str::to_owned).collect()
}

pub(crate) fn names_in<'a>(
    item: &'a Item,
    spec: Option<&'a BucketSpec>,
    record: Option<&'a BucketRecord>,
) -> impl Iterator<Item = &'a str> {
    let recorded = record.map(|record| [Some(record.backend.name.as_str()), record.backend.id.as_deref()]);
    let unrecorded = || spec.map(|spec| [Some(spec.backend_name(item)), spec.existing_id.as_deref()]);
    // An admin's correction may not have been followed yet.
    recorded
        .or_else(unrecorded)
        .into_iter()
        .flatten()
        .flatten()
        .chain(spec.and_then(|spec| spec.editable_id.as_deref()))
}

/// The credentials in a Secret that we or upstream wrote. The controller keeps no other copy.
pub(crate) fn credentials_in(api: Api, data: &Strings) -> Strings {
    let mut credentials = of(api).upstream_credentials(data);
    credentials.extend(rename(&CREDENTIALS.map(|(ours, theirs)| (theirs, ours)), data));
    credentials
}
