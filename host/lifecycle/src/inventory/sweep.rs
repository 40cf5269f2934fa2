//! What both halves of one sweep share.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use bucketwright_api::{
    Kind,
    record::{Home, Reference},
};
use bucketwright_driver::{Error, ErrorKind, Page, Requester};
use jiff::Timestamp;

use crate::{cache::Cache, item::Item, store::calls::Store};

const MOST_ENTRIES: usize = 500_000;
const MOST_FAILURES: usize = 20;
const MOST_PAGES: usize = 10_000;
/// How many questions by name are under way at once. Claims keep the rest of the driver's calls.
pub(super) const AT_A_TIME: usize = 2;

/// How much is asked by name although the listing gives no cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Everything,
    /// Each name has its turn in one of this many sweeps.
    OneIn(u64),
}

pub(super) struct Sweep<'a> {
    pub cache: &'a Cache,
    pub store: Store,
    pub cluster: &'a str,
    pub depth: Depth,
    pub number: u64,
    pub began: Timestamp,
}

impl Sweep<'_> {
    pub fn is_turn_of(&self, name: &str) -> bool {
        let hash = || BuildHasherDefault::<DefaultHasher>::default().hash_one(name).wrapping_add(self.number);
        !matches!(self.depth, Depth::OneIn(sweeps) if hash() % sweeps.max(1) != 0)
    }

    pub fn requester(&self) -> Requester {
        Requester { cluster: self.cluster.to_owned(), ..Requester::default() }
    }

    /// Whether this driver serves the record, on the store that it was made on.
    pub fn serves(&self, home: &Home) -> bool {
        home.driver == self.store.name() && self.cache.drivers().store_at(home).is_ok()
    }

    /// Whether the record is of this store, perhaps through another driver.
    pub fn is_here(&self, home: &Home) -> bool {
        home.store == self.store.location() || self.serves(home)
    }

    /// Reading thousands of records must not hold up the reconciles, which share this thread.
    pub async fn for_each(&self, kind: Kind, mut visit: impl FnMut(Item)) {
        for (index, item) in self.cache.all(kind).into_iter().enumerate() {
            if index % 200 == 199 {
                tokio::task::yield_now().await;
            }
            visit(item);
        }
    }
}

/// The failures of questions by name. One of them hides no other answer, and many end the sweep.
#[derive(Default)]
pub(super) struct Failures(Vec<Error>);

impl Failures {
    pub fn tolerate<T>(&mut self, answer: Result<T, Error>) -> Result<Option<T>, Error> {
        match answer {
            Err(error) if self.0.len() >= MOST_FAILURES => Err(error),
            answer => Ok(answer.map_err(|error| self.0.push(error)).ok()),
        }
    }

    pub fn report(self) -> Result<(), Error> {
        self.0.into_iter().next().map_or(Ok(()), Err)
    }
}

pub(super) fn path_of(reference: &Reference) -> String {
    if reference.name.is_empty() { String::new() } else { format!("{}/{}", reference.namespace, reference.name) }
}

pub(super) async fn every_page<T, Reply>(ask: impl Fn(Option<String>) -> Reply) -> Result<Vec<T>, Error>
where
    Reply: Future<Output = Result<Option<Page<T>>, Error>>,
{
    let (mut entries, mut cursor) = (Vec::new(), None);
    for _ in 0..MOST_PAGES {
        let Some(page) = ask(cursor.clone()).await? else { return Ok(entries) };
        entries.extend(page.entries);
        if page.next.is_none() {
            return Ok(entries);
        } else if entries.len() > MOST_ENTRIES || page.next == cursor {
            break;
        }
        cursor = page.next;
    }
    let message =
        format!("the listing does not end, or is past the limit of {MOST_ENTRIES} entries in {MOST_PAGES} pages");
    Err(Error::new(ErrorKind::NeedsChange, "ListingTooLong", message))
}
