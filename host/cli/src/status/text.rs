//! A report as tables.

use std::{collections::BTreeSet, iter::once};

use indicatif::BinaryBytes;
use jiff::Timestamp;

use super::{
    Health, State,
    report::{Access, Bucket, Claim, Driver, Report},
};
use crate::terminal::{self, printable};

pub(super) fn overview(report: &Report, is_cluster_wide: bool, place: &str) -> String {
    let path = |namespace: &str, name: &str| if is_cluster_wide { format!("{namespace}/{name}") } else { name.into() };
    let drivers = table(
        ["DRIVER", "MODULE", "VERSION", "STATE"],
        report.drivers.iter().map(|driver| {
            [driver.name.clone(), or_dash(&driver.module), or_dash(&driver.version), driver_state(driver)]
        }),
    );
    let claims = table(
        ["CLAIM", "KIND", "CLASS", "DRIVER", "STATE", "ACCESSES", "SIZE", "OBJECTS", "ON DELETE", "AGE"],
        report.claims.iter().map(|claim| {
            let usage = claim
                .bucket
                .as_ref()
                .and_then(|bucket| bucket.usage)
                .or(claim.summary.as_ref().and_then(|it| it.usage));
            let has_keys = |access: &&Access| access.health.state == State::Ready || access.key.is_some();
            [
                path(&claim.namespace, &claim.name),
                claim.kind.to_owned(),
                or_dash(&claim.class),
                or_dash(&claim.driver),
                state(&claim.health),
                format!("{}/{}", claim.accesses.iter().filter(has_keys).count(), claim.accesses.len()),
                or_dash(&usage.map(|usage| BinaryBytes(usage.bytes))),
                or_dash(&usage.map(|usage| usage.objects)),
                or_dash(&on_delete(claim)),
                or_dash(&claim.created_at.map(age)),
            ]
        }),
    );
    let accesses = table(
        ["ACCESS", "FOR CLAIM", "CLASS", "STATE"],
        report.other_accesses.iter().map(|access| {
            [path(&access.namespace, &access.name), access.claim.clone(), access.class.clone(), state(&access.health)]
        }),
    );
    let buckets = table(
        ["UNCLAIMED BUCKET", "KIND", "LAST CLAIM", "STATE", "SIZE", "KEPT UNTIL"],
        report.unclaimed_buckets.iter().map(|bucket| {
            [
                bucket.name.clone(),
                bucket.kind.to_owned(),
                or_dash(&bucket.claim),
                state(&bucket.health),
                or_dash(&bucket.usage.map(|usage| BinaryBytes(usage.bytes))),
                or_dash(&bucket.delete_at.map(|time| format!("{time:.0}"))),
            ]
        }),
    );
    let claims = claims.or_else(|| Some(format!("There are no claims in {place}.")));
    let classes = table(
        ["USABLE CLASS", "KIND", "DRIVER", "POLICY"],
        report.classes.iter().map(|class| {
            let name = format!("{}{}", class.name, if class.default { " (default)" } else { "" });
            [name, class.kind.to_owned(), class.driver.clone(), or_dash(&class.policy)]
        }),
    );
    let rest = [policies(report), problems(report), notes(report)];
    paragraphs([drivers, classes, claims, accesses, buckets].into_iter().chain(rest).flatten())
}

/// What deleting the claim does with its data.
fn on_delete(claim: &Claim) -> Option<String> {
    let (policy, is_protected, window) = match (&claim.bucket, &claim.summary) {
        (Some(Bucket { policy: Some(policy), protected, undo_window, .. }), _) => {
            (policy, *protected, undo_window.as_deref().unwrap_or_default())
        }
        (_, Some(summary)) => (&summary.deletion_policy, summary.protected, summary.undo_window.as_str()),
        _ => return None,
    };
    match window {
        _ if is_protected => Some("Protected".to_owned()),
        "" => Some(policy.clone()).filter(|policy| !policy.is_empty()),
        window => Some(format!("Undo:{}", window.replace(' ', ""))),
    }
}

fn policies(report: &Report) -> Option<String> {
    let differing = report.buckets().filter(|bucket| bucket.class_policy.is_some());
    table(
        ["BUCKET WHOSE POLICY DIFFERS", "CLAIM", "POLICY", "CLASS", "CLASS'S POLICY"],
        differing.map(|bucket| {
            let Bucket { name, claim, policy, class, class_policy, .. } = bucket;
            [name.clone(), or_dash(claim), or_dash(policy), or_dash(class), or_dash(class_policy)]
        }),
    )
}

fn problems(report: &Report) -> Option<String> {
    let mut found: Vec<(String, &Health)> = Vec::new();
    found.extend(report.drivers.iter().map(|driver| (format!("BucketDriver {}", driver.name), &driver.health)));
    let of_access = |access: &Access| format!("{} {}/{}", access.kind, access.namespace, access.name);
    for claim in &report.claims {
        found.push((format!("{} {}/{}", claim.kind, claim.namespace, claim.name), &claim.health));
        found.extend(claim.accesses.iter().map(|access| (of_access(access), &access.health)));
    }
    found.extend(report.other_accesses.iter().map(|access| (of_access(access), &access.health)));
    let buckets = report.unclaimed_buckets.iter();
    found.extend(buckets.map(|bucket| (format!("{} {}", bucket.kind, bucket.name), &bucket.health)));

    let mut seen = BTreeSet::new();
    let lines = found.into_iter().filter_map(|(object, health)| {
        let problem = health.problem.as_ref().filter(|_| seen.insert(object.clone()))?;
        Some(format!("{}\n  {}", printable(&format!("{object}: {}", problem.reason)), printable(&problem.message)))
    });
    lines.reduce(|all, next| all + "\n" + &next)
}

pub(super) fn notes(report: &Report) -> Option<String> {
    report.notes.iter().map(|note| format!("Note: {}.", printable(note))).reduce(|all, next| all + "\n" + &next)
}

pub(super) fn state(health: &Health) -> String {
    format!("{:?}", health.state)
}

pub(super) fn driver_state(driver: &Driver) -> String {
    let is_stale = driver.serving && driver.health.state == State::Pending;
    if is_stale { "Pending (a version serves meanwhile)".to_owned() } else { state(&driver.health) }
}

fn or_dash(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or_else(|| "-".to_owned(), ToString::to_string)
}

pub(super) fn age(since: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(since).as_secs().max(0);
    let mut units = [(86_400, "d"), (3600, "h"), (60, "m")].into_iter();
    let (length, unit) = units.find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / length)
}

/// `None` if there are no rows.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Option<String> {
    let mut rows = rows.map(|row| row.map(|cell| printable(&cell))).peekable();
    rows.peek()?;
    Some(terminal::table(once(header.map(str::to_owned)).chain(rows)))
}

pub(super) fn paragraphs(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join("\n\n")
}
