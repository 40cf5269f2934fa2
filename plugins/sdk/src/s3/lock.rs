//! Object lock: the setting `object-lock`, and telling what a lock still protects.

use std::num::NonZeroU32;
use std::time::{Duration, UNIX_EPOCH};

use super::texts::{if_allowed, invalid};
use super::{Client, contents::Entry};
use crate::http::Method;
use crate::xml::Element;
use crate::{Error, ErrorKind, Result, Tolerate, feature, time};

const NO_LOCK: &[&str] = &["ObjectLockConfigurationNotFoundError", "NoSuchObjectLockConfiguration"];
/// Bounds what each attempt to delete a locked bucket costs the store.
const PAGES_SEARCHED: usize = 10;

fn days(lock: &Element) -> Option<u32> {
    let number = |name| lock.find(name)?.parse::<u32>().ok().filter(|number| *number > 0);
    number("Days").or_else(|| number("Years")?.checked_mul(365))
}

fn locked(bucket: &str, until: impl std::fmt::Display) -> Error {
    let message = format!("the bucket {bucket:?} holds a version that is locked until {until}");
    Error::new(ErrorKind::NotEmpty, feature::OBJECT_LOCKED, message)
}

/// To the next second, and only if it is still to come.
fn if_ahead(since_1970: Duration) -> Option<String> {
    let is_ahead = time::now().duration_since(UNIX_EPOCH).is_ok_and(|now| since_1970 > now);
    let seconds = since_1970.as_secs() + u64::from(since_1970.subsec_nanos() > 0);
    is_ahead.then(|| time::format_utc(seconds))
}

impl Client {
    /// `None` if the bucket has no object lock.
    fn lock(&self, bucket: &str) -> Result<Option<Element>> {
        let document = self.document(bucket, "object-lock", NO_LOCK)?;
        Ok(document.filter(|lock| lock.find("ObjectLockEnabled") == Some("Enabled")))
    }

    /// Whether the bucket has object lock, with or without a default retention.
    pub fn has_object_lock(&self, bucket: &str) -> Result<bool> {
        Ok(self.lock(bucket)?.is_some())
    }

    pub(super) fn default_retention(&self, bucket: &str) -> Result<String> {
        let retention = |lock: Element| Some(format!("{}:{}", lock.find("Mode")?.to_ascii_lowercase(), days(&lock)?));
        Ok(self.lock(bucket)?.and_then(retention).unwrap_or_default())
    }

    pub(super) fn set_default_retention(&self, bucket: &str, value: &str) -> Result<()> {
        if value.is_empty() && self.default_retention(bucket)?.is_empty() {
            return Ok(());
        }
        let parts = value.split_once(':').filter(|(mode, _)| matches!(*mode, "governance" | "compliance"));
        let Some((mode, Ok(days))) = parts.map(|(mode, days)| (mode, days.parse::<NonZeroU32>())) else {
            return Err(invalid(feature::OBJECT_LOCK, "governance:DAYS or compliance:DAYS, and is never turned off"));
        };
        let terms = [Element::leaf("Mode", mode.to_ascii_uppercase()), Element::leaf("Days", days)];
        let rule = Element::new("Rule", [Element::new("DefaultRetention", terms)]);
        let lock = Element::new("ObjectLockConfiguration", [Element::leaf("ObjectLockEnabled", "Enabled"), rule]);
        self.set_document(bucket, "object-lock", Some(lock))
    }

    /// Fails with `ObjectLocked` if the newest version is protected. Its default retention is the last to end.
    ///
    /// A purge asks first, because a backup that has lost its older files is of no use.
    pub(super) fn refuse_locked(&self, bucket: &str) -> Result<()> {
        let Some(lock) = if_allowed(self.lock(bucket))?.flatten() else { return Ok(()) };
        let newest = self.newest_version(bucket, PAGES_SEARCHED)?;
        newest.map_or(Ok(()), |newest| self.refuse_protected(bucket, &lock, &newest).map(drop))
    }

    /// Fails with `ObjectLocked` if that is why the store would not remove this version.
    pub(super) fn explain_refusal(&self, bucket: &str, version: &Entry, cause: &str) -> Result<()> {
        let is_locked = match if_allowed(self.lock(bucket))? {
            Some(Some(lock)) => !self.refuse_protected(bucket, &lock, version)?,
            Some(None) => false,
            // Without the right to ask, only the store's words tell.
            None => ["object lock", "worm protected"].iter().any(|words| cause.to_ascii_lowercase().contains(words)),
        };
        if is_locked { Err(locked(bucket, "its retention ends, or someone lifts its legal hold")) } else { Ok(()) }
    }

    /// Fails with `ObjectLocked` if this version is protected. Otherwise says whether the store confirmed that it is not.
    fn refuse_protected(&self, bucket: &str, lock: &Element, version: &Entry) -> Result<bool> {
        let ask = |topic| {
            let reply = self.send(self.about(Method::Get, bucket, version, "versionId").query(topic, ""));
            let reply = reply.tolerate(&[NO_LOCK, &["NoSuchKey", "NoSuchVersion", "NoSuchObjectLegalHold"]].concat());
            if_allowed(reply)?.map(|reply| reply.map_or_else(|| Ok(Element::default()), |it| it.xml())).transpose()
        };
        let (hold, retention) = (ask("legal-hold")?, ask("retention")?);
        if hold.as_ref().is_some_and(|hold| hold.find("Status") == Some("ON")) {
            return Err(locked(bucket, "someone lifts its legal hold"));
        }
        let by_default = || version.written?.checked_add(Duration::from_secs(86_400 * u64::from(days(lock)?)));
        let until = match &retention {
            Some(retention) => retention.find("RetainUntilDate").and_then(time::parse_utc),
            // Ceph tells only an object's uploader.
            None => by_default(),
        };
        until.and_then(if_ahead).map_or(Ok(hold.is_some() && retention.is_some()), |until| Err(locked(bucket, until)))
    }
}
