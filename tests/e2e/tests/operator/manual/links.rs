//! Every relative link in the repository's Markdown.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use regex::Regex;
use rig::{checkout, command, run};

use super::{matches, read};

fn without_code_blocks(page: &str) -> String {
    Regex::new(r"(?ms)^ *```.*?^ *```$").unwrap().replace_all(page, "").into_owned()
}

/// As GitHub makes them from the headings. A heading that comes again gets a number.
fn anchors(page: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for line in without_code_blocks(page).lines().filter(|line| line.starts_with('#')) {
        let mut anchor = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let mut choices = [anchor.clone()].into_iter().chain((1..).map(|number| format!("{anchor}-{number}")));
        anchors.insert(choices.find(|choice| !anchors.contains(choice)).unwrap());
    }
    anchors
}

/// The links of `page`, which is in `folder`, that lead nowhere.
fn broken(folder: &Path, page: &str) -> Vec<String> {
    let leads_somewhere = |link: &String| match link.split_once('#') {
        None => folder.join(link).exists(),
        Some(("", anchor)) => anchors(page).contains(anchor),
        Some((file, anchor)) => {
            std::fs::read_to_string(folder.join(file)).is_ok_and(|other| anchors(&other).contains(anchor))
        }
    };
    let links = matches(r"\]\(([^)\s]+)", &without_code_blocks(page));
    links.into_iter().filter(|link| !link.contains("://") && !leads_somewhere(link)).collect()
}

#[tokio::test]
async fn every_link_leads_to_a_file_and_a_heading() -> Result<()> {
    let root = checkout()?;
    let list = ["ls-files", "--cached", "--others", "--exclude-standard", "*.md"];
    let files = run(command("git")?.args(list).current_dir(&root)).await?;
    assert!(files.lines().any(|file| file == "docs/tutorial.md"), "{files}");
    let mut faults = Vec::new();
    for file in files.lines() {
        let links = broken(root.join(file).parent().unwrap(), &read(file)?);
        faults.extend(links.into_iter().map(|link| format!("{file}: {link}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
    Ok(())
}

#[test]
fn a_missing_file_or_heading_is_noticed() -> Result<()> {
    let page = "# What's `new`?\n```sh\n# comment\n[a](in-code)\n```\n\
        [a](#whats-new) [b](#comment) [c](LICENSE) [d](gone.md) [e](README.md#bucketwright) [f](README.md#gone)";
    assert_eq!(broken(&checkout()?, page), ["#comment", "README.md#gone", "gone.md"]);
    Ok(())
}

#[test]
fn the_index_lists_every_page() -> Result<()> {
    let listed = matches(r"\]\(([\w-]+\.md)", &read("docs/README.md")?);
    for entry in std::fs::read_dir(checkout()?.join("docs"))? {
        let name = entry?.file_name().into_string().unwrap();
        assert!(name == "README.md" || listed.contains(&name), "docs/README.md does not list {name}");
    }
    Ok(())
}
