//! `bucketwright inventory`: what is on a store. The controller does the listing, so only the API server must be in reach.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use bucketwright_api::{
    Key, Kind, Object,
    bucket_driver::BucketDriverStatus,
    inventory::{Entry, Inventory, InventoryStatus, PART_KEY, State},
    names::admin,
};
use bucketwright_controller::client::{get, status_code};
use flate2::read::GzDecoder;
use indicatif::BinaryBytes;
use kube::Client;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::{
    connection::{Connection, check_name},
    live::annotate,
    output::{Format, harmless_json},
    terminal::{printable, table},
};

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    request: Request,
    /// List what is ours too, and don't only count it. JSON always has everything
    #[arg(long)]
    all: bool,
    /// How the result is written
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::Args)]
pub(crate) struct Request {
    /// The BucketDriver
    pub driver: String,
    /// How long to wait for the controller to list the store
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    pub connection: Connection,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let inventory = args.request.send(&args.request.connection.client().await?).await?;
    args.output.print(&harmless_json(&inventory)?, as_text(&inventory, args.all))
}

impl Request {
    /// Has the controller sweep the store now.
    pub async fn send(&self, client: &Client) -> Result<Inventory> {
        let key = Key::global(Kind::BucketDriver, check_name(&self.driver)?);
        let answer = timeout(self.timeout, async { await_answer(client, &key, ask(client, &key).await?).await });
        answer.await.ok().with_context(|| {
            format!(
                "no controller answered in {}. Check that one serves {key}, and that it and the CRDs are as new as this \
                 command. A large store may need a longer --timeout",
                humantime::format_duration(self.timeout)
            )
        })?
    }
}

async fn read_driver(client: &Client, key: &Key) -> Result<(Object, InventoryStatus)> {
    let driver: Object =
        get(client, key).await?.with_context(|| format!("there is no {key}. `bucketwright status` lists them"))?;
    let status = BucketDriverStatus::deserialize(&driver.parse::<Value>()?["status"]).unwrap_or_default();
    Ok((driver, status.inventory.unwrap_or_default()))
}

/// Gives the number of the request.
async fn ask(client: &Client, key: &Key) -> Result<i64> {
    loop {
        let (driver, answered) = read_driver(client, key).await?;
        let asked = driver.meta.annotation(admin::INVENTORY).and_then(|number| number.parse().ok());
        let number = answered.request.max(asked.unwrap_or_default()).saturating_add(1);
        match annotate(client, key, &driver.meta, admin::INVENTORY, &number.to_string()).await {
            Err(error) if status_code(&error) == Some(409) => {}
            sent => return sent.map(|()| number).context("could not ask for an inventory, which is for admins"),
        }
    }
}

async fn await_answer(client: &Client, key: &Key, request: i64) -> Result<Inventory> {
    loop {
        sleep(POLL).await;
        let (driver, status) = read_driver(client, key).await?;
        if status.request < request {
            continue;
        }
        ensure!(status.error.is_empty(), "{key} has no inventory: {}", printable(&status.error));
        let (mut packed, mut text) = (Vec::new(), String::new());
        for part in status.keys(&driver.meta.uid) {
            let Some(map) = get::<Value>(client, &part).await? else { bail!("{part} has been deleted. Try again") };
            packed.extend(BASE64_STANDARD.decode(map["binaryData"][PART_KEY].as_str().unwrap_or_default())?);
        }
        // The checksum fails while the answer to a later request is being written. That one will do as well.
        if GzDecoder::new(&packed[..]).read_to_string(&mut text).is_ok() {
            return serde_json::from_str(&text)
                .context("the inventory can't be read. Use the controller's release of this command");
        }
    }
}

fn advice(state: State) -> Option<&'static str> {
    match state {
        State::Lost => {
            Some("The store no longer has it. A key is replaced by itself. For a bucket, see its claim's events")
        }
        State::LeftBehind => Some(
            "It has our mark or one of our account names, and no record. If another cluster shares this store, such an \
             account may be its. Nothing here removes it",
        ),
        State::Marked => {
            Some("It is left behind, or another cluster's. Its tag bucketwright.io/mark starts with that cluster's UID")
        }
        State::Unknown => Some("The store does not let the driver read its mark"),
        State::Unmanaged => Some("`bucketwright import` brings such a bucket under management"),
        State::AnotherCluster | State::Ours => None,
    }
}

fn as_text(inventory: &Inventory, shows_ours: bool) -> String {
    let (mut sections, mut counts) = (Vec::new(), Vec::new());
    for (kind, entries) in inventory.by_kind() {
        let width = if kind == "bucket" { 5 } else { 3 };
        let row = |Entry { name, state, owner, usage }: &Entry| {
            let (size, objects) = usage.map(|it| (BinaryBytes(it.bytes).to_string(), it.objects.to_string())).unzip();
            let cells = [name, state.name(), owner, &size.unwrap_or_default(), &objects.unwrap_or_default()];
            cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { printable(cell) })
        };
        let heading = [&kind.to_uppercase(), "STATE", "OWNER", "SIZE", "OBJECTS"].map(str::to_owned);
        let rows: Vec<_> = entries.iter().filter(|entry| shows_ours || entry.state != State::Ours).map(row).collect();
        if !rows.is_empty() {
            sections.push(table([heading].iter().chain(&rows).map(|row| &row[..width])));
        }
        let count = |state: State| (state, entries.iter().filter(|entry| entry.state == state).count());
        let present =
            State::ALL.into_iter().rev().map(count).filter(|(state, count)| *count > 0 || *state == State::Ours);
        let present: Vec<_> = present.map(|(state, count)| format!("{count} {}", state.name())).collect();
        counts.push(format!("{kind}s: {}", present.join(", ")));
    }
    sections.push(counts.join("\n"));
    let is_shown =
        |state: &State| inventory.buckets.iter().chain(&inventory.accounts).any(|entry| entry.state == *state);
    let advice = State::ALL
        .into_iter()
        .filter(is_shown)
        .filter_map(|state| Some(format!("{}: {}.", state.name(), advice(state)?)));
    sections.push(advice.collect::<Vec<_>>().join("\n"));
    sections.join("\n\n").trim_end().to_owned()
}
