//! The gateway's admin operations.

use bucketwright_sdk::http::{Method, Request};
use bucketwright_sdk::serde_json::Value;
use bucketwright_sdk::sigv4::Key;
use bucketwright_sdk::{Error, Result, Tolerate, json, large_json, log, s3};

const NO_SUCH_USER: &str = "NoSuchUser";

pub struct Admin<'a>(pub &'a s3::Client);

pub struct User(Value);

impl User {
    pub fn uid(&self) -> &str {
        self.0["user_id"].as_str().unwrap_or_default()
    }

    /// What owns the buckets that it makes: its RGW account, or else itself.
    pub fn owner_id(&self) -> &str {
        self.0["account_id"].as_str().filter(|id| !id.is_empty()).unwrap_or(self.uid())
    }

    pub fn is_root_of(&self, account: &str) -> bool {
        self.owner_id() == account && self.0["type"] == "root"
    }

    pub fn display_name(&self) -> &str {
        self.0["display_name"].as_str().unwrap_or_default()
    }

    /// Those of subusers are left out.
    pub fn keys(&self) -> Vec<Key> {
        let keys = self.0["keys"].as_array().into_iter().flatten();
        let own = keys.filter(|key| !key["user"].as_str().unwrap_or_default().contains(':'));
        own.filter_map(|key| Some(Key::new(key["access_key"].as_str()?, key["secret_key"].as_str()?))).collect()
    }

    pub fn has_key(&self) -> Result<bool> {
        let is_shown = self.0["keys"].is_array();
        is_shown
            .then(|| !self.keys().is_empty())
            .ok_or_else(|| Error::unexpected_reply("the user's keys are not shown"))
    }

    pub fn is_privileged(&self) -> bool {
        // Releases differ in how they write these flags.
        let is_set = |flag: &str| self.0[flag] == true || self.0[flag] == "true";
        self.0["caps"].get(0).is_some() || is_set("admin") || is_set("system") || self.0["type"] == "root"
    }
}

pub struct Stats(Value);

impl Stats {
    /// `None` for a tenant's bucket, which the driver can't reach.
    pub fn name(&self) -> Option<&str> {
        self.0["bucket"].as_str().filter(|_| self.0["tenant"].as_str().is_none_or(str::is_empty))
    }

    pub fn mark(&self) -> Option<&str> {
        self.0["tagset"][s3::MARK_TAG].as_str().filter(|mark| !mark.is_empty())
    }

    pub fn owner(&self) -> &str {
        self.0["owner"].as_str().unwrap_or_default()
    }

    /// A negative limit is none.
    pub fn quota(&self, field: &str) -> Option<u64> {
        let quota = &self.0["bucket_quota"];
        quota[field].as_u64().filter(|_| quota["enabled"] == true)
    }

    pub fn usage(&self, field: &str) -> u64 {
        self.0["usage"]["rgw.main"][field].as_u64().unwrap_or(0)
    }
}

fn texts(list: &Value) -> Result<Vec<String>> {
    let texts = list.as_array().and_then(|list| list.iter().map(|text| text.as_str().map(str::to_owned)).collect());
    texts.ok_or_else(|| Error::unexpected_reply("the reply is not a list of names"))
}

impl Admin<'_> {
    fn request(&self, method: Method, resource: &str, query: &[(&str, &str)]) -> Request {
        Request::new(method, self.0.endpoint()).segments(["admin", resource]).queries(query)
    }

    fn send(&self, method: Method, resource: &str, query: &[(&str, &str)]) -> Result<()> {
        self.0.send(self.request(method, resource, query)).map(drop)
    }

    fn get(&self, resource: &str, query: &[(&str, &str)]) -> Result<Value> {
        self.0.send(self.request(Method::Get, resource, query))?.json()
    }

    /// The user that the driver signs as.
    pub fn own_user(&self) -> Result<User> {
        self.get("user", &[("access-key", self.0.key().id())]).map(User)
    }

    pub fn user(&self, uid: &str) -> Result<Option<User>> {
        Ok(self.get("user", &[("uid", uid)]).tolerate(&[NO_SUCH_USER])?.map(User))
    }

    /// The gateway picks the key and shows it on request. One that we chose would be in its access log.
    pub fn ensure_user(&self, uid: &str, display_name: &str, max_buckets: &str) -> Result<User> {
        let query = [("uid", uid), ("display-name", display_name), ("max-buckets", max_buckets)];
        self.send(Method::Put, "user", &query).tolerate(&["UserAlreadyExists"])?;
        self.user(uid)?.ok_or_else(|| Error::retry(NO_SUCH_USER, format!("the user {uid:?} has just vanished")))
    }

    pub fn remove_user(&self, uid: &str) -> Result<()> {
        self.send(Method::Delete, "user", &[("uid", uid)]).tolerate(&[NO_SUCH_USER]).map(drop)
    }

    /// Adds or removes keys until the user has exactly one.
    pub fn only_key(&self, user: &User) -> Result<Key> {
        let mut keys = user.keys().into_iter();
        let Some(first) = keys.next() else {
            self.send(Method::Put, "user", &[("key", ""), ("uid", user.uid())])?;
            let added = self.user(user.uid())?.and_then(|user| user.keys().pop());
            return added.ok_or_else(|| Error::unexpected_reply("the gateway made no key"));
        };
        for key in keys {
            self.send(Method::Delete, "user", &[("key", ""), ("uid", user.uid()), ("access-key", key.id())])?;
        }
        Ok(first)
    }

    pub fn buckets_of(&self, uid: &str) -> Result<Vec<String>> {
        texts(&self.get("bucket", &[("uid", uid)])?)
    }

    pub fn bucket_names(&self) -> Result<Vec<String>> {
        texts(&self.get("bucket", &[])?)
    }

    /// What `keep` makes of the figures of each bucket of the store.
    pub fn map_all_stats<T>(&self, keep: impl Fn(&Stats) -> Option<T>) -> Result<Vec<T>> {
        let reply = self.0.send(self.request(Method::Get, "bucket", &[("stats", "true")]))?;
        let kept = |stats| large_json::parse(stats).map(|stats| keep(&Stats(stats))).transpose();
        large_json::items(reply.body())?.into_iter().filter_map(kept).collect()
    }

    /// `None` if the bucket is absent.
    pub fn stats(&self, bucket: &str) -> Result<Option<Stats>> {
        let stats = self.get("bucket", &[("bucket", bucket), ("stats", "true")]);
        Ok(stats.tolerate(&[s3::NO_SUCH_BUCKET, "NoSuchKey"])?.map(Stats))
    }

    /// Makes the user the owner. Objects, tags, policy and quota stay, and the ACL is reset.
    pub fn link(&self, bucket: &str, user: &User) -> Result<()> {
        log::info(format_args!("making {} the owner of the bucket {bucket}", user.uid()));
        self.send(Method::Put, "bucket", &[("bucket", bucket), ("uid", user.uid())])
    }

    /// With the marker of the next page. The first has an empty one.
    pub fn page_of_uids(&self, marker: &str) -> Result<(Vec<String>, Option<String>)> {
        let page = self.get("user", &[("list", ""), ("max-entries", "1000"), ("marker", marker)])?;
        Ok((texts(&page["keys"])?, page["marker"].as_str().filter(|_| page["truncated"] == true).map(str::to_owned)))
    }

    pub fn uids(&self) -> Result<Vec<String>> {
        let (mut uids, mut next) = (Vec::new(), Some(String::new()));
        while let Some(marker) = next {
            let (page, after) = self.page_of_uids(&marker)?;
            uids.extend(page);
            next = after;
        }
        Ok(uids)
    }

    pub fn set_quota(&self, bucket: &str, owner: &str, bytes: Option<u64>, objects: Option<u64>) -> Result<()> {
        let limit = |limit: Option<u64>| limit.map_or(-1, |limit| i64::try_from(limit).unwrap_or(i64::MAX));
        let enabled = bytes.is_some() || objects.is_some();
        let quota = json!({"enabled": enabled, "max_size": limit(bytes), "max_objects": limit(objects)});
        // The query takes only whole KiB, and this call refuses a signed body.
        let request = self.request(Method::Put, "bucket", &[("quota", ""), ("bucket", bucket), ("uid", owner)]);
        self.0.send(request.header("x-amz-content-sha256", "UNSIGNED-PAYLOAD").json(&quota)).map(drop)
    }
}
