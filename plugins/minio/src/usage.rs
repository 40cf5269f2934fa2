//! The scanner's report, which has the usage of all buckets and can't be had in parts.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bucketwright_sdk::http::Method;
use bucketwright_sdk::{Amounts, Bucket, Contents, Driver, Error, Presence, Result, Usage, large_json};
use miniz_oxide::inflate::decompress_slice_iter_to_slice;

use crate::Minio;

/// Deflate shrinks nothing by more than this.
const BEST_RATIO: usize = 1032;

/// A gzip stream with no optional header field, which is what Go and proxies write.
fn unzip(body: &[u8]) -> Option<Cow<'_, [u8]>> {
    let Some(rest) = body.strip_prefix(&[0x1f, 0x8b, 8, 0]) else { return Some(body.into()) };
    let (deflated, [_, _, _, _, size @ ..]) = rest.get(6..)?.split_last_chunk::<8>()?;
    let size = usize::try_from(u32::from_le_bytes(*size)).ok().filter(|size| size / BEST_RATIO <= body.len())?;
    let mut plain = vec![0; size];
    let written = decompress_slice_iter_to_slice(&mut plain, [deflated].into_iter(), false, true).ok()?;
    (written == size).then_some(plain.into())
}

impl Minio {
    /// The report lags both ways: it lacks new buckets and keeps deleted ones.
    pub fn scanned(&self) -> Result<BTreeMap<String, Contents>> {
        // Unzipped, it passes the sandbox's limit at about 18,000 buckets. A proxy may change this header, so it is not signed.
        let signed = self.s3.key().sign(self.admin(Method::Get, "datausageinfo"), self.s3.region(), "s3");
        let reply = signed.header("accept-encoding", "gzip").send()?;
        let report = unzip(reply.body()).ok_or_else(|| Error::unexpected_reply("the usage report is damaged"))?;
        let buckets = large_json::fields(&report)?.into_iter().find(|(field, _)| field == "bucketsUsageInfo");
        let (_, buckets) = buckets.ok_or_else(|| Error::unexpected_reply("the usage report names no buckets"))?;
        let buckets = if buckets == b"null" { vec![] } else { large_json::fields(buckets)? };
        // Collecting would link in a further copy of the sort.
        let mut scanned = BTreeMap::new();
        for (name, figures) in buckets {
            let figures = large_json::parse(figures)?;
            let count = |field: &str| figures[field].as_u64().unwrap_or(0);
            scanned.insert(name, Contents { bytes: count("size"), objects: count("objectsCount") });
        }
        Ok(scanned)
    }
}

impl Usage for Minio {
    fn measure(&self, bucket: &Bucket) -> Result<Amounts> {
        if self.get_bucket(bucket)? == Presence::Absent {
            return Err(bucket.not_found());
        }
        let scanned = self.scanned()?;
        let (bytes, objects) = scanned.get(bucket.id_or_name()).map_or((0, 0), |it| (it.bytes, it.objects));
        Ok(Amounts { bytes, objects })
    }
}
