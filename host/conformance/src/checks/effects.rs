//! The settings whose values are text, each by its effect on a request where it has one.

use bucketwright_driver::{Bucket, Mode, Pairs, feature};
use serde_json::json;

use super::expiry::rules_are_stored;
use super::optional::{reads_back, set};
use super::rights::can_do_none;
use crate::key::Action;
use crate::lab::{Lab, Seen};
use crate::verdict::{Checked, require};

const ORIGIN: &str = "https://app.example.com";
const CORS: &str = concat!(
    r#"[{"AllowedHeaders":["content-type","x-amz-date"],"AllowedMethods":["GET","PUT"],"#,
    r#""AllowedOrigins":["https://app.example.com","https://b.example.com"],"#,
    r#""ExposeHeaders":["ETag","x-amz-version-id"],"MaxAgeSeconds":600},"#,
    r#"{"AllowedMethods":["HEAD"],"AllowedOrigins":["https://a&b<c>'.example.com"]}]"#,
);

/// A value for each of these settings that the driver declares.
pub(super) fn samples(lab: &Lab<'_>) -> Pairs {
    let all = [
        ("tag:team", "a b"),
        (feature::ENCRYPTION, "store"),
        (feature::CORS, CORS),
        (feature::PUBLIC_READ, "true"),
        (feature::LIFECYCLE, r#"[{"expireDays":7,"prefix":"logs/"}]"#),
    ];
    let declared = all.into_iter().filter(|(key, _)| lab.description().has(feature::of_setting(key)));
    declared.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Waits until the setting has this value, which is empty for off.
pub(super) async fn reads_as(lab: &Lab<'_>, bucket: &Bucket, key: &str, value: &str) -> Checked {
    let same = async || {
        let found = lab.read_settings(bucket).await?.remove(key).unwrap_or_default();
        require!(found == value, "{key} should be {value:?}, but reads as {found:?}");
        Ok(())
    };
    lab.eventually(same).await
}

pub(super) async fn tags(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::TAGS)?;
    let (bucket, _) = lab.new_bucket().await?;
    let mut expected = lab.read_settings(&bucket).await?;
    require!(!expected.values().any(|value| *value == bucket.mark), "the mark is read as a tag");
    let steps: [&[_]; 3] = [
        &[("tag:example.com/Cost center", "a b+c=@:_"), ("tag:team", "shop")],
        &[("tag:team", "web"), ("tag:tier", "1")],
        &[("tag:team", ""), ("tag:never-set", "")],
    ];
    for changes in steps {
        let changes: Pairs = changes.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        lab.write_settings(&bucket, &changes).await?;
        expected.extend(changes);
        expected.retain(|_, value| !value.is_empty());
        reads_back(lab, &bucket, &expected).await?;
        lab.expect(&bucket, Seen::Ours, "after its tags changed").await?;
    }
    Ok(())
}

pub(super) async fn encryption(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::ENCRYPTION)?;
    // The key is older than the setting.
    let used = lab.bucket_in_use().await?;
    let by_default = lab.read_settings(&used.bucket).await?.remove(feature::ENCRYPTION).unwrap_or_default();
    set(lab, &used.bucket, feature::ENCRYPTION, "store").await?;
    let encrypts = async || {
        let written = used.key.can(Action::Write("secret")).await?;
        let read = used.key.can(Action::Head("secret")).await?;
        let says_so = [written, read].iter().any(|it| it.header("x-amz-server-side-encryption") == Some("AES256"));
        require!(says_so, "the store does not say that it encrypted an upload");
        Ok(())
    };
    lab.eventually(encrypts).await?;
    used.key.finds("secret").await?;
    used.key.cannot(Action::RemoveEncryption).await?;
    reads_as(lab, &used.bucket, feature::ENCRYPTION, "store").await?;
    set(lab, &used.bucket, feature::ENCRYPTION, "").await?;
    reads_as(lab, &used.bucket, feature::ENCRYPTION, &by_default).await?;
    lab.note("with the store's own key; the kit knows no KMS key");
    used.key.finds("secret").await
}

pub(super) async fn cors(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::CORS)?;
    let used = lab.bucket_in_use().await?;
    let is_let_in = async |origin: &str, method: &str| -> Checked<bool> {
        let answer = used.key.answer(Action::Preflight { origin, method }).await?;
        Ok(answer.succeeded() && answer.header("access-control-allow-methods").is_some_and(|all| all.contains(method)))
    };
    let by_default = is_let_in(ORIGIN, "PUT").await?;
    set(lab, &used.bucket, feature::CORS, CORS).await?;
    let follows_the_rules = async || {
        require!(is_let_in(ORIGIN, "PUT").await?, "a preflight from an origin of the rules is refused");
        require!(!is_let_in("https://other.example.com", "PUT").await?, "a preflight from any origin is allowed");
        require!(!is_let_in(ORIGIN, "DELETE").await?, "a preflight for any method is allowed");
        Ok(())
    };
    lab.eventually(follows_the_rules).await?;
    reads_as(lab, &used.bucket, feature::CORS, CORS).await?;
    for _ in 0..2 {
        set(lab, &used.bucket, feature::CORS, "").await?;
    }
    let is_as_before = async || {
        require!(is_let_in(ORIGIN, "PUT").await? == by_default, "the rules still count after cors was turned off");
        Ok(())
    };
    lab.eventually(is_as_before).await?;
    reads_as(lab, &used.bucket, feature::CORS, "").await
}

pub(super) async fn public_read(lab: &Lab<'_>) -> Checked {
    const READ: Action<'_> = Action::ReadAnonymously(Some("probe"));
    lab.needs(feature::PUBLIC_READ)?;
    let used = lab.bucket_in_use().await?;
    used.key.cannot(READ).await?;
    for _ in 0..2 {
        set(lab, &used.bucket, feature::PUBLIC_READ, "true").await?;
    }
    used.key.can(READ).await?;
    let more = [Action::ReadAnonymously(None), Action::WriteAnonymously("probe")];
    can_do_none(&used.key, &more, "on a public bucket").await?;
    used.key.works().await.map_err(|stop| stop.during("on a public bucket"))?;

    // On some stores, grants and this setting share one document.
    let account = lab.account(&[(&used.bucket, Mode::ReadWrite)]);
    let (_, later) = lab.key(&account, &used.info).await?;
    lab.revoke(&used.account).await?;
    later.can(READ).await.map_err(|stop| stop.during("after a grant and a revoke"))?;
    reads_as(lab, &used.bucket, feature::PUBLIC_READ, "true").await?;
    reads_as(lab, &used.bucket, feature::BUCKET_POLICY, "").await?;
    set(lab, &used.bucket, feature::PUBLIC_READ, "").await?;
    later.loses(READ).await?;
    later.works().await.map_err(|stop| stop.during("after public-read was turned off"))?;
    reads_as(lab, &used.bucket, feature::PUBLIC_READ, "").await
}

pub(super) async fn lifecycle(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::LIFECYCLE)?;
    let has = |feature| lab.description().has(feature);
    let (bucket, info) = lab.new_bucket().await?;
    let mut application = None;
    if has(feature::CONFIGURE_BUCKET) {
        application.insert(lab.configuring_key(&bucket, &info).await?).can(Action::WriteLifecycle).await?;
    }
    if has(feature::EXPIRE_DAYS) {
        set(lab, &bucket, feature::EXPIRE_DAYS, "45").await?;
    }
    let mut expected = lab.read_settings(&bucket).await?;
    let rules = [
        has(feature::LIFECYCLE_UPLOADS).then(|| json!({"abortUploadsDays": 2})),
        Some(json!({"expireDays": 7, "prefix": "a b+c/"})),
        has(feature::VERSIONING).then(|| json!({"oldVersionsDays": 9, "prefix": "logs/"})),
    ];
    let all = json!(rules.into_iter().flatten().collect::<Vec<_>>()).to_string();
    for value in [&all, &all, r#"[{"expireDays":8}]"#, "", ""] {
        set(lab, &bucket, feature::LIFECYCLE, value).await?;
        expected.insert(feature::LIFECYCLE.to_owned(), value.to_owned());
        expected.retain(|_, value| !value.is_empty());
        reads_back(lab, &bucket, &expected).await?;
        let Some(application) = &application else { continue };
        let stored = rules_are_stored(lab, application, 7, value == all);
        stored.await.map_err(|stop| stop.during(format!("after lifecycle={value}")))?;
    }
    Ok(())
}
