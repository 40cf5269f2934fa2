//! moto, for a driver that signs in with a token.
//!
//! While it enforces policies moto takes no unsigned request, and it never ends a session. So a proxy signs the exchange
//! for the driver, shortens each session, and refuses one that has ended. Nothing verifies the token.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{Store, xml_text};
use crate::{Answer, Call, Proxy, S3};

#[derive(Clone)]
pub struct Session {
    /// What the driver gave for it.
    pub web_identity_token: String,
    pub secret_access_key: String,
    pub session_token: String,
    pub end: SystemTime,
}

pub struct MotoSts {
    /// With a `roleArn` and no secrets.
    pub store: Store,
    pub admin: S3,
    pub proxy: Proxy,
    sessions: Arc<Mutex<Vec<Session>>>,
}

impl MotoSts {
    pub async fn start(session_life: Duration) -> Result<Self> {
        let mut store = super::moto::start().await?;
        let (admin, role) = (store.admin()?, ("RoleName", "driver"));
        let allow = |statement| json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
        let principal = json!({"Federated": store.config["oidcProviderArn"]});
        let trust =
            allow(json!({"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRoleWithWebIdentity"}));
        let made = admin.iam("CreateRole", &[role, ("AssumeRolePolicyDocument", &trust)]).await?;
        let rights = allow(json!({"Effect": "Allow", "Action": ["s3:*", "iam:*"], "Resource": "*"}));
        admin.iam("PutRolePolicy", &[role, ("PolicyName", "all"), ("PolicyDocument", &rights)]).await?;

        let (proxy, sessions) = (Proxy::start(&admin.endpoint)?, Arc::<Mutex<Vec<Session>>>::default());
        let shared = (admin.clone(), sessions.clone());
        proxy.script(move |call| {
            let (admin, sessions) = shared.clone();
            async move {
                let answer = answer(call, &admin, &sessions, session_life).await;
                answer.unwrap_or_else(|error| Answer::reply(500, error.to_string()))
            }
        });
        store.secrets.clear();
        store.allowed_hosts = vec![proxy.url.clone(), admin.endpoint.clone()];
        let store =
            store.with_config("roleArn", xml_text(&made, "Arn")?).with_config("publicEndpoint", &admin.endpoint);
        let store = store.with_config("endpoint", &proxy.url).with_config("stsEndpoint", &proxy.url);
        Ok(Self { store, admin, proxy, sessions })
    }

    /// Oldest first.
    pub fn sessions(&self) -> Vec<Session> {
        self.sessions.lock().clone()
    }
}

async fn answer(call: Call, admin: &S3, sessions: &Mutex<Vec<Session>>, life: Duration) -> Result<Answer> {
    if call.headers.contains_key("authorization") {
        let given = call.headers.get("x-amz-security-token");
        let has_ended =
            |it: &Session| given.is_some_and(|given| *given == it.session_token) && it.end < SystemTime::now();
        let is_expired = sessions.lock().iter().any(has_ended);
        let refusal = Answer::reply(400, "<Error><Code>ExpiredToken</Code></Error>");
        return Ok(if is_expired { refusal } else { call.pass().await });
    }
    let fields = str::from_utf8(&call.body)?.split('&').filter_map(|field| field.split_once('='));
    let fields: Vec<_> = fields.map(|(key, value)| (key, percent_decode_str(value).decode_utf8_lossy())).collect();
    let form: Vec<_> = fields.iter().map(|(key, value)| (*key, &**value)).collect();
    let (_, token) = form.iter().find(|(key, _)| *key == "WebIdentityToken").context("there is no token")?;
    let (reply, end) = (admin.post_form("sts", &form).await?, SystemTime::now() + life);
    sessions.lock().push(Session {
        web_identity_token: (*token).to_owned(),
        secret_access_key: xml_text(&reply, "SecretAccessKey")?.to_owned(),
        session_token: xml_text(&reply, "SessionToken")?.to_owned(),
        end,
    });
    Ok(Answer::reply(200, reply.replace(xml_text(&reply, "Expiration")?, &Timestamp::try_from(end)?.to_string())))
}
