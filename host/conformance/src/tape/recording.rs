//! The file that `--record` writes, and the form in which it holds a request.

use std::collections::{BTreeMap, VecDeque};
use std::sync::LazyLock;
use std::time::Duration;

use bucketwright_driver::Pairs;
use bucketwright_sandbox::{AllowedHosts, Disguise, RawReply, RawRequest, Setup};
use percent_encoding::percent_decode_str;
use regex::Regex;
use reqwest::StatusCode;
use reqwest::header::HeaderName;
use serde::{Deserialize, Serialize};

use crate::Options;

pub(super) const VERSION: u32 = 1;

/// The exchanges of one run of the kit, with all that is needed to make the driver ask the same again.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Recording {
    pub(super) version: u32,
    /// The random part of every name.
    pub(super) run: String,
    pub(super) config: Pairs,
    /// Stand-ins.
    pub(super) secrets: Pairs,
    pub(super) bucket_parameters: Pairs,
    pub(super) account_parameters: Pairs,
    pub(super) patience_seconds: f64,
    /// Where requests went.
    pub(super) origins: Vec<String>,
    pub(super) checks: BTreeMap<String, Track>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Track {
    /// Part of the check's names.
    pub number: usize,
    pub exchanges: VecDeque<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub request: String,
    pub status: u16,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub body: String,
}

impl Recording {
    pub(crate) fn circumstances(&self, setup: Setup) -> Result<(Setup, Options), String> {
        if self.version != VERSION {
            return Err(format!("the recording has version {}, and this release reads {VERSION}", self.version));
        }
        let patience = Duration::try_from_secs_f64(self.patience_seconds.min(3600.0));
        let options = Options {
            patience: patience.map_err(|error| format!("the recording's patienceSeconds: {error}"))?,
            thorough: false,
            inventory: None,
            app_token: None,
            bucket_parameters: self.bucket_parameters.clone(),
            account_parameters: self.account_parameters.clone(),
        };
        let allowed_hosts = AllowedHosts::parse(&self.origins).map_err(|error| format!("the recording's {error}"))?;
        Ok((Setup { config: self.config.clone(), secrets: self.secrets.clone(), allowed_hosts, ..setup }, options))
    }
}

impl From<Entry> for RawReply {
    fn from(entry: Entry) -> Self {
        let header = |(name, value): &(String, String)| Some((name.parse::<HeaderName>().ok()?, value.parse().ok()?));
        Self {
            status: StatusCode::from_u16(entry.status).unwrap_or(StatusCode::BAD_REQUEST),
            headers: entry.headers.iter().filter_map(header).collect(),
            body: entry.body.into(),
        }
    }
}

pub(super) fn as_text(body: &[u8]) -> Option<&str> {
    str::from_utf8(body).ok().filter(|text| !text.contains(|it: char| it.is_control() && !it.is_whitespace()))
}

/// A driver's request as one text, which may hold secrets. A separator keeps a whole path from looking like one word.
pub(super) fn written_out(request: &RawRequest<'_>) -> String {
    let query = request.url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let body = as_text(request.body).unwrap_or("(binary)");
    let text = format!("{} {}{query} {body}", request.method, request.url.path().replace('/', "\u{1f}/"));
    percent_decode_str(text.trim_end()).decode_utf8_lossy().into_owned()
}

/// What is left of a request without its secrets and all that may differ in another run, such as times and random ids.
pub(super) fn shape(request: &str, run: &str) -> String {
    #[expect(clippy::expect_used, reason = "the pattern is a constant, and a test uses it")]
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|[A-Za-z0-9+/_]{16,}")
            .expect("a valid pattern")
    });
    let request = Disguise::blank_named(&request.replace(run, "*"));
    let blank = |found: &regex::Captures<'_>| match &found[0] {
        word if word.contains(|it: char| it.is_ascii_digit()) => "…".to_owned(),
        word => word.to_owned(),
    };
    VARIABLE.replace_all(&request, blank).replace('\u{1f}', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_keeps_what_the_driver_decides_and_drops_what_chance_does() {
        for (url, body, expected) in [
            ("/bwkit-r4nd0m0001-b000?tagging=", &b"<Key>a</Key>"[..], "PUT /bwkit-*01-b000?tagging= <Key>a</Key>"),
            ("/minio/admin/v3/add-user?accessKey=u", b"\x02\xff", "PUT /minio/admin/v3/add-user?accessKey=u (binary)"),
            (
                "/keys",
                br#"{"id":"GK31c2f218a2e44f485b94239e","password":"abc"}"#,
                r#"PUT /keys {"id":"…","password":"…"}"#,
            ),
            ("/", b"Action=PutUserPolicy&Until=2027-01-02T03%3A04%3A05Z", "PUT / Action=PutUserPolicy&Until=…Z"),
        ] {
            let url = &format!("http://store.test{url}").parse().unwrap();
            assert_eq!(shape(&written_out(&RawRequest { method: "PUT", url, body }), "r4nd0m00"), expected);
        }
    }
}
