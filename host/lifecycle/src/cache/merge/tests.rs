use bucketwright_api::{Api, Object};
use serde_json::json;

use super::*;
use crate::cache::view::Cache;

const CLAIMS: Kind = Kind::Claim(Api::Obc);
const BUCKETS: Kind = Kind::Bucket(Api::Obc);

fn claim(version: u64) -> Object {
    let metadata = json!({"name": "photos", "namespace": "shop", "uid": "1", "resourceVersion": version.to_string()});
    serde_json::from_str(&json!({"metadata": metadata}).to_string()).unwrap()
}

fn key() -> Key {
    Key::new(CLAIMS, "shop", "photos")
}

/// Has the claim at version 10, and has been told everything up to 20.
fn cache() -> Cache {
    let cache = Cache::new(|_, _| ());
    for (kind, objects) in [(CLAIMS, vec![claim(10)]), (BUCKETS, Vec::new())] {
        cache.set_installed(kind, Some(Installed::default()));
        cache.listed(kind, objects, 20);
    }
    cache
}

fn reply(cache: &Cache, version: u64) {
    cache.learn(&Item::new(CLAIMS, claim(version)), &cache.knowledge_of(&key()));
}

fn list(cache: &Cache, versions: &[u64], at: u64) {
    cache.listed(CLAIMS, versions.iter().copied().map(claim).collect(), at);
}

fn remove(cache: &Cache) {
    cache.tombstone(&Item::new(CLAIMS, claim(10)));
}

#[test]
fn an_answer_replaces_what_was_known_before_it_was_asked_for() {
    type History = fn(&Cache);
    // The version that is left, and whether the other kinds must be listed again.
    #[rustfmt::skip]
    let table: [(&str, History, Option<u64>, bool); 10] = [
        ("a newer reply",             |it| reply(it, 30),                                                      Some(30), false),
        ("an older reply",            |it| reply(it, 5),                                                       Some(5),  true),
        ("a reply that we passed",    |it| reply(it, 15),                                                      Some(15), true),
        ("a reply for a tombstone",   |it| { remove(it); reply(it, 10) },                                      Some(10), true),
        ("an older list",             |it| { it.begin_listing(CLAIMS); list(it, &[], 8) },                     None,     true),
        ("a list with bumped versions", |it| { it.begin_listing(CLAIMS); list(it, &[5], 1000) },               Some(5),  true),
        ("a list after a write",      |it| { reply(it, 30); it.begin_listing(CLAIMS); list(it, &[10], 25) },   Some(10), true),
        ("a write during a list",     |it| { it.begin_listing(CLAIMS); reply(it, 30); list(it, &[10], 25) },   Some(30), false),
        ("a list after a deletion",   |it| { remove(it); it.begin_listing(CLAIMS); list(it, &[10], 25) },      Some(10), false),
        ("a deletion during a list",  |it| { it.begin_listing(CLAIMS); remove(it); list(it, &[10], 25) },      None,     false),
    ];
    for (name, history, version, wants_list) in table {
        let cache = cache();
        history(&cache);
        let found = cache.get(&key()).map(|item| item.resource_version);
        assert_eq!((found, cache.wants_list(BUCKETS)), (version, wants_list), "{name}");
    }
}

#[test]
fn a_slow_reply_is_not_taken_for_a_restore() {
    let cache = cache();
    let known = cache.knowledge_of(&key());
    cache.changed(CLAIMS, claim(40));
    cache.learn(&Item::new(CLAIMS, claim(30)), &known);
    assert_eq!((cache.get(&key()).unwrap().resource_version, cache.wants_list(BUCKETS)), (40, false));
}

#[test]
fn a_tombstone_from_before_a_restore_hides_no_new_object() {
    let cache = cache();
    cache.begin_listing(CLAIMS);
    remove(&cache);
    list(&cache, &[], 5);
    let mut namesake = claim(6);
    namesake.meta.uid = "2".into();
    cache.changed(CLAIMS, namesake);
    assert_eq!(cache.get(&key()).map(|item| item.resource_version), Some(6));
}
