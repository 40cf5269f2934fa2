use bucketwright_api::{
    Key,
    names::option::{MAX_SIZE, NAMESPACE_MAX_BUCKETS, NAMESPACE_MAX_SIZE},
    record::Allotment,
};

use super::*;
use crate::{
    decide::{budget::*, settings::lowered_quotas},
    options::budget::Budget,
};

fn with_record(record: &Value) -> Bucket {
    bucket(Api::Obc, "Delete", record, &json!({}))
}

#[test]
fn a_namespace_gets_the_most_particular_figure() {
    for (text, expected) in [
        ("5", Some(Some(5))),
        ("0", Some(Some(0))),
        ("5, shop=50", Some(Some(50))),
        ("s*=7\nshop = 50\n5", Some(Some(50))),
        ("5, s*=7, *=9", Some(Some(7))),
        ("5, shop=unlimited", Some(None)),
        ("other=1", Some(None)),
        ("1,000", None),
        ("shop=1, shop=2", None),
        ("-1", None),
        ("Shop=1", None),
        ("", None),
    ] {
        let read = Budget::read(&[(NAMESPACE_MAX_BUCKETS.to_owned(), text.to_owned())].into(), "shop");
        assert_eq!(read.ok().map(|budget| budget.buckets), expected, "{text:?}");
    }
    let size = Budget::read(&[(NAMESPACE_MAX_SIZE.to_owned(), "1Gi, shop=1.5Ki".to_owned())].into(), "shop");
    assert_eq!(size, Ok(Budget { buckets: None, bytes: Some(1536) }));
}

#[test]
fn all_that_holds_room_counts() {
    let released = json!(DELETED);
    for (record, usage, expected) in [
        (json!({}), 0, Some(0)),
        (json!({"settings": {"max-bytes": "70"}}), 0, Some(70)),
        (json!({"settings": {"max-bytes": "70"}, "releasedAt": released}), 0, Some(70)),
        (json!({"settings": {"max-bytes": "1"}}), 90, Some(90)),
        (json!({"allotment": {"granted": 70, "asked": 80}}), 0, Some(80)),
        (json!({"allotment": {"granted": 70}, "settings": {"max-bytes": "30"}}), 0, Some(70)),
        (json!({"allotment": {"asked": 80}}), 0, Some(80)),
        (json!({"allotment": {"asked": 80}, "releasedAt": released}), 0, None),
        (json!({"allotment": {}}), 0, None),
        (json!({"backend": {"origin": "Shared"}}), 90, None),
    ] {
        let measured = annotated(stored::USAGE, &json!({"bytes": usage, "objects": 1}).to_string());
        let mut tally = Tally::default();
        tally.add(&bucket(Api::Obc, "Delete", &record, &measured));
        assert_eq!((tally.buckets == 1).then_some(tally.bytes), expected, "{record}");
    }
}

#[test]
fn only_more_needs_room() {
    let (sized, counted) = (Budget { buckets: None, bytes: Some(100) }, Budget { buckets: Some(1), bytes: None });
    let keeps = |granted| Need::Nothing(Some(Allotment { granted: Some(granted), asked: None }));
    let asks = |is_new, quota| Need::Room(Demand { is_new, quota });
    let has_70 = json!({"settings": {"max-bytes": "70"}});
    for (record, budget, quota, expected) in [
        (&has_70, counted, Some(900), Need::Nothing(None)),
        (&has_70, sized, Some(70), keeps(70)),
        (&has_70, sized, Some(30), keeps(70)),
        (&has_70, sized, Some(71), asks(false, Some(71))),
        (&has_70, sized, None, asks(false, None)),
        (&json!({}), sized, Some(900), keeps(900)),
        (&json!({}), sized, None, keeps(0)),
        (&json!({"allotment": {"granted": 70, "asked": 90}}), sized, Some(70), keeps(70)),
        (&json!({"allotment": {"granted": 70}}), sized, None, asks(false, None)),
        (&json!({"allotment": {}}), Budget::default(), None, asks(true, None)),
    ] {
        assert_eq!(need(&with_record(record), budget, quota), expected, "{record} {quota:?}");
    }
}

#[test]
fn a_request_fits_or_says_why_not() {
    let (class, budget) = (Key::global(Kind::Class(Api::Obc), "gold"), Budget { buckets: Some(2), bytes: Some(2048) });
    for (buckets, bytes, is_new, quota, said) in [
        (1, 1024, true, Some(1024), ""),
        (
            1,
            1024,
            true,
            Some(1025),
            "2Ki. Its other buckets take 1Ki, and this one asks for 1025. That includes 1 kept",
        ),
        (2, 0, true, Some(1), "2 buckets, and it has 2"),
        (5, 0, false, Some(1), ""),
        (0, u64::MAX, false, Some(1), "namespace-max-size"),
        (0, 0, true, None, "needs a quota"),
    ] {
        let verdict =
            require_room(&class, "shop", budget, Tally { buckets, bytes, released: 1 }, Demand { is_new, quota });
        let message = verdict.err().map(|problem| problem.message).unwrap_or_default();
        assert!(message.contains(said) && message.is_empty() == said.is_empty(), "{message}");
    }
}

#[test]
fn a_write_in_doubt_neither_frees_room_nor_takes_more() {
    let mut bucket = with_record(&json!({"allotment": {"granted": 70}, "options": {MAX_SIZE: "100"}}));
    for (written, granted) in [(Some("30"), 30), (None, 70)] {
        bucket.record.settings.insert("max-bytes".to_owned(), written.map(str::to_owned));
        assert_eq!(settled_allotment(&bucket).unwrap().granted, Some(granted));
    }
    assert_eq!(json!(lowered_quotas(&bucket)), json!({"max-bytes": "70"}));
}
