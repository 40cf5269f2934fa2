//! List and watch, with a deadline on every wait.
//!
//! kube's `watcher` hides the version of a list and whether a quiet watch is alive. The cache needs the first to merge
//! a list with our own writes, and the health checks need the second.

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail};
use bucketwright_api::{Kind, Object};
use futures::{AsyncBufReadExt, StreamExt};
use kube::{api::WatchParams, core::Request};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    Context,
    client::{Source, await_answer, list, present_version},
    health::Pulse,
};

/// The server ends each watch after this many seconds. One that outlives that by [`GRACE`] has stalled.
const WATCH_SECONDS: std::ops::Range<u32> = 20..30;
const GRACE: Duration = Duration::from_secs(5);
/// After a list of events has failed.
const FIRST_LIST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_LIST_PAUSE: Duration = Duration::from_secs(3600);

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
    watch_with(context, source, true, || (), handle).await;
}

/// Like [`watch`], and calls `before_list` just before each list is asked for. Only a vital one affects health.
pub(crate) async fn watch_with(
    context: &Context,
    source: Source,
    is_vital: bool,
    before_list: impl Fn(),
    mut handle: impl FnMut(Change),
) {
    let name = format!("{} {}", source.path, source.fields.as_deref().unwrap_or_default());
    let pulse = if is_vital { context.health.register(name) } else { Arc::default() };
    let watcher = Watcher { client: &context.client, source: &source, pulse: &pulse };
    let (mut version, mut brief_rounds, mut has_failed) = (None, 0, false);
    loop {
        let began = Instant::now();
        let round = async {
            if has_failed {
                // A server that was away may come back from a backup of etcd.
                await_answer(&context.client).await.inspect_err(|_| version = None)?;
            }
            if version.is_some() {
                return watcher.follow(&mut version, &mut handle).await;
            }
            before_list();
            watcher.list(&mut handle).await.map(|listed| version = Some(listed))
        };
        has_failed = round.await.inspect_err(|error| watcher.failed(error)).is_err();
        brief_rounds = pause_after(began, brief_rounds).await;
    }
}

/// Like [`watch_with`], for events. Listing them makes etcd read all of the cluster's, so that is kept rare, and its
/// failure is no matter of health.
pub(crate) async fn watch_events(context: &Context, before_list: impl Fn(), mut handle: impl FnMut(Change)) {
    let (client, source, pulse) = (&context.client, &Source::ours(Kind::Event, ""), &Pulse::default());
    let (watcher, few_events) = (Watcher { client, source, pulse }, Source::of(Kind::Event, "default").path);
    let (mut version, mut brief_rounds, mut list_pause) = (None, 0, FIRST_LIST_PAUSE);
    loop {
        let began = Instant::now();
        if version.is_some() {
            // The server sends no bookmarks for events, and forgets a version after five minutes. A watch that runs to
            // its end has told us all that had happened when it began.
            let present = present_version(client, &few_events).await.ok();
            match watcher.follow(&mut version, &mut handle).await {
                Ok(()) if began.elapsed().as_secs() >= WATCH_SECONDS.start.into() => {
                    version = version.map(|seen| seen.max(present.unwrap_or(seen)));
                }
                Ok(()) => {}
                Err(error) => watcher.failed(&error),
            }
        } else if await_answer(client).await.is_ok() {
            before_list();
            match watcher.list(&mut handle).await {
                Ok(listed) => (version, list_pause) = (Some(listed), FIRST_LIST_PAUSE),
                Err(error) => {
                    watcher.failed(&error);
                    sleep(list_pause).await;
                    list_pause = (list_pause * 4).min(LONGEST_LIST_PAUSE);
                }
            }
        }
        brief_rounds = pause_after(began, brief_rounds).await;
    }
}

/// One brief round is a list, and two may be a list after an expired version. More means trouble. Returns their count.
async fn pause_after(began: Instant, brief_rounds: u32) -> u32 {
    let brief_rounds = if began.elapsed() < Duration::from_secs(1) { brief_rounds + 1 } else { 0 };
    if brief_rounds > 2 {
        let longest = (50 << brief_rounds.min(6)).min(3000);
        sleep(Duration::from_millis(fastrand::u64(longest / 2..longest))).await;
    }
    brief_rounds
}

struct Watcher<'a> {
    client: &'a kube::Client,
    source: &'a Source,
    pulse: &'a Pulse,
}

impl Watcher<'_> {
    fn failed(&self, error: &anyhow::Error) {
        self.pulse.failed(error);
        tracing::warn!(path = self.source.path, "the watch failed, and starts again: {error:#}");
    }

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
