//! These run under plain `cargo test`, with a script in the store's place. Leave the script out to use a real one.

use bucketwright_sdk::testing::{self, Harness, Reply, Sent};
use bucketwright_sdk::{ErrorKind, Mode};

use crate::Store;

fn store(script: impl FnMut(&Sent) -> Reply + 'static) -> Harness<Store> {
    let store = Harness::new().config("endpoint", "http://store.test");
    store.secret("accessKeyId", "admin").secret("secretAccessKey", "admin-secret").script(script)
}

#[test]
fn another_claims_bucket_gets_no_key() {
    let tag = "<Tag><Key>bucketwright.io/mark</Key><Value>theirs</Value></Tag>";
    let store = store(move |_| Reply::text(200, format!("<Tagging><TagSet>{tag}</TagSet></Tagging>")));
    let account = testing::account("app", &testing::bucket("photos"), Mode::ReadWrite);
    assert_eq!(store.grant(&account).unwrap_err().kind, ErrorKind::Conflict);
    assert!(store.sent().iter().all(|request| request.method == "GET"));
}

#[test]
fn a_create_whose_reply_is_lost_may_still_land() {
    let store = store(|request| match request.method {
        "GET" => Reply::text(404, "<Error><Code>NoSuchBucket</Code></Error>"),
        _ => Reply::Lost,
    });
    assert!(store.create_bucket(&testing::bucket("photos")).unwrap_err().may_land);
}
