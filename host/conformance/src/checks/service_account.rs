//! A ServiceAccount's access. With its token, the kit assumes the role as an application would.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bucketwright_driver::{Account, BucketInfo, ErrorKind, Identity, Mode, Pairs, feature, keys};
use serde_json::Value;
use url::form_urlencoded;

use crate::key::{Action, Answer, Key};
use crate::lab::Lab;
use crate::verdict::{Checked, Stop, fail, require, skip};

/// An application's token, and whose it says it is. Only the store verifies that.
#[derive(Clone)]
pub struct AppToken {
    text: String,
    namespace: String,
    name: String,
}

impl AppToken {
    /// `None` unless it is a ServiceAccount's token.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text.split('.').nth(1)?).ok()?).ok()?;
        let (namespace, name) = claims["sub"].as_str()?.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        Some(Self { text: text.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() })
    }

    fn identity(&self) -> Identity {
        identity(&self.namespace, &self.name)
    }
}

impl std::fmt::Debug for AppToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the token of {}/{}", self.namespace, self.name)
    }
}

fn identity(namespace: &str, name: &str) -> Identity {
    Identity::ServiceAccount { namespace: namespace.to_owned(), name: name.to_owned() }
}

pub(super) async fn gets_a_role(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::SERVICE_ACCOUNT)?;
    let (bucket, _) = lab.new_bucket().await?;
    let identity = identity("conformance", "application");
    let account = Account { identity, ..lab.account(&[(&bucket, Mode::ReadWrite)]) };
    let first = match lab.grant(&account).await {
        Err(failure) if failure.error.kind == ErrorKind::NeedsChange && lab.options.app_token.is_none() => {
            skip!("not set up in this config: {failure}")
        }
        granted => granted?,
    };
    let has = |key: &str| first.secrets.contains_key(key);
    require!(
        has(keys::S3_ROLE_ARN) || has(keys::GCS_SERVICE_ACCOUNT),
        "the credentials name no role or service account"
    );
    require!(!has(keys::S3_SECRET_ACCESS_KEY) && !has(keys::GCS_ACCESS_SECRET), "a key was issued as well");
    require!(lab.grant(&account).await?.secrets == first.secrets, "a repeated grant gave another role");
    lab.revoke(&account).await?;
    match &lab.options.app_token {
        Some(token) if has(keys::S3_ROLE_ARN) => return sessions(lab, token).await,
        Some(_) => lab.note("the kit assumes only S3 roles"),
        None => lab.note("the role was not assumed: that takes --app-token-file"),
    }
    Ok(())
}

/// A granted role, and the token with which the kit asks for it.
struct Role<'a> {
    lab: &'a Lab<'a>,
    token: &'a AppToken,
    account: Account,
    arn: String,
    bucket: &'a BucketInfo,
}

impl<'a> Role<'a> {
    async fn grant(lab: &'a Lab<'a>, token: &'a AppToken, account: Account, bucket: &'a BucketInfo) -> Checked<Self> {
        let mut granted = lab.grant(&account).await?;
        let Some(arn) = granted.secrets.remove(keys::S3_ROLE_ARN) else { fail!("the credentials name no role") };
        Ok(Self { lab, token, account: Account { id: Some(granted.id), state: granted.state, ..account }, arn, bucket })
    }

    async fn ask(&self) -> Checked<Answer> {
        let details = &self.bucket.details;
        let endpoint = details.get(keys::S3_STS_ENDPOINT).or(details.get(keys::S3_ENDPOINT));
        let Some(url) = endpoint.and_then(|url| url.parse().ok()) else { fail!("the bucket's details name no STS") };
        let form = [
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", &self.arn),
            ("RoleSessionName", "conformance"),
            ("WebIdentityToken", &self.token.text),
        ];
        let mut request = reqwest::Request::new(reqwest::Method::POST, url);
        let content_type = reqwest::header::HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().insert("content-type", content_type);
        *request.body_mut() = Some(form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish().into());
        self.lab.send(request).await
    }

    async fn session(&self) -> Checked<Key<'a>> {
        let parts = [
            (keys::S3_ACCESS_KEY_ID, "AccessKeyId"),
            (keys::S3_SECRET_ACCESS_KEY, "SecretAccessKey"),
            (keys::S3_SESSION_TOKEN, "SessionToken"),
        ];
        let assumed = async || {
            let answer = self.ask().await?;
            let part = |(key, element): (&str, _)| Some((key.to_owned(), answer.element(element)?.to_owned()));
            let secrets: Option<Pairs> = parts.into_iter().map(part).collect();
            secrets.ok_or_else(|| Stop::Failed(format!("{:?} gets no session: {answer}", self.token)))
        };
        Ok(Key::new(self.lab, self.lab.eventually(assumed).await?, self.bucket))
    }

    async fn is_refused(&self, circumstances: &str) -> Checked {
        let answer = self.ask().await?;
        require!(answer.refused(), "{circumstances}, asking for a session gives {answer}");
        Ok(())
    }
}

async fn sessions(lab: &Lab<'_>, token: &AppToken) -> Checked {
    let ((bucket, info), (other, other_info)) = (lab.new_bucket().await?, lab.new_bucket().await?);
    let own = |account| Account { identity: token.identity(), ..account };
    let first = Role::grant(lab, token, own(lab.account(&[(&bucket, Mode::ReadWrite)])), &info).await?;
    let second = Role::grant(lab, token, own(lab.account(&[(&other, Mode::ReadWrite)])), &other_info).await?;
    let mut strangers = Vec::new();
    let (namespace, name) = (&token.namespace, &token.name);
    for identity in [identity(namespace, &format!("{name}x")), identity(&format!("{namespace}x"), name)] {
        let account = Account { identity, ..lab.account(&[(&bucket, Mode::ReadWrite)]) };
        strangers.push(Role::grant(lab, token, account, &info).await?);
    }

    let (session, second_session) = (first.session().await?, second.session().await?);
    session.works().await?;
    second_session.works().await?;
    for action in [Action::Read("probe"), Action::Write("probe"), Action::List] {
        session.on(&other_info).cannot(action).await.map_err(|stop| stop.during("a session, on another bucket"))?;
    }
    for action in [Action::ReplaceMark, Action::ReplacePolicy] {
        session.cannot(action).await?;
    }
    let further = lab.bucket();
    lab.remember(&further);
    session.on_name(&further.name).cannot(Action::CreateBucket).await?;
    for stranger in &strangers {
        stranger.is_refused(&format!("for the role of {:?}", stranger.account.identity)).await?;
    }

    for (needed, mode, allowed, refused) in [
        (feature::READ_ONLY, Mode::ReadOnly, Action::Read("probe"), Action::Write("probe")),
        (feature::WRITE_ONLY, Mode::WriteOnly, Action::Write("own"), Action::Read("own")),
        (feature::PREFIX, Mode::ReadWrite, Action::Write("inside/own"), Action::Read("probe")),
    ] {
        if !lab.description().has(needed) {
            continue;
        }
        let mut account = own(lab.account(&[(&bucket, mode)]));
        if needed == feature::PREFIX {
            account.permissions.iter_mut().for_each(|it| it.extras.push("prefix:inside/".to_owned()));
        }
        let has_two = lab.description().has(feature::MULTI_BUCKET);
        account.permissions.extend(second.account.permissions.iter().filter(|_| has_two).cloned());
        let narrow = Role::grant(lab, token, account, &info).await?.session().await?;
        let holds = async {
            narrow.can(allowed).await?;
            narrow.cannot(refused).await?;
            if has_two { narrow.on(&other_info).works().await } else { Ok(()) }
        };
        holds.await.map_err(|stop| stop.during(format!("a session with {needed}")))?;
    }

    lab.revoke(&first.account).await?;
    let revoked = tokio::time::Instant::now();
    lab.eventually(async || first.is_refused("after revoke").await).await?;
    match session.loses(Action::List).await {
        Ok(()) => lab.note(format!("a session ended within {:.1?} of its revoke", revoked.elapsed())),
        Err(_) => lab.note("a session outlives its revoke"),
    }
    let undisturbed = async { second.session().await?.works().await };
    undisturbed.await.map_err(|stop| stop.during("after another access of the ServiceAccount was revoked"))
}
