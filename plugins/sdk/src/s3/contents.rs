//! Listing and removing what a bucket holds.

use std::collections::HashSet;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::Client;
use crate::http::{Method, Request};
use crate::xml::Element;
use crate::{Deletion, Error, ErrorKind, Result, Tolerate, time};

/// The most that one `DeleteObjects` takes.
const PAGE: usize = 1000;

/// An object, version, delete marker or upload.
#[derive(PartialEq)]
pub(super) struct Entry {
    key: String,
    /// Of the version or upload.
    id: Option<String>,
    /// As [`time::parse_utc`] gives it.
    pub written: Option<Duration>,
}

impl Client {
    /// Whether the bucket holds no object, old version, delete marker or unfinished upload.
    pub fn is_empty(&self, bucket: &str) -> Result<bool> {
        if !self.versions(bucket, 1)?.is_empty() {
            return Ok(false);
        }
        // Some releases of MinIO list every bucket's uploads, unless they are asked for one key's.
        for upload in self.uploads(bucket, "", 1)? {
            if !self.uploads(bucket, &upload.key, 1)?.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Removes all of those, a page at a time, for up to half of the time that this call has left.
    ///
    /// It overrides no retention or legal hold, and fails with `ObjectLocked` when it meets one.
    pub fn purge(&self, bucket: &str) -> Result<Deletion> {
        let reserve = time::remaining() / 2;
        let has_time = || time::remaining() > reserve;
        let mut previous = (vec![], vec![]);
        // An upload that is still listed afterwards is another bucket's, as in `is_empty`.
        let mut aborted = HashSet::new();
        loop {
            // What was removed drops out of the listing, so the first page is always the next one.
            let mut page = (self.versions(bucket, PAGE)?, self.uploads(bucket, "", PAGE)?);
            page.1.retain(|upload| !aborted.contains(&upload.id));
            let (versions, uploads) = &page;
            // An upload that no URL can name is left to go with its bucket.
            let uploads: Vec<_> = uploads.iter().filter(|upload| fits_url(&upload.key)).collect();
            if versions.is_empty() && uploads.is_empty() {
                return Ok(Deletion::Done);
            }
            if previous.0.is_empty() && !versions.is_empty() {
                self.refuse_locked(bucket)?;
            }
            if page == previous {
                let message = format!("the store still lists what it has agreed to remove from the bucket {bucket:?}");
                return Err(Error::retry("PurgeStalled", message));
            }
            let (batch, singles): (Vec<_>, Vec<_>) = versions.iter().partition(|entry| fits_xml(&entry.key));
            self.delete_batch(bucket, &batch)?;
            let singles = singles.into_iter().map(|entry| (entry, "versionId"));
            for (entry, id_parameter) in singles.chain(uploads.into_iter().map(|entry| (entry, "uploadId"))) {
                let removed = self.send(self.about(Method::Delete, bucket, entry, id_parameter));
                if let (Err(error), "versionId") = (&removed, id_parameter)
                    && error.kind == ErrorKind::NeedsChange
                {
                    // The rest of the message holds names, which may be any word.
                    let cause = error.message.rsplit(" was answered with ").next().unwrap_or_default();
                    self.explain_refusal(bucket, entry, cause)?;
                }
                removed.tolerate(&["NoSuchUpload", "NoSuchKey", "NoSuchVersion"])?;
                aborted.insert(entry.id.clone());
                if !has_time() {
                    break;
                }
            }
            if !has_time() {
                return Ok(Deletion::InProgress);
            }
            previous = page;
        }
    }

    fn versions(&self, bucket: &str, limit: usize) -> Result<Vec<Entry>> {
        let list = || self.request(Method::Get, bucket).query("encoding-type", "url").query("max-keys", limit);
        let mut request = list().query("versions", "");
        loop {
            let Some(page) = self.read(request, "ListVersionsResult").tolerate(&["NotImplemented"])? else {
                return entries(&self.read(list().query("list-type", 2), "ListBucketResult")?, &["Contents"], "");
            };
            let found = entries(&page, &["Version", "DeleteMarker"], "VersionId")?;
            // A store may send an empty page that is not the last.
            if !found.is_empty() || page.find("IsTruncated") != Some("true") {
                return Ok(found);
            }
            request = list().query("versions", "").query("key-marker", decode(&page, page.require("NextKeyMarker")?));
        }
    }

    /// The version that was written last, among the first `pages` of the listing.
    pub(super) fn newest_version(&self, bucket: &str, pages: usize) -> Result<Option<Entry>> {
        let list = || self.request(Method::Get, bucket).query("versions", "").query("encoding-type", "url");
        let (mut request, mut newest, reserve) = (list(), None, time::remaining() / 4 * 3);
        for _ in 0..pages {
            let page = self.read(request, "ListVersionsResult")?;
            let versions = entries(&page, &["Version"], "VersionId")?.into_iter().filter(|it| fits_url(&it.key));
            newest = versions.chain(newest).max_by_key(|version| version.written);
            if page.find("IsTruncated") != Some("true") || time::remaining() < reserve {
                break;
            }
            request = list().query("key-marker", decode(&page, page.require("NextKeyMarker")?));
            if let Some(id) = page.find("NextVersionIdMarker").filter(|id| !id.is_empty()) {
                request = request.query("version-id-marker", id);
            }
        }
        Ok(newest)
    }

    fn uploads(&self, bucket: &str, prefix: &str, limit: usize) -> Result<Vec<Entry>> {
        let request = self.request(Method::Get, bucket).query("uploads", "").query("max-uploads", limit);
        let request = if prefix.is_empty() { request } else { request.query("prefix", prefix) };
        let read = |request| self.read(request, "ListMultipartUploadsResult");
        // Some stores claim to have encoded these keys and have not, so ask only if XML cannot carry one.
        let page = match read(request.clone()).tolerate(&["UnexpectedReply"])? {
            Some(page) => page,
            None => read(request.query("encoding-type", "url"))?,
        };
        entries(&page, &["Upload"], "UploadId")
    }

    pub(super) fn about(&self, method: Method, bucket: &str, entry: &Entry, id_parameter: &str) -> Request {
        let request = self.request(method, bucket).segments(entry.key.split('/'));
        entry.id.iter().fold(request, |request, id| request.query(id_parameter, id))
    }

    fn delete_batch(&self, bucket: &str, batch: &[&Entry]) -> Result<()> {
        let object = |entry: &&Entry| {
            let version = entry.id.as_ref().map(|id| Element::leaf("VersionId", id));
            Element::new("Object", [Element::leaf("Key", &entry.key)].into_iter().chain(version))
        };
        // Some stores ignore the page size that was asked for.
        for batch in batch.chunks(PAGE) {
            let document = Element::new("Delete", batch.iter().map(object).chain([Element::leaf("Quiet", true)]));
            let reply = self.write(self.request(Method::Post, bucket).query("delete", ""), &document)?.xml()?;
            let is_gone = |error: &&Element| matches!(error.find("Code"), Some("NoSuchKey" | "NoSuchVersion"));
            if let Some(error) = reply.all("Error").into_iter().find(|error| !is_gone(error)) {
                let [key, code, cause] = ["Key", "Code", "Message"].map(|name| error.find(name).unwrap_or_default());
                let is_it = |entry: &&&Entry| {
                    entry.key == key && error.find("VersionId").is_none_or(|id| entry.id.as_deref() == Some(id))
                };
                if let Some(entry) = batch.iter().find(is_it).filter(|entry| fits_url(&entry.key)) {
                    self.explain_refusal(bucket, entry, cause)?;
                }
                let message = format!("the store would not remove {key:?} from the bucket {bucket:?}: {code} {cause}");
                return Err(Error::retry("PurgeRefused", message));
            }
        }
        Ok(())
    }
}

fn entries(page: &Element, kinds: &[&str], id_name: &str) -> Result<Vec<Entry>> {
    let entry = |element: &Element| {
        let id = element.child(id_name).map(Element::text).filter(|id| !id.is_empty()).map(str::to_owned);
        let written = element.find("LastModified").and_then(time::parse_utc);
        Ok(Entry { key: decode(page, element.require("Key")?), id, written })
    };
    kinds.iter().flat_map(|kind| page.all(kind)).map(entry).collect()
}

/// A store that does not repeat `EncodingType` has not applied it.
fn decode(page: &Element, key: &str) -> String {
    match page.child("EncodingType").map(Element::text) {
        Some("url") => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned(),
        _ => key.to_owned(),
    }
}

/// XML 1.0 cannot carry most control characters, even escaped.
fn fits_xml(key: &str) -> bool {
    !key.contains(
        |letter: char| matches!(letter, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}'),
    )
}

fn fits_url(key: &str) -> bool {
    !key.split('/').any(|segment| matches!(segment, "." | ".."))
}
