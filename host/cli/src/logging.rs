//! The controller's log.

use std::{
    env, fmt,
    io::{self, IsTerminal},
};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Map, Value};
use tracing::{Event, Subscriber};
use tracing_log::NormalizeEvent;
use tracing_subscriber::{
    EnvFilter,
    fmt::{
        FmtContext, FormatEvent, FormatFields, FormattedFields,
        format::{JsonFields, Writer},
        time::{FormatTime, SystemTime},
    },
    registry::LookupSpan,
};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

pub(crate) fn start(format: LogFormat) {
    let filter = filter(&env::var(EnvFilter::DEFAULT_ENV).unwrap_or_default());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    match format {
        LogFormat::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.fmt_fields(JsonFields::new()).event_format(JsonLines).init(),
    }
}

/// On its own, a word such as `warning` would be taken for a target, and silence everything else. A level alone
/// does not silence the audit trail.
fn filter(directives: &str) -> EnvFilter {
    EnvFilter::builder().parse_lossy(format!("info,audit=info,{directives}"))
}

/// The usual JSON format, except that no key comes twice: a field whose name the format itself uses is renamed.
struct JsonLines;

#[derive(Serialize)]
struct Line<'a> {
    timestamp: String,
    level: &'a str,
    #[serde(flatten)]
    fields: Map<String, Value>,
    target: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spans: Vec<Span>,
}

#[derive(Serialize)]
struct Span {
    #[serde(flatten)]
    fields: Map<String, Value>,
    name: &'static str,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for JsonLines {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut timestamp, mut fields) = (String::new(), String::new());
        SystemTime.format_time(&mut Writer::new(&mut timestamp))?;
        context.format_fields(Writer::new(&mut fields), event)?;
        let spans = context.event_scope().into_iter().flat_map(|scope| scope.from_root()).map(|span| {
            let extensions = span.extensions();
            let fields = extensions.get::<FormattedFields<JsonFields>>().map_or("", |fields| fields.as_str());
            Span { fields: renaming(fields, &["name"]), name: span.name() }
        });
        // Some libraries log through the `log` crate, which hides the real target in a field.
        let normalized = event.normalized_metadata();
        let metadata = normalized.as_ref().unwrap_or(event.metadata());
        let line = Line {
            timestamp,
            level: metadata.level().as_str(),
            fields: renaming(&fields, &["timestamp", "level", "target", "spans"]),
            target: metadata.target(),
            spans: spans.collect(),
        };
        writeln!(writer, "{}", serde_json::to_string(&line).map_err(|_| fmt::Error)?)
    }
}

/// Parses `fields`, and puts `object_` before each key that is `taken`.
fn renaming(fields: &str, taken: &[&str]) -> Map<String, Value> {
    let fields: Map<_, _> = serde_json::from_str(fields).unwrap_or_default();
    let rename = |key: String| if taken.contains(&key.as_str()) { format!("object_{key}") } else { key };
    fields.into_iter().map(|(key, value)| (rename(key), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_level_changes_the_level_of_the_controllers_own_log() {
        for (given, level) in [("", "info"), ("warning", "info"), ("driver=debug", "info"), ("warn", "warn")] {
            let filter = filter(given).to_string();
            assert_eq!(filter.split(',').filter(|part| !part.contains('=')).collect::<Vec<_>>(), [level], "{filter}");
        }
    }
}
