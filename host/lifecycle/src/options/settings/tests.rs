use bucketwright_api::{Strings, names::PREFIX};

use super::*;

type Options<'a> = &'a [(&'a str, &'a str)];

fn ours(options: Options<'_>) -> Strings {
    options.iter().map(|(key, value)| (format!("{PREFIX}{key}"), (*value).to_owned())).collect()
}

fn decide(class: Options<'_>, claim: Options<'_>) -> Result<Strings, String> {
    let (class, claim) = (
        ours(class),
        Chosen { settings: ours(claim), claim: Some(("shop".into(), "logs".into())), ..Chosen::default() },
    );
    wanted(|key| class.get(key).map(String::as_str), |_, _| true, &claim).map_err(|problem| problem.message)
}

/// `expected` is the settings as `key=value`, or words of the refusal after a `!`.
#[track_caller]
fn check(class: Options<'_>, claim: Options<'_>, expected: &str) {
    match (decide(class, claim), expected.strip_prefix('!')) {
        (Err(message), Some(words)) => assert!(message.contains(words), "{class:?} {claim:?}: {message}"),
        (found, _) => {
            let found =
                found.map(|all| all.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" "));
            assert_eq!(found.as_deref(), Ok(expected), "{class:?} {claim:?}");
        }
    }
}

#[test]
fn a_value_has_one_form_or_is_refused() {
    let origins = r#"cors=[{"AllowedHeaders":["*"],"AllowedMethods":["DELETE","GET","HEAD","POST","PUT"],"AllowedOrigins":["http://a:80","https://*.b.io"],"ExposeHeaders":["ETag"]}]"#;
    let rule = r#"cors=[{"AllowedMethods":["GET","PUT"],"AllowedOrigins":["*"],"MaxAgeSeconds":60}]"#;
    let rules = r#"lifecycle=[{"abortUploadsDays":1,"oldVersionsDays":7},{"expireDays":2,"prefix":"a=b/"}]"#;
    for (option, text, expected) in [
        ("max-size", "16G", "max-bytes=16000000000"),
        ("max-size", " 1.5Ki", "max-bytes=1536"),
        ("max-size", "0", "!above zero"),
        ("max-size", "1,5G", "!above zero"),
        ("expire-after", "48h", "expire-days=2"),
        ("expire-after", "36h", "!whole days"),
        ("object-lock", "Governance: 1w", "object-lock=governance:7"),
        ("object-lock", "30d", "!governance:30d"),
        ("object-lock", "compliance:0d", "!whole days"),
        ("encryption", " store\n", "encryption=store"),
        ("encryption", "kms:arn:aws:kms:eu:1:key/a-1", "encryption=kms:arn:aws:kms:eu:1:key/a-1"),
        ("encryption", "kms:<a>", "!name or ARN"),
        ("tags", "b = 2,\nteam={namespace}/{claim}", "tag:b=2 tag:team=shop/logs"),
        ("tags", r#"{"a=b": "c d"}"#, "tag:a=b=c d"),
        ("tags", "a=${x}", "!can't have the tag"),
        ("tags", "a=<b>", "!can't have the tag"),
        ("tags", "a=", "!can't have the tag"),
        ("tags", "Bucketwright.io/mark=mine", "!reserved"),
        ("cors", "https://*.b.io,\nhttp://a:80, http://a:80", origins),
        (
            "cors",
            r#"{"CORSRules": [{"ID": "x", "AllowedOrigins": ["*"], "AllowedMethods": ["PUT", "GET"], "MaxAgeSeconds": 60}]}"#,
            rule,
        ),
        ("cors", "", "cors="),
        ("cors", "https://a.io/", "!no path"),
        ("cors", "https://a.io\"><x", "!not an origin"),
        ("cors", r#"[{"AllowedOrigin": ["*"]}]"#, "!unknown field"),
        ("lifecycle", "expire=48h prefix=a=b/\r\nuploads=1d, old-versions=1w", rules),
        ("lifecycle", "prefix=logs/, expire=1d", "!removes nothing"),
        ("lifecycle", "prefix=logs/ expire=9d, old-versions=1d", "!its own line"),
        ("lifecycle", "expire=1d\nexpire=2d", "!second time"),
        ("lifecycle", "prefix=logs/* expire=1d", "!\"logs/*\""),
        ("lifecycle", "prefix= expire=1d", "!\"\""),
        ("lifecycle", &"expire=1d ".repeat(1000), "!longer than"),
    ] {
        check(&[(option, text)], &[], expected);
    }
}

#[test]
fn the_class_has_the_last_word() {
    let (sizes, locks) = (
        [("max-size", "100"), ("max-size-ceiling", "500")],
        [("object-lock", "governance:7d"), ("object-lock-ceiling", "governance:30d")],
    );
    let kept = [("lifecycle", "prefix=a/ old-versions=30d")];
    let table: &[(Options<'_>, Options<'_>, &str)] = &[
        (&[], &[], ""),
        (&sizes, &[], "max-bytes=100"),
        (&sizes, &[("max-size", "500")], "max-bytes=500"),
        (&sizes, &[("max-size", "501")], "!at most 500"),
        (&sizes[1..], &[], "max-bytes=500"),
        (&sizes[..1], &[("max-size", "101")], "!at most 100"),
        (&[("versioning-ceiling", "false")], &[("versioning", "true")], "!at most false"),
        (&[], &[("object-lock", "governance:1d")], "!object-lock-ceiling"),
        (&locks[1..], &[], ""),
        (&locks, &[("object-lock", "governance:30d")], "object-lock=governance:30"),
        (&locks, &[("object-lock", "compliance:7d")], "!at most governance:30d"),
        (&locks, &[("object-lock", "governance:6d")], "!at least governance:7d"),
        (&locks[..1], &[("object-lock", "governance:8d")], "!at most governance:7d"),
        (&[], &[("public-read", "true")], "!public-read-ceiling"),
        (&[], &[("public-read", "false")], "public-read="),
        (&[("public-read-ceiling", "true")], &[], ""),
        (&[("public-read-ceiling", "true")], &[("public-read", "true")], "public-read=true"),
        (&[("public-read", "true")], &[("public-read", "false")], "public-read="),
        (&[("tags", "team=a")], &[("tags", "Team=b, app=c")], "tag:app=c tag:team=a"),
        (&[("cors", "")], &[("cors", "*")], "!last word"),
        (&[], &[("encryption", "store")], ""),
        (&kept, &[("lifecycle", "old-versions=29d")], "!\"prefix=a/ old-versions=30d\""),
        (&kept, &[("lifecycle", "prefix=a/b/ old-versions=1d")], "!sooner"),
        (&kept, &[("expire-after", "29d")], "!sooner"),
        (
            &kept,
            &[("lifecycle", "prefix=b/ old-versions=1d")],
            r#"lifecycle=[{"oldVersionsDays":30,"prefix":"a/"},{"oldVersionsDays":1,"prefix":"b/"}]"#,
        ),
    ];
    table.iter().for_each(|(class, claim, expected)| check(class, claim, expected));
}

#[test]
fn choices_are_recovered_from_what_was_applied() {
    let of_class = [("versioning", "true"), ("max-size", "1Ki"), ("tags", "team={namespace}"), ("encryption", "store")];
    let cors = r#"[{"AllowedMethods":["GET"],"AllowedOrigins":["*"]}]"#;
    let choices = [
        ("versioning", "false"),
        ("expire-after", "365d"),
        ("max-objects", "7"),
        ("tags", "a=1, b=2"),
        ("cors", cors),
        ("lifecycle", "uploads=1d\nprefix=a/ expire=2d"),
    ];
    let applied = decide(&of_class, &choices).unwrap().into_iter().map(|(key, value)| (key, Some(value))).collect();
    let class = ours(&of_class);
    assert_eq!(chosen(|key| class.get(key).map(String::as_str), |_, _| true, &applied), ours(&choices));
    assert_eq!(in_force(&applied)["tags"], "a=1, b=2, team=shop");
}
