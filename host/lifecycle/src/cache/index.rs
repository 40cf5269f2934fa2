//! The questions that a reconcile can ask of the cache, and which of them each object answers.

use std::hash::{DefaultHasher, Hash, Hasher};

use bucketwright_api::{Api, Key, Kind, names::admin, record::AccessRecord};

use crate::{
    adapter::{self, read::names_in},
    item::Item,
    model::{bucket::Bucket, record::is_consumer_of},
};

#[derive(Hash)]
pub(crate) enum Topic<'a> {
    Object(&'a Key),
    /// What is installed of an API, and who else serves it.
    Api(Api),
    /// Which kinds have been listed.
    Lists,
    /// The BucketDrivers with this name or alias, in lower case.
    DriverNamed(&'a str),
    /// Buckets and AccessRecords of this BucketDriver.
    UsersOfDriver(&'a str),
    /// Every class of this kind.
    Classes(Kind),
    /// How far the watch on this kind has come.
    Progress(Kind),
    /// Buckets of this class that count against this namespace's budget.
    BucketsOfBudget(&'a Key, &'a str),
    /// Buckets that refer to this claim's namespace and name.
    BucketsOfClaim(&'a Key),
    /// Buckets, of any API, with this name or id on some store.
    BucketsNamed(&'a str),
    /// Claims whose namespace and name spell this ObjectBucket's name.
    ClaimsSpelling(&'a Key),
    /// StorageClasses that name this existing bucket.
    ClassesNaming(&'a str),
    /// BucketAccesses whose spec names this claim.
    AccessesNaming(&'a Key),
    /// AccessRecords for this access's namespace and name.
    RecordsOfAccess(&'a Key),
    /// AccessRecords with a grant on this Bucket.
    RecordsOnBucket(&'a Key),
    /// Those of them that the bucket's owner has consented to.
    ConsumersOfBucket(&'a Key),
}

impl Topic<'_> {
    /// Indexes keep only this hash. Whoever acts on an answer checks the object's own fields.
    pub(super) fn id(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

/// The topics whose answer includes `item`.
pub(super) fn topics_of(item: &Item) -> Box<[u64]> {
    let mut topics = Vec::new();
    let mut add = |topic: Topic<'_>| topics.push(topic.id());
    match item.key.kind() {
        Kind::Bucket(api) => {
            let claim = |namespace: &str, name: &str| Key::new(Kind::Claim(api), namespace, name);
            if let Some((namespace, name)) = item.annotation(admin::RESTORE_TO).and_then(|to| to.split_once('/')) {
                add(Topic::BucketsOfClaim(&claim(namespace, name)));
            }
            let (spec, record) = (adapter::of(api).bucket(item).ok(), Bucket::record_in(item).ok().flatten());
            names_in(item, spec.as_ref(), record.as_ref()).for_each(|name| add(Topic::BucketsNamed(name)));
            if let Some(spec) = &spec {
                add(Topic::BucketsOfClaim(&claim(&spec.claim.namespace, &spec.claim.name)));
                if let Some((class, namespace)) = spec.budget(record.as_ref()) {
                    add(Topic::BucketsOfBudget(&Key::global(Kind::Class(api), class), namespace));
                }
            }
            if let Some(record) = record {
                add(Topic::UsersOfDriver(&record.home.driver));
                if let Some(bound) = &record.claim {
                    add(Topic::BucketsOfClaim(&bound.key(Kind::Claim(api))));
                }
            }
        }
        Kind::AccessRecord => {
            if let Ok(AccessRecord { spec }) = item.object.parse() {
                add(Topic::UsersOfDriver(&spec.home.driver));
                add(Topic::RecordsOfAccess(&spec.access.key(spec.api.access())));
                for grant in &spec.grants {
                    let bucket = Key::global(Kind::Bucket(spec.api), &grant.bucket);
                    add(Topic::RecordsOnBucket(&bucket));
                    if is_consumer_of(&spec, grant) {
                        add(Topic::ConsumersOfBucket(&bucket));
                    }
                }
            }
        }
        Kind::Claim(api @ Api::Obc) => {
            add(Topic::ClaimsSpelling(&Key::global(Kind::Bucket(api), &adapter::of(api).bucket_name(item))));
        }
        Kind::Access(api) => {
            for target in adapter::of(api).access(item).map(|access| access.targets).unwrap_or_default() {
                add(Topic::AccessesNaming(&Key::new(Kind::Claim(api), &item.namespace, &target.claim)));
            }
        }
        kind @ Kind::AccessClass(_) => add(Topic::Classes(kind)),
        kind @ Kind::Class(api) => {
            add(Topic::Classes(kind));
            if let Some(name) = adapter::of(api).class(item).ok().and_then(|class| class.named_bucket) {
                add(Topic::ClassesNaming(&name));
            }
        }
        _ => {}
    }
    topics.sort_unstable();
    topics.dedup();
    topics.into()
}
