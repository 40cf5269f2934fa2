//! One reading of everything that the three APIs hold, as far as they are installed and the user may look.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use bucketwright_api::{Api, Key, Kind, Meta, Object};
use bucketwright_controller::{
    client::{self, Source, send, status_code},
    rivals::{self, Rival},
};
use bucketwright_lifecycle::{DriverEntry, Item, warning_key};
use futures::future::try_join_all;
use kube::{Client, api::GetParams, core::Request};
use serde::Deserialize;

use crate::{
    driver_entry::{description_in_status, driver_entry},
    live::get_live,
};

pub(crate) struct Snapshot {
    /// Those whose claims are installed.
    pub apis: Vec<Api>,
    /// Kinds that the user may not list. They look empty.
    pub denied: BTreeSet<Kind>,
    /// Kinds that we or an installed API need, and that have no CRD.
    pub missing: BTreeSet<Kind>,
    /// Live Leases that look like upstream controllers', in any namespace. `None` if the user may not list Leases.
    pub rivals: Option<Vec<Rival>>,
    items: BTreeMap<Key, Item>,
}

enum Listing {
    Objects(Vec<Object>),
    Denied,
    NotInstalled,
}

/// What one of our Warning events says.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Warning {
    pub reason: String,
    pub message: String,
}

impl Snapshot {
    /// Reads cluster-scoped kinds whole, and the others in `namespace`, or in all if that is empty.
    ///
    /// Of Secrets, ConfigMaps and events it has only ours, and of the first two only the metadata.
    pub async fn read(client: &Client, namespace: &str) -> Result<Self> {
        let apis = installed_apis(client).await?;
        let mut kinds: Vec<_> = apis.iter().flat_map(|api| api.kinds()).collect();
        kinds.extend([Kind::BucketDriver, Kind::AccessRecord, Kind::Secret, Kind::Event]);
        kinds.extend(apis.contains(&Api::Obc).then_some(Kind::ConfigMap));
        let mut places: Vec<_> =
            kinds.into_iter().map(|kind| (kind, if kind.is_namespaced() { namespace } else { "" })).collect();
        // Events about cluster-scoped objects are kept there.
        places.extend((!["", "default"].contains(&namespace)).then_some((Kind::Event, "default")));

        let (listings, leases) = tokio::try_join!(
            try_join_all(places.iter().map(|(kind, namespace)| list(client, Source::ours(*kind, namespace)))),
            list(client, rivals::leases()),
        )?;
        let rivals = match leases {
            Listing::Objects(leases) => Some(leases.iter().filter_map(Rival::holding).filter(Rival::is_live).collect()),
            _ => None,
        };
        let mut snapshot = Self { apis, denied: [].into(), missing: [].into(), rivals, items: [].into() };
        for ((kind, place), listing) in places.into_iter().zip(listings) {
            match listing {
                Listing::Objects(objects) => {
                    let items = objects.into_iter().map(|object| Item::new(kind, object));
                    snapshot.items.extend(items.map(|item| (item.key.clone(), item)));
                }
                Listing::Denied if kind == Kind::Event && place != namespace => {}
                Listing::Denied => drop(snapshot.denied.insert(kind)),
                Listing::NotInstalled => drop(snapshot.missing.insert(kind)),
            }
        }
        Ok(snapshot)
    }

    pub fn get(&self, key: &Key) -> Option<&Item> {
        self.items.get(key)
    }

    /// By namespace and name.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Item> {
        let from_first = self.items.range(Key::global(kind, "")..);
        from_first.map(|(_, item)| item).take_while(move |item| item.key.kind() == kind)
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.values()
    }

    /// Adds the Namespace of this name, if the user may read it. A tenant may read its own, and not list them.
    pub async fn read_namespace(&mut self, client: &Client, name: &str) -> Result<()> {
        match get_live(client, &Key::global(Kind::Namespace, name)).await {
            Ok(found) => self.items.extend(found.map(|item| (item.key.clone(), item))),
            Err(error) if status_code(&error) == Some(403) => _ = self.denied.insert(Kind::Namespace),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn warning_on(&self, object: &Meta) -> Option<Warning> {
        self.get(&warning_key(object))?.object.parse().ok()
    }

    /// The BucketDrivers, each with what its status says of its module.
    pub fn driver_entries(&self) -> Vec<Arc<DriverEntry>> {
        self.all(Kind::BucketDriver).map(|item| driver_entry(item, description_in_status(item))).map(Arc::new).collect()
    }
}

/// Asks discovery, which unlike the CRDs is open to every user.
async fn installed_apis(client: &Client) -> Result<Vec<Api>> {
    #[derive(Deserialize)]
    struct Resources {
        resources: Vec<Resource>,
    }
    #[derive(Deserialize)]
    struct Resource {
        name: String,
    }
    let installed = Api::ALL.map(async |api| {
        let claim = Kind::Claim(api);
        let (group, version) = claim.group_version();
        match send(client, Request::new(format!("/apis/{group}")).get(version, &GetParams::default())).await {
            Ok(Resources { resources }) => {
                Ok(resources.iter().any(|found| found.name == claim.plural()).then_some(api))
            }
            Err(error) if status_code(&error) == Some(404) => Ok(None),
            Err(error) => Err(error.context("could not ask the API server what it serves")),
        }
    });
    Ok(try_join_all(installed).await?.into_iter().flatten().collect())
}

async fn list(client: &Client, source: Source) -> Result<Listing> {
    match client::list(client, &source).await {
        Ok((objects, _)) => Ok(Listing::Objects(objects)),
        Err(error) if status_code(&error) == Some(403) => Ok(Listing::Denied),
        Err(error) if status_code(&error) == Some(404) => Ok(Listing::NotInstalled),
        Err(error) => Err(error.context(format!("could not list {}", source.path))),
    }
}
