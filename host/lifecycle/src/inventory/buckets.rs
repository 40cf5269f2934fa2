//! The buckets of a sweep.

use std::collections::HashMap;

use bucketwright_api::{
    Api, Kind,
    inventory::{Entry, State},
    record::Usage,
};
use bucketwright_driver::{self as driver, Error, ErrorKind, ListedBucket, Marking, Presence, Title};

use crate::{
    inventory::sweep::{Failures, Sweep, every_page, path_of},
    item::Item,
    memory::BucketMemory,
    model::bucket::{Bucket, bucket_request},
    naming,
};

/// If a listing fails, this many buckets are still measured one by one. With more, that may be too dear.
const FEW_BUCKETS: usize = 500;
/// How many buckets one sweep has measured that a listing with figures has none for.
const FEW_UNCOUNTED: usize = 10;

/// Whose each bucket without a record was, when the store was last asked by name.
pub(super) type Strangers = HashMap<String, Whose>;
type Whose = (State, String);

/// The little that a sweep keeps of a Bucket.
struct Recorded {
    item: Item,
    name: String,
    id: Option<String>,
    mark: String,
    whose: Whose,
    is_here: bool,
    /// This driver serves it, and it is made and not on its way out.
    is_expected: bool,
}

async fn read_records(sweep: &Sweep<'_>) -> Vec<Recorded> {
    let mut all = Vec::new();
    for api in Api::ALL {
        let visit = |item: Item| {
            let Ok(Some(bucket)) = Bucket::read(api, &item) else { return };
            let is_expected = sweep.serves(&bucket.record.home) && bucket.is_provisioned() && !item.is_deleting();
            let record = bucket.record;
            let whose = match record.home.cluster == sweep.cluster {
                true => (State::Ours, record.claim.as_ref().map(path_of).unwrap_or_default()),
                false => (State::AnotherCluster, record.home.cluster.clone()),
            };
            let (is_here, backend) = (sweep.is_here(&record.home), record.backend);
            all.push(Recorded {
                item,
                name: backend.name,
                id: backend.id,
                mark: backend.mark,
                whose,
                is_here,
                is_expected,
            });
        };
        sweep.for_each(Kind::Bucket(api), visit).await;
    }
    all
}

pub(super) async fn sweep(sweep: &Sweep<'_>, strangers: &mut Strangers) -> Result<Vec<Entry>, Error> {
    // A record comes before its bucket and goes after it, so one of the two readings has it.
    let before = read_records(sweep).await;
    let expected: Vec<_> = before.iter().filter(|recorded| recorded.is_expected).collect();
    let listed = every_page(|cursor| sweep.store.list_buckets(cursor)).await;
    if listed.is_err() && expected.len() <= FEW_BUCKETS {
        expected.iter().for_each(|recorded| ask_to_measure(sweep, &recorded.item));
    }
    let listed = listed?;
    let unlisted = pass_on_usage(sweep, &expected, &listed);

    let (mut entries, mut failures) = (Vec::new(), Failures::default());
    for recorded in unlisted {
        // A listing may leave out what another of the store's users owns.
        let is_lost = failures.tolerate(is_lost(sweep, &recorded.item).await)? == Some(true);
        if !is_lost {
            ask_to_measure(sweep, &recorded.item);
        }
        let (state, owner) = (if is_lost { State::Lost } else { recorded.whose.0 }, recorded.whose.1.clone());
        entries.push(Entry { name: recorded.name.clone(), state, owner, usage: Bucket::usage_on(&recorded.item) });
    }

    let (after, earlier) = (read_records(sweep).await, std::mem::take(strangers));
    let mut by_name = HashMap::<&str, Vec<&Recorded>>::new();
    for recorded in after.iter().chain(&before) {
        names(&recorded.name, &recorded.id).for_each(|name| by_name.entry(name).or_default().push(recorded));
    }
    for bucket in &listed {
        let records: Vec<_> = names(&bucket.name, &bucket.id).filter_map(|name| by_name.get(name)).flatten().collect();
        let here = records.iter().find(|recorded| recorded.is_here);
        let whose = match (here, earlier.get(&bucket.name)) {
            (Some(recorded), _) => Some(recorded.whose.clone()),
            (None, Some(known)) if !sweep.is_turn_of(&bucket.name) => Some(known.clone()),
            (None, _) => failures.tolerate(identify(sweep, bucket, records.first().map(|it| **it)).await)?.flatten(),
        };
        let Some((state, owner)) = whose else { continue };
        if here.is_none() {
            strangers.insert(bucket.name.clone(), (state, owner.clone()));
        }
        let usage = usage_in(bucket).or_else(|| Bucket::usage_on(&here?.item));
        entries.push(Entry { name: bucket.name.clone(), state, owner, usage });
    }
    failures.report().map(|()| entries)
}

fn usage_in(bucket: &ListedBucket) -> Option<Usage> {
    bucket.usage.map(|usage| Usage { bytes: usage.bytes, objects: usage.objects })
}

/// Hands each changed figure to its bucket's reconcile. Gives the buckets that the listing lacks.
fn pass_on_usage<'r>(sweep: &Sweep<'_>, expected: &[&'r Recorded], listed: &[ListedBucket]) -> Vec<&'r Recorded> {
    let on_store: HashMap<_, _> =
        listed.iter().flat_map(|it| names(&it.name, &it.id).map(|name| (name, usage_in(it)))).collect();
    let (mut unlisted, mut unmeasured) = (Vec::new(), Vec::new());
    for &recorded in expected {
        match on_store.get(recorded.id.as_deref().unwrap_or(&recorded.name)) {
            None => unlisted.push(recorded),
            Some(None) => unmeasured.push(&recorded.item),
            Some(usage) if Bucket::usage_on(&recorded.item).unwrap_or_default() == usage.unwrap_or_default() => {}
            Some(usage) => tell(sweep, &recorded.item, |memory| memory.listed_usage = *usage),
        }
    }
    // Where others have figures, these are mostly new buckets that the store has yet to count. So they take turns.
    let most = if on_store.values().any(Option::is_some) { FEW_UNCOUNTED } else { usize::MAX };
    let first = (sweep.number as usize).wrapping_mul(FEW_UNCOUNTED) % unmeasured.len().max(1);
    unmeasured.rotate_left(first);
    unmeasured.into_iter().take(most).for_each(|item| ask_to_measure(sweep, item));
    unlisted
}

fn names<'a>(name: &'a str, id: &'a Option<String>) -> impl Iterator<Item = &'a str> {
    [name].into_iter().chain(id.as_deref().filter(|id| *id != name))
}

/// Leaves word for the reconcile that looks after the bucket, and wakes it.
fn tell(sweep: &Sweep<'_>, item: &Item, word: impl FnOnce(&mut BucketMemory)) {
    let Some(bucket) = Bucket::of(item).filter(|bucket| !bucket.is_released()) else { return };
    sweep.cache.remember(item, |memory| word(&mut memory.bucket));
    let claim = bucket.record.claim.as_ref().map(|claim| claim.key(Kind::Claim(bucket.api)));
    sweep.cache.wake_routinely(claim.unwrap_or_else(|| item.key.clone()));
}

fn ask_to_measure(sweep: &Sweep<'_>, item: &Item) {
    tell(sweep, item, |memory| memory.next_measurement = Some(sweep.began));
}

async fn is_lost(sweep: &Sweep<'_>, item: &Item) -> Result<bool, Error> {
    let Some(bucket) = Bucket::of(item) else { return Ok(false) };
    let presence =
        sweep.store.get_bucket(&sweep.requester(), &bucket_request(&bucket.record.backend, Title::Marked)).await?;
    // We may have deleted it meanwhile.
    let is_lost = presence == Presence::Absent && sweep.cache.get(&item.key).is_some_and(|now| !now.is_deleting());
    if is_lost {
        tell(sweep, item, |memory| memory.next_check = Some(sweep.began));
    }
    Ok(is_lost)
}

/// Whose a bucket is that no record of this store names. `None` if it has gone. `namesake` is a record of another
/// driver's, which may reach this store at another address.
async fn identify(
    sweep: &Sweep<'_>,
    bucket: &ListedBucket,
    namesake: Option<&Recorded>,
) -> Result<Option<Whose>, Error> {
    let (mark, is_own_mark_known) = match (&bucket.marking, namesake, naming::uid_in_bucket_name(&bucket.name)) {
        (Marking::Unmarked, ..) => return Ok(Some((State::Unmanaged, String::new()))),
        (Marking::Marked(mark), ..) => (mark.clone(), true),
        (Marking::Unknown, Some(recorded), uid) => (recorded.mark.clone(), uid.is_some()),
        (Marking::Unknown, None, uid) => (naming::mark(sweep.cluster, uid.unwrap_or("unknown")), uid.is_some()),
    };
    if let Some(recorded) = namesake.filter(|it| bucket.marking == Marking::Marked(it.mark.clone())) {
        return Ok(Some(recorded.whose.clone()));
    } else if naming::cluster_in(&mark) != sweep.cluster && bucket.marking != Marking::Unknown {
        return Ok(Some((State::AnotherCluster, naming::cluster_in(&mark).to_owned())));
    }
    let (name, id) = (bucket.name.clone(), bucket.id.clone());
    let request = driver::Bucket { name, mark, title: Title::Marked, id, state: [].into(), parameters: [].into() };
    let presence = match sweep.store.get_bucket(&sweep.requester(), &request).await {
        Err(error) if error.kind == ErrorKind::NeedsChange => return Ok(Some((State::Unknown, String::new()))),
        answer => answer?,
    };
    let state = match presence {
        Presence::Absent => return Ok(None),
        Presence::Ours(_) if let Some(recorded) = namesake.filter(|it| it.mark == request.mark) => {
            return Ok(Some(recorded.whose.clone()));
        }
        Presence::Ours(_) => State::LeftBehind,
        Presence::Unmarked(_) => State::Unmanaged,
        Presence::Foreign(_) if is_own_mark_known => State::AnotherCluster,
        Presence::Foreign(_) => State::Marked,
    };
    Ok(Some((state, String::new())))
}
