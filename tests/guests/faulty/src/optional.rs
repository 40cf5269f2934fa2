use bucketwright_sdk::http::Method;
use bucketwright_sdk::{
    Amounts, Bucket, Pairs, Presence, Result, Setting, Settings, Tolerate, Usage, json, pairs, policy, s3,
};

use crate::Faulty;

/// MinIO has no object quota. This driver keeps the number in a tag, so that it reads back and is never enforced.
const MAX_OBJECTS_TAG: &str = "max-objects";

impl Faulty {
    fn max_objects(&self, bucket: &Bucket) -> Result<Option<u64>> {
        let tags = self.s3.send(self.s3.request(Method::Get, &bucket.name).query("tagging", ""))?.xml()?;
        let tag = tags.all("Tag").into_iter().find(|tag| tag.find("Key") == Some(MAX_OBJECTS_TAG));
        Ok(tag.and_then(|tag| tag.find("Value")?.parse().ok()))
    }

    fn set_max_objects(&self, bucket: &Bucket, objects: Option<u64>) -> Result<()> {
        let value = objects.map(|objects| objects.to_string()).unwrap_or_default();
        self.s3.write_text_settings(bucket, &[(format!("tag:{MAX_OBJECTS_TAG}"), value)])
    }

    /// Keeps a setting in an object, so that it reads back and has no effect.
    fn shelve(&self, key: &str, bucket: &Bucket, value: &str) -> Result<()> {
        self.s3.send(self.s3.request(Method::Put, &bucket.name).segments([key]).body(value)).map(drop)
    }

    fn shelved(&self, key: &str, bucket: &Bucket) -> Result<Option<(String, String)>> {
        let reply =
            self.s3.send(self.s3.request(Method::Get, &bucket.name).segments([key])).tolerate(&["NoSuchKey"])?;
        Ok(reply.map(|reply| (key.to_owned(), String::from_utf8_lossy(reply.body()).into_owned())))
    }

    fn text_settings(&self, bucket: &Bucket) -> Result<Pairs> {
        let features = ["object-lock", "tags", "encryption", "public-read", "lifecycle"];
        let mut found = self.s3.read_text_settings(&bucket.name, &features)?;
        found.retain(|(key, _)| key.strip_prefix("tag:") != Some(MAX_OBJECTS_TAG));
        found.extend(self.shelved("cors", bucket)?);
        if self.has("shelves-lifecycle") {
            found.retain(|(key, _)| key != "lifecycle");
            found.extend(self.shelved("lifecycle", bucket)?);
        }
        Ok(found)
    }

    fn settings(&self, bucket: &Bucket) -> Result<Vec<Setting>> {
        let quota = self.s3.send(self.admin(Method::Get, "get-bucket-quota").query("bucket", &bucket.name))?.json()?;
        Ok(vec![
            Setting::MaxBytes(quota["size"].as_u64().filter(|bytes| *bytes > 0)),
            Setting::MaxObjects(self.max_objects(bucket)?),
            Setting::Versioning(self.s3.versioning(&bucket.name)?),
            Setting::ExpireDays(self.s3.expire_days(&bucket.name)?),
        ])
    }
}

impl Settings for Faulty {
    fn read_settings(&self, bucket: &Bucket) -> Result<Vec<Setting>> {
        self.settings(bucket).or_else(|error| if self.has("error-is-nothing") { Ok(vec![]) } else { Err(error) })
    }

    fn write_setting(&self, bucket: &Bucket, setting: Setting) -> Result<()> {
        match setting {
            _ if self.has("ignores-settings") => Ok(()),
            Setting::MaxBytes(bytes) => {
                let quota = bytes.map_or(json!({}), |bytes| json!({"size": bytes, "quotatype": "hard"}));
                self.s3
                    .send(self.admin(Method::Put, "set-bucket-quota").query("bucket", &bucket.name).json(&quota))
                    .map(drop)
            }
            Setting::MaxObjects(objects) => self.set_max_objects(bucket, objects),
            Setting::Versioning(on) => self.s3.set_versioning(&bucket.name, on),
            Setting::ExpireDays(days) => {
                if self.has("replaces-lifecycle") {
                    self.s3.send(self.s3.request(Method::Delete, &bucket.name).query("lifecycle", ""))?;
                }
                self.s3.set_expire_days(&bucket.name, days)
            }
            other => Err(other.unsupported()),
        }
    }

    fn read_text_settings(&self, bucket: &Bucket) -> Result<Pairs> {
        self.text_settings(bucket).or_else(|error| if self.has("error-is-nothing") { Ok(vec![]) } else { Err(error) })
    }

    fn write_text_setting(&self, bucket: &Bucket, key: &str, value: &str) -> Result<()> {
        let request = |method, topic| self.s3.request(method, &bucket.name).query(topic, "");
        match (self.fault.as_str(), key) {
            ("ignores-settings", _) => return Ok(()),
            // MinIO has no CORS rules, and lets every origin in.
            (_, "cors") | ("shelves-lifecycle", "lifecycle") => return self.shelve(key, bucket, value),
            ("replaces-lifecycle", "lifecycle") => _ = self.s3.send(request(Method::Delete, "lifecycle"))?,
            ("replaces-tags", _) => {
                let mark = format!("<Tag><Key>{}</Key><Value>{}</Value></Tag>", s3::MARK_TAG, bucket.mark);
                self.s3.send(
                    request(Method::Put, "tagging").body(format!("<Tagging><TagSet>{mark}</TagSet></Tagging>")),
                )?;
            }
            ("public-listing", "public-read") => {
                let (actions, all) = (["s3:GetObject", "s3:ListBucket"], policy::resources("aws", &bucket.name));
                let public = json!({"Effect": "Allow", "Principal": "*", "Action": actions, "Resource": all});
                self.s3.send(request(Method::Put, "policy").json(&policy::document(vec![public])))?;
            }
            _ => {}
        }
        self.s3.write_text_settings(bucket, &pairs([(key, value)]))
    }
}

impl Usage for Faulty {
    /// Counts nothing, whatever the fault.
    fn measure(&self, bucket: &Bucket) -> Result<Amounts> {
        match self.s3.get_bucket(bucket) {
            _ if self.has("error-is-nothing") => {}
            Ok(Presence::Absent) => return Err(bucket.not_found()),
            found => _ = found?,
        }
        Ok(Amounts { bytes: 0, objects: 0 })
    }
}
