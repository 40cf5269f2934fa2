//! A bucket's life, with the mark kept as a tag.

use std::collections::BTreeMap;

use super::{Client, NO_SUCH_BUCKET};
use crate::http::Method;
use crate::xml::Element;
use crate::{Bucket, BucketInfo, Deletion, Error, Pairs, Presence, Result, Title, Tolerate, feature};

/// The tag that holds a bucket's mark.
pub const MARK_TAG: &str = "bucketwright.io/mark";

/// A name that the store refuses names no bucket, so a claim that asked for it can go.
const ABSENT: &[&str] = &[NO_SUCH_BUCKET, "InvalidBucketName"];

type Tags = BTreeMap<String, String>;

fn mark(tags: &Tags) -> Option<&str> {
    tags.get(MARK_TAG).map(String::as_str)
}

impl Client {
    /// All of [`Driver::create_bucket`](crate::Driver::create_bucket). Other tags are kept.
    pub fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        let name = bucket.id_or_name();
        let (mut tags, is_new) = match self.tags(name)? {
            Some(tags) => (tags, false),
            None if bucket.title == Title::Adopted => return Err(bucket.not_found()),
            None => {
                let is_new = self.make(bucket).tolerate(&["BucketAlreadyOwnedByYou"])?.is_some();
                // Some stores answer 200 for a bucket that a rival has just made with the same admin key.
                (self.tags(name)?.ok_or_else(|| not_visible_yet(name))?, is_new)
            }
        };
        if !is_new || mark(&tags).is_some() {
            bucket.check_title(mark(&tags), || self.is_empty(name))?;
        }
        if mark(&tags) != Some(&bucket.mark) {
            tags.insert(MARK_TAG.to_owned(), bucket.mark.clone());
            self.set_tags(name, &tags).tolerate(&[NO_SUCH_BUCKET])?.ok_or_else(|| not_visible_yet(name))?;
        }
        Ok(self.info(name))
    }

    /// All of [`Driver::get_bucket`](crate::Driver::get_bucket).
    pub fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        let tags = self.tags(bucket.id_or_name())?;
        Ok(tags.map_or(Presence::Absent, |tags| bucket.presence(mark(&tags), self.info(bucket.id_or_name()))))
    }

    /// All of [`Driver::delete_bucket`](crate::Driver::delete_bucket).
    pub fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        let name = bucket.id_or_name();
        let Some(tags) = self.tags(name)? else {
            // One read may lag behind a create, and the bucket would then be left with no record.
            return if self.exists(name)? { Err(not_visible_yet(name)) } else { Ok(Deletion::Done) };
        };
        let delete = || {
            bucket.check_title(mark(&tags), || self.is_empty(name))?;
            self.empty_then(bucket, name, purge, || self.send(self.request(Method::Delete, name)))
        };
        match delete().tolerate(&[NO_SUCH_BUCKET])? {
            None if self.exists(name)? => Err(not_visible_yet(name)),
            deletion => Ok(deletion.unwrap_or(Deletion::Done)),
        }
    }

    /// Purges the bucket `name` if asked, and calls `remove` once it is empty. The caller has checked its title.
    pub fn empty_then<T>(
        &self,
        bucket: &Bucket,
        name: &str,
        purge: bool,
        remove: impl FnOnce() -> Result<T>,
    ) -> Result<Deletion> {
        if purge && self.purge(name)? == Deletion::InProgress {
            return Ok(Deletion::InProgress);
        }
        if !purge && !self.is_empty(name)? {
            self.refuse_locked(name)?;
            return Err(bucket.not_empty());
        }
        match remove().tolerate(&["BucketNotEmpty"])? {
            Some(_) => Ok(Deletion::Done),
            None if purge => Ok(Deletion::InProgress),
            None => Err(bucket.not_empty()),
        }
    }

    fn make(&self, bucket: &Bucket) -> Result<()> {
        let mut request = self.request(Method::Put, bucket.id_or_name());
        if bucket.wants_object_lock() {
            request = request.header("x-amz-bucket-object-lock-enabled", true);
        }
        // AWS refuses to have its first region named.
        if self.names_location && self.region != "us-east-1" {
            let location = Element::leaf("LocationConstraint", &self.region);
            return self.write(request, &Element::new("CreateBucketConfiguration", [location])).map(drop);
        }
        self.send(request).map(drop)
    }

    /// `None` if the bucket is absent.
    fn tags(&self, bucket: &str) -> Result<Option<Tags>> {
        let reply = self.read(self.request(Method::Get, bucket).query("tagging", ""), "Tagging");
        let Some(reply) = reply.tolerate(&["NoSuchTagSet", "NoSuchTagSetError"]).tolerate(ABSENT)? else {
            return Ok(None);
        };
        let Some(reply) = reply else {
            // MinIO says "no tags" of a missing bucket too.
            return Ok(self.exists(bucket)?.then(Tags::new));
        };
        let mut tags = Tags::new();
        for tag in reply.all("Tag") {
            tags.insert(tag.require("Key")?.to_owned(), tag.find("Value").unwrap_or_default().to_owned());
        }
        Ok(Some(tags))
    }

    fn exists(&self, bucket: &str) -> Result<bool> {
        let location = self.send(self.request(Method::Get, bucket).query("location", ""));
        Ok(location.tolerate(ABSENT)?.is_some())
    }

    pub(super) fn tag_settings(&self, bucket: &str) -> Result<Pairs> {
        let tags = self.tags(bucket)?.unwrap_or_default().into_iter().filter(|(key, _)| key != MARK_TAG);
        Ok(tags.map(|(key, value)| (format!("{}{key}", feature::TAG_KEY_START), value)).collect())
    }

    /// Sets these tags in one write, removes those without a value, and keeps all others.
    pub(super) fn change_tags(&self, bucket: &Bucket, changes: &[(&str, &str)]) -> Result<()> {
        if changes.iter().any(|(key, _)| *key == MARK_TAG) {
            return Err(Error::needs_change("InvalidSetting", format!("the tag {MARK_TAG} is the bucket's mark")));
        }
        let name = bucket.id_or_name();
        let present = self.tags(name)?.ok_or_else(|| bucket.not_found())?;
        // The mark was there a moment ago. To write back a read that lags would remove it.
        if bucket.title == Title::Marked && mark(&present) != Some(&bucket.mark) {
            return Err(not_visible_yet(name));
        }
        let mut tags = present.clone();
        for (key, value) in changes {
            match *value {
                "" => tags.remove(*key),
                value => tags.insert((*key).to_owned(), value.to_owned()),
            };
        }
        match tags {
            tags if tags == present => Ok(()),
            tags if tags.is_empty() => self.set_document(name, "tagging", None),
            tags => self.set_tags(name, &tags),
        }
    }

    fn set_tags(&self, bucket: &str, tags: &Tags) -> Result<()> {
        let tag = |(key, value)| Element::new("Tag", [Element::leaf("Key", key), Element::leaf("Value", value)]);
        let document = Element::new("Tagging", [Element::new("TagSet", tags.iter().map(tag))]);
        self.set_document(bucket, "tagging", Some(document))
    }
}

fn not_visible_yet(bucket: &str) -> Error {
    Error::retry("BucketNotVisibleYet", format!("the store has made the bucket {bucket:?} and does not show it yet"))
}
