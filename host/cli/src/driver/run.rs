//! `run`: one operation, or a whole life.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bucketwright_driver::{
    Account, Bucket, Deletion, Driver, Error, ErrorKind, Identity, Mode, Pairs, Permission, Requester, Title, feature,
};
use bucketwright_sandbox::Sandbox;
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;

use super::inputs::{StoreArgs, pairs, with_flag_hint};
use super::source::Source;
use super::{interrupt, trace};
use crate::output::{Format, remark};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Operation {
    Check,
    #[value(alias = "create")]
    CreateBucket,
    #[value(alias = "get")]
    GetBucket,
    #[value(alias = "delete")]
    DeleteBucket,
    Grant,
    Revoke,
    /// Write each --set, then read
    Settings,
    Usage,
    InspectStore,
    ListBuckets,
    ListAccounts,
    HasAccount,
}

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// Without one, a bucket and an account with random names are made, looked at and removed
    #[arg(value_enum, help_heading = None::<&str>)]
    operation: Option<Operation>,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Bucket and account")]
struct Subject {
    /// The bucket's name on the store
    #[arg(long, value_name = "NAME", requires = "operation")]
    bucket: Option<String>,
    /// The proof of ownership that is kept on the bucket
    #[arg(long, default_value = "bucketwright-driver-run")]
    mark: String,
    /// Which existing bucket counts as ours: one with the mark; also an empty unmarked one; or any
    #[arg(long, default_value = "marked", requires = "operation", value_parser = choice(TITLES))]
    title: Title,
    /// Let delete-bucket remove what the bucket holds
    #[arg(long)]
    purge: bool,
    /// The account's name on the store
    #[arg(long, value_name = "NAME", requires = "operation")]
    account: Option<String>,
    /// What the account may do
    #[arg(long, default_value = "read-write", value_parser = choice(MODES))]
    mode: Mode,
    /// What else holds for the account: configure-bucket, keep-versions or prefix:TEXT
    #[arg(long)]
    extra: Vec<String>,
    /// Make the bucket with object lock
    #[arg(long)]
    object_lock: bool,
    /// A setting to write, such as max-bytes=1000000. An empty value turns it off
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Where a listing goes on: the `next` of its last page
    #[arg(long)]
    cursor: Option<String>,
    /// Print the credentials that grant returns
    #[arg(long)]
    show_secrets: bool,
}

const TITLES: [(&str, Title); 3] =
    [("marked", Title::Marked), ("reserved", Title::Reserved), ("adopted", Title::Adopted)];
const MODES: [(&str, Mode); 3] =
    [("read-write", Mode::ReadWrite), (feature::READ_ONLY, Mode::ReadOnly), (feature::WRITE_ONLY, Mode::WriteOnly)];

fn choice<T: Copy + Send + Sync + 'static>(choices: [(&'static str, T); 3]) -> impl TypedValueParser<Value = T> {
    let value =
        move |name: String| choices.into_iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or(name);
    PossibleValuesParser::new(choices.map(|choice| choice.0)).try_map(value)
}

/// Calls the driver, passing ids and state from one reply to the next call as the host does.
struct Session {
    driver: Sandbox,
    subject: Subject,
    changes: Pairs,
    bucket: Bucket,
    /// Its permission is filled in for each call.
    account: Account,
    format: Format,
    steps: Vec<Value>,
}

pub(super) async fn run(args: Args, format: Format) -> Result<ExitCode> {
    let Args { source, operation, subject, store } = args;
    let module = source.load_with(store.backtrace).await?.module;
    let description = module.describe().await?;
    let mut setup = store.setup(&description)?;
    setup.interceptor = trace::start(store.trace, LevelFilter::INFO);

    let changes = pairs("--set", &subject.set)?;
    let mode = MODES.iter().skip(1).find(|(_, mode)| *mode == subject.mode).map(|(name, _)| *name);
    let extras = subject.extra.iter().map(|extra| extra.split(':').next().unwrap_or(extra));
    let settings = changes.keys().map(|key| feature::of_setting(key));
    for needed in settings.chain(mode).chain(extras).chain(subject.object_lock.then_some(feature::OBJECT_LOCK)) {
        ensure!(description.has(needed), "the {} driver does not declare the feature {needed:?}", description.name);
    }
    ensure!(changes.is_empty() || matches!(operation, None | Some(Operation::Settings)), "--set goes with `settings`");
    let uses_account = matches!(operation, Some(Operation::Grant | Operation::Revoke | Operation::HasAccount));
    let of_whole_store = [Operation::Check, Operation::InspectStore, Operation::ListBuckets, Operation::ListAccounts];
    let uses_bucket = operation.is_some_and(|operation| !of_whole_store.contains(&operation));
    ensure!(!uses_bucket || subject.bucket.is_some(), "this operation needs --bucket NAME");
    ensure!(!uses_account || subject.account.is_some(), "this operation needs --account NAME");

    let random = format!("bwrun-{:012x}", fastrand::u64(..1 << 48));
    let mut parameters = store.bucket_parameters(&description)?;
    parameters.extend(subject.object_lock.then(|| (feature::OBJECT_LOCK_PARAMETER.to_owned(), "true".to_owned())));
    let bucket = Bucket {
        name: subject.bucket.clone().unwrap_or_else(|| random.clone()),
        mark: subject.mark.clone(),
        title: if operation.is_some() { subject.title } else { Title::Reserved },
        id: None,
        state: Pairs::new(),
        parameters,
    };
    let account = Account {
        name: subject.account.clone().unwrap_or_else(|| random.clone()),
        id: None,
        state: Pairs::new(),
        parameters: store.account_parameters(&description)?,
        protocol: description.protocols.first().context("the driver declares no protocol")?.clone(),
        identity: Identity::Key,
        permissions: Vec::new(),
    };
    let driver = Sandbox::new(&module, setup).await?;
    let mut session = Session { driver, subject, changes, bucket, account, format, steps: Vec::new() };
    let status = match operation {
        Some(operation) => u8::from(!session.step(operation).await),
        None => session.whole_life().await?,
    };
    if format == Format::Json {
        format.print(&json!({"steps": session.steps}), "")?;
    }
    Ok(ExitCode::from(status))
}

impl Session {
    async fn whole_life(&mut self) -> Result<u8> {
        use Operation::{Check, CreateBucket, DeleteBucket, GetBucket, Grant, Revoke, Settings, Usage};
        let stop = interrupt::watch(&self.bucket.name)?;
        let description = self.driver.description();
        let optional = [description.exports_settings.then_some(Settings), description.exports_usage.then_some(Usage)];
        let (mut succeeded, mut undo) = (true, Vec::new());
        for operation in [Check, CreateBucket, GetBucket, Grant].into_iter().chain(optional.into_iter().flatten()) {
            if !succeeded || stop.is_cancelled() {
                break;
            }
            // A call that fails may have made something all the same.
            undo.extend(
                [(CreateBucket, DeleteBucket), (Grant, Revoke)]
                    .iter()
                    .find(|pair| pair.0 == operation)
                    .map(|pair| pair.1),
            );
            succeeded = self.step(operation).await;
        }
        for operation in undo.into_iter().rev() {
            if !self.step(operation).await {
                remark(format_args!("A bucket or account named {} may still be on the store.", self.bucket.name));
                succeeded = false;
            }
        }
        Ok(if stop.is_cancelled() { interrupt::STATUS } else { u8::from(!succeeded) })
    }

    /// Makes one call and reports it. Returns whether it succeeded.
    async fn step(&mut self, operation: Operation) -> bool {
        let name = operation.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
        let started = Instant::now();
        let result = self.call(operation).await;
        let milliseconds = started.elapsed().as_millis();
        match &result {
            Ok(reply) => {
                self.format.progress(format_args!("ok    {name} ({milliseconds} ms){}", indented(reply)));
                self.steps.push(json!({"operation": name, "milliseconds": milliseconds, "result": reply}));
            }
            Err(error) => {
                let (kind, lands) = (error.kind.name(), if error.may_land { ", may still land" } else { "" });
                self.format.progress(format_args!("FAIL  {name} ({kind}{lands})\n      {}", with_flag_hint(error)));
                let error =
                    json!({"kind": kind, "reason": error.reason, "message": error.message, "mayLand": error.may_land});
                self.steps.push(json!({"operation": name, "milliseconds": milliseconds, "error": error}));
            }
        }
        result.is_ok()
    }

    async fn call(&mut self, operation: Operation) -> Result<Value, Error> {
        let Self { driver, subject, bucket, account, changes, .. } = self;
        let who = &Requester { kind: "DriverRun".into(), ..Requester::default() };
        account.permissions =
            vec![Permission { bucket: bucket.clone(), mode: subject.mode, extras: subject.extra.clone() }];
        Ok(match operation {
            Operation::Check => json!(driver.check().await?),
            Operation::CreateBucket => {
                let info = driver.create_bucket(who, bucket).await?;
                (bucket.id, bucket.state, bucket.title) = (Some(info.id.clone()), info.state.clone(), Title::Marked);
                json!(info)
            }
            Operation::GetBucket => json!(driver.get_bucket(who, bucket).await?),
            Operation::DeleteBucket => {
                while driver.delete_bucket(who, bucket, subject.purge).await? == Deletion::InProgress {
                    remark("delete-bucket is in progress");
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                }
                Value::Null
            }
            Operation::Grant => {
                let mut granted = driver.grant(who, account).await?;
                (account.id, account.state) = (Some(granted.id.clone()), granted.state.clone());
                if !subject.show_secrets {
                    granted.secrets.values_mut().for_each(|value| *value = "(hidden; use --show-secrets)".into());
                }
                json!({"id": granted.id, "state": granted.state, "secrets": granted.secrets, "expiresAt": granted.expires_at})
            }
            Operation::Revoke => json!(driver.revoke(who, account).await?),
            Operation::Settings => {
                if !changes.is_empty() {
                    driver.write_settings(who, bucket, changes).await?;
                }
                json!(driver.read_settings(who, bucket).await?)
            }
            Operation::Usage => json!(driver.measure_usage(who, bucket).await?),
            Operation::InspectStore => exported("store", driver.inspect_store().await?)?,
            Operation::ListBuckets => exported("inventory", driver.list_buckets(subject.cursor.as_deref()).await?)?,
            Operation::ListAccounts => exported("inventory", driver.list_accounts(subject.cursor.as_deref()).await?)?,
            Operation::HasAccount => json!({"exists": exported("inventory", driver.has_account(who, account).await?)?}),
        })
    }
}

fn exported(interface: &str, reply: Option<impl serde::Serialize>) -> Result<Value, Error> {
    let missing =
        || Error::new(ErrorKind::NeedsChange, "NotExported", format!("the driver does not export `{interface}`"));
    reply.map(|reply| json!(reply)).ok_or_else(missing)
}

/// A line for each value in a reply, however deep.
fn indented(reply: &Value) -> String {
    let line = |(key, value): (&String, &Value)| match value {
        Value::Object(_) | Value::Null => indented(value),
        Value::String(text) if text.is_empty() => format!("\n      {key}: (off)"),
        Value::String(text) => format!("\n      {key}: {text}"),
        Value::Array(entries) => entries.iter().map(|entry| format!("\n      {key}: {entry}")).collect(),
        other => format!("\n      {key}: {other}"),
    };
    reply.as_object().into_iter().flatten().map(line).collect()
}
