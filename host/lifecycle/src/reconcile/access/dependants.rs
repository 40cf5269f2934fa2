//! Reading an access's Secrets and ConfigMap, and telling ours from other people's.

use base64::{Engine, prelude::BASE64_STANDARD};
use bucketwright_api::{
    Api, Key, Kind, Strings,
    names::stored,
    record::{AccessRecordSpec, Account},
};
use serde::Deserialize;

use crate::{
    adapter::{self, read::credentials_in},
    item::Item,
    model::record::Record,
    problem::{Problem, Step},
    reason::Reason,
    reconcile::context::Context,
    secret::content::has_key,
};

pub(crate) struct Dependants {
    /// Each with the index of its grant.
    pub places: Vec<(Key, usize)>,
    /// Read at most once in a reconcile, and only if there is something to write.
    pub live: Option<Vec<Option<Existing>>>,
}

pub(crate) struct Existing {
    pub item: Item,
    pub data: Strings,
}

impl Existing {
    fn read(item: Item) -> Self {
        #[derive(Default, Deserialize)]
        struct Body {
            data: Strings,
        }
        let mut data = item.object.parse::<Body>().unwrap_or_default().data;
        if item.key.kind() == Kind::Secret {
            for value in data.values_mut() {
                *value = String::from_utf8_lossy(&BASE64_STANDARD.decode(&value).unwrap_or_default()).into_owned();
            }
        }
        Self { item, data }
    }

    /// Made for this very access, by us or by upstream.
    fn belongs_to(&self, spec: &AccessRecordSpec) -> bool {
        let is_upstreams = self.is_unmarked() && adapter::of(spec.api).is_upstream_secret(&self.data, &spec.access.uid);
        self.item.is_owned_by(&spec.access.uid) || is_upstreams
    }

    /// Whether we wrote this key. `None` if the object has no list of those.
    pub fn is_listed(&self, key: &str) -> Option<bool> {
        self.item.annotation(stored::KEYS).map(|written| written.split(',').any(|listed| listed == key))
    }

    fn own_data(&self) -> Strings {
        self.data.clone().into_iter().filter(|(key, _)| self.is_listed(key) != Some(false)).collect()
    }

    pub fn is_unmarked(&self) -> bool {
        self.item.annotation(stored::ACCESS).is_none()
    }

    /// We made it for an access of this name, perhaps before a restore.
    fn is_for_namesake(&self, spec: &AccessRecordSpec) -> bool {
        self.item.annotation(stored::ACCESS) == Some(&access_label(spec))
    }
}

impl Dependants {
    pub fn of(spec: &AccessRecordSpec) -> Self {
        let kinds: &[Kind] = if adapter::of(spec.api).rules().claim_is_access {
            &[Kind::ConfigMap, Kind::Secret]
        } else {
            &[Kind::Secret]
        };
        let places = spec.grants.iter().enumerate().filter(|(_, grant)| !grant.further).flat_map(|(index, grant)| {
            kinds.iter().map(move |kind| (Key::new(*kind, &spec.access.namespace, &grant.secret), index))
        });
        Self { places: places.collect(), live: None }
    }

    fn secrets(&self) -> impl Iterator<Item = &Existing> {
        self.live.iter().flatten().flatten().filter(|existing| existing.item.key.kind() == Kind::Secret)
    }

    pub fn has_upstream_secret(&self) -> bool {
        self.secrets().any(Existing::is_unmarked)
    }

    /// The key of `account`, if one of the Secrets still holds it. An inherited Secret holds the inherited account's.
    pub fn credentials_of(&self, spec: &AccessRecordSpec, account: &Account) -> Option<Strings> {
        let holds_it = |secret: &&Existing| {
            secret.item.annotation(stored::ACCOUNT).map_or(spec.generation == 0, |name| name == account.name)
        };
        let is_whole =
            |credentials: &Strings| spec.terms.service_account.is_some() || has_key(&spec.terms.protocol, credentials);
        self.secrets().filter(holds_it).map(|secret| credentials_in(spec.api, &secret.own_data())).find(is_whole)
    }
}

/// Whether applications can find a live key where the access says.
pub(crate) fn is_published(cx: &Context<'_>, record: &Record) -> bool {
    let is_alive = |name: &str| {
        record
            .spec
            .accounts
            .iter()
            .any(|account| account.name == name && account.revoke_at.is_none_or(|time| time > cx.now()))
    };
    Dependants::of(&record.spec).places.iter().all(|(key, _)| {
        let found = cx.get(key).filter(|found| found.is_owned_by(&record.spec.access.uid));
        found.is_some_and(|found| key.kind() != Kind::Secret || found.annotation(stored::ACCOUNT).is_some_and(is_alive))
    })
}

/// Reads the dependants, and stops if one of their names is taken by something that is not ours.
pub(crate) async fn read_dependants<'d>(
    cx: &Context<'_>,
    dependants: &'d mut Dependants,
    spec: &AccessRecordSpec,
) -> Step<&'d Dependants> {
    if dependants.live.is_none() {
        let mut live = Vec::new();
        for (key, _) in &dependants.places {
            let existing = cx.get_live(key).await?.map(Existing::read);
            if let Some(existing) = &existing {
                require_ours(cx, existing, spec).await?;
            }
            live.push(existing);
        }
        dependants.live = Some(live);
    }
    Ok(dependants)
}

/// For an ObjectBucketClaim that has no record yet.
pub(crate) async fn require_free_names(cx: &Context<'_>, claim: &Item, api: Api) -> Step<()> {
    for kind in [Kind::ConfigMap, Kind::Secret] {
        let key = Key::new(kind, &claim.namespace, &claim.name);
        if cx.get_live(&key).await?.is_some_and(|found| !found.is_owned_by(&claim.uid)) {
            return Err(not_ours(&key, api).polled().into());
        }
    }
    Ok(())
}

async fn require_ours(cx: &Context<'_>, existing: &Existing, spec: &AccessRecordSpec) -> Step<()> {
    let (key, rules) = (&existing.item.key, adapter::of(spec.api).rules());
    let is_restored = existing.is_for_namesake(spec) && existing.item.owner_references.is_empty();
    let is_ours = existing.belongs_to(spec) || is_restored;
    if is_ours && existing.item.is_deleting() {
        cx.remove_finalizers(&mut existing.item.clone(), &[rules.dependant_finalizer]).await?;
    }
    let problem = if existing.item.is_deleting() || (!is_ours && existing.is_for_namesake(spec)) {
        Problem::new(
            Reason::SecretInUse,
            format!("An earlier {key} is still being deleted. If that lasts, check its finalizers"),
        )
        .after_seconds(30)
    } else if !is_ours {
        not_ours(key, spec.api)
    } else {
        return Ok(());
    };
    Err(problem.polled().into())
}

/// Deletes them here, and does not leave it to the garbage collector, so that a successor finds their names free.
pub(crate) async fn remove_dependants(cx: &Context<'_>, spec: &AccessRecordSpec, other_secrets: &[String]) -> Step<()> {
    let others = other_secrets.iter().map(|name| Key::new(Kind::Secret, &spec.access.namespace, name));
    for key in Dependants::of(spec).places.into_iter().map(|(key, _)| key).chain(others) {
        let found = cx.get_or_live(&key).await?;
        if let Some(Existing { mut item, .. }) = found.map(Existing::read).filter(|existing| existing.belongs_to(spec))
        {
            cx.remove_finalizers(&mut item, &[adapter::of(spec.api).rules().dependant_finalizer]).await?;
            if !item.is_deleting() {
                cx.delete(&mut item).await?;
            }
        }
    }
    Ok(())
}

fn not_ours(dependant: &Key, api: Api) -> Problem {
    let is_claims_name = adapter::of(api).rules().claim_is_access;
    let fix = if is_claims_name { "Give the claim another name" } else { "Name another Secret in the spec" };
    let message =
        format!("{dependant} already exists, and is not ours to overwrite. {fix}, or delete it if it is unused");
    Problem::new(Reason::SecretInUse, message)
}

pub(crate) fn access_label(spec: &AccessRecordSpec) -> String {
    format!("{}/{}", spec.api.access(), spec.access.name)
}
