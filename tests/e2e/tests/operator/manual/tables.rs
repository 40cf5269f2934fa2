//! The tables of options, flags, metrics and alerts. Those of reasons and audit causes are checked beside their code.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use rig::{binary, command, run};

use super::{matches, read};

/// The cells of each row, of all tables between `heading` and the next heading.
fn rows(page: &str, heading: &str) -> Result<Vec<Vec<String>>> {
    let text = read(page)?;
    let (_, rest) = text.split_once(&format!("# {heading}\n")).with_context(|| format!("{page} lacks {heading}"))?;
    let lines = rest.lines().take_while(|line| !line.starts_with('#')).filter_map(|line| line.strip_prefix('|'));
    Ok(lines.map(|line| line.split('|').map(|cell| cell.trim().to_owned()).collect()).collect())
}

/// What is written as code in the first column.
fn names(rows: &[Vec<String>]) -> BTreeSet<String> {
    rows.iter().flat_map(|row| matches("`([^`]+)`", &row[0])).collect()
}

#[track_caller]
fn assert_same(in_manual: &BTreeSet<String>, in_code: &BTreeSet<String>) {
    assert!(!in_code.is_empty());
    let (missing, unknown) = (in_code - in_manual, in_manual - in_code);
    assert!(missing.is_empty() && unknown.is_empty(), "the manual lacks {missing:?}, and the code lacks {unknown:?}");
}

#[test]
fn the_options_are_those_that_the_code_names() -> Result<()> {
    let mut in_code = matches(r#"= "bucketwright\.io/([\w.-]+)";"#, &read("host/api/src/names.rs")?);
    // The drivers write this one.
    in_code.insert("mark".to_owned());
    let listed = names(&rows("docs/reference.md", "Parameters, annotations and labels")?);
    let stems = listed.iter().map(|name| name.trim_end_matches("-ceiling").trim_end_matches("KEY").to_owned());
    assert_same(&stems.collect(), &in_code);
    Ok(())
}

#[tokio::test]
async fn the_flags_and_their_defaults_are_those_of_serve() -> Result<()> {
    let help = run(command(binary()?)?.args(["serve", "-h"])).await?;
    let rows = rows("docs/operating.md", "Flags")?;
    let mut flags = matches(r"(?m)^ +(?:-\w, )?(--[\w-]+)", &help);
    flags.remove("--help");
    assert_same(&names(&rows), &flags);

    let entries = regex::Regex::new(r"(?m)^ +(?:-\w, )?--")?;
    for entry in entries.split(&help).skip(1) {
        let flag = format!("`--{}`", entry.split([' ', '\n']).next().unwrap());
        for default in matches(r"\[default: (\S+)\]", entry) {
            let row = rows.iter().find(|row| row[0].contains(&flag)).unwrap();
            assert_eq!(row[1], format!("`{default}`"), "the default of {flag}");
        }
    }
    Ok(())
}

#[test]
fn the_metrics_and_alerts_are_those_that_ship() -> Result<()> {
    let mut in_code = matches(r#"register\(\s*r,\s*"(\w+)""#, &read("host/controller/src/metrics.rs")?);
    in_code.extend(matches(r"alert: (\w+)", &read("deploy/chart/files/alerts.yaml")?));
    let listed = names(&rows("docs/operating.md", "Metrics and alerts")?);
    // A counter gets this ending when it is exported.
    assert_same(&listed.iter().map(|name| name.trim_end_matches("_total").to_owned()).collect(), &in_code);
    Ok(())
}

#[test]
fn troubleshooting_has_advice_for_every_reason_that_needs_a_person() -> Result<()> {
    let reasons = rows("docs/reference.md", "Reasons")?;
    let first = reasons.iter().position(|row| row[0] == "**For the claim's owner**").unwrap();
    let mut advice = rows("docs/troubleshooting.md", "The claim's owner can fix it")?;
    advice.extend(rows("docs/troubleshooting.md", "It takes an admin")?);
    assert_same(&names(&advice), &names(&reasons[first..]));
    Ok(())
}
