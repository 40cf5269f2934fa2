//! List and watch, with a deadline on every wait.
//!
//! kube's `watcher` hides the version of a list and whether a quiet watch is alive. The cache needs the first to merge
//! a list with our own writes, and the health checks need the second.

use std::{pin::pin, time::Duration};

use anyhow::{Context as _, Result, bail};
use bucketwright_api::Object;
use futures::{AsyncBufReadExt, StreamExt};
use kube::{api::WatchParams, core::Request};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    Context,
    client::{Source, list},
    health::Pulse,
};

/// The server ends each watch after this many seconds. One that outlives that by [`GRACE`] has stalled.
const WATCH_SECONDS: std::ops::Range<u32> = 20..30;
const GRACE: Duration = Duration::from_secs(5);

pub(crate) enum Change {
    /// Everything, with the list's resource version. It comes first, and again whenever events were missed.
    Listed(Vec<Object>, u64),
    Changed(Object),
    Deleted(Object),
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    type_: String,
    object: Object,
}

/// Runs until it is dropped.
pub(crate) async fn watch(context: &Context, source: Source, handle: impl FnMut(Change)) {
    watch_with(context, source, || (), handle).await;
}

/// Like [`watch`], and calls `before_list` just before each list is asked for.
pub(crate) async fn watch_with(
    context: &Context,
    source: Source,
    before_list: impl Fn(),
    mut handle: impl FnMut(Change),
) {
    let pulse = context.health.register(format!("{} {}", source.path, source.fields.as_deref().unwrap_or_default()));
    let watcher = Watcher { client: &context.client, source: &source, pulse: &pulse };
    let (mut version, mut failures) = (None, 0);
    loop {
        let began = Instant::now();
        let result = match version {
            None => {
                before_list();
                watcher.list(&mut handle).await.map(|listed| version = Some(listed))
            }
            Some(_) => watcher.follow(&mut version, &mut handle).await,
        };
        let was_brief = began.elapsed() < Duration::from_secs(1);
        failures = if was_brief { failures + 1 } else { 0 };
        if let Err(error) = result {
            pulse.failed();
            tracing::warn!(path = source.path, "the watch failed, and starts again: {error:#}");
        }
        // One brief round is a list, and two may be a list after an expired version. More means trouble.
        if failures > 2 {
            let longest = (50 << failures.min(6)).min(3000);
            sleep(Duration::from_millis(fastrand::u64(longest / 2..longest))).await;
        }
    }
}

struct Watcher<'a> {
    client: &'a kube::Client,
    source: &'a Source,
    pulse: &'a Pulse,
}

impl Watcher<'_> {
    async fn list(&self, handle: &mut impl FnMut(Change)) -> Result<u64> {
        let (objects, version) = list(self.client, self.source).await?;
        handle(Change::Listed(objects, version));
        self.pulse.alive();
        Ok(version)
    }

    /// One watch request. It clears `version` when the events since then can't be had.
    async fn follow(&self, version: &mut Option<u64>, handle: &mut impl FnMut(Change)) -> Result<()> {
        let Source { path, labels, fields, metadata_only } = self.source.clone();
        let (collection, since) = (Request::new(path), version.unwrap_or_default().to_string());
        let seconds = fastrand::u32(WATCH_SECONDS);
        let params =
            WatchParams { label_selector: labels, field_selector: fields, ..WatchParams::default() }.timeout(seconds);
        let request =
            if metadata_only { collection.watch_metadata(&params, &since) } else { collection.watch(&params, &since) }?;
        let deadline = Instant::now() + Duration::from_secs(seconds.into()) + GRACE;

        // A server that was away may come back from a backup of etcd, and would accept our version without a word.
        let resumed = version.take();
        let reply = timeout(2 * GRACE, self.client.request_stream(request)).await.context("no answer to a watch")?;
        if reply.is_ok() || matches!(&reply, Err(kube::Error::Api(status)) if matches!(status.code, 401 | 403 | 429)) {
            *version = resumed;
        }
        let body = reply?;
        self.pulse.alive();
        let mut lines = pin!(body.lines());
        while let Some(line) = timeout_at(deadline, lines.next()).await.context("it stalled")? {
            let Event { type_, object } = serde_json::from_str(&line?)?;
            *version = Some(object.meta.resource_version);
            match type_.as_str() {
                "ADDED" | "MODIFIED" => handle(Change::Changed(object)),
                "DELETED" => handle(Change::Deleted(object)),
                "BOOKMARK" => {}
                _ => {
                    *version = None;
                    let status: kube::core::Status = object.parse()?;
                    if status.code != 410 {
                        bail!("{}", status.message);
                    }
                    break;
                }
            }
        }
        Ok(())
    }
}
