//! Follows pages as their reader would, on the cluster of `cargo xtask demo --keep`.
//!
//! A page's `sh` blocks run in one shell, and must all succeed. A `text` block is what the block before it prints.

use std::{env, os::unix::fs::symlink, time::Duration};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use rig::{Process, binary, checkout, command, run, tool};

use super::read;

const PAGES: [&str; 4] = ["tutorial", "onboarding", "moving-data", "recipes"];
const END_OF_STEP: &str = "--- end of step ---";

struct Step {
    commands: String,
    output: String,
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for block in Regex::new(r"(?ms)^```(\w*)\n(.*?)^```$").unwrap().captures_iter(page) {
        match &block[1] {
            // The test has started the demo, and has the tools.
            "sh" if block[2].starts_with("cargo xtask") => {}
            "sh" => steps.push(Step { commands: block[2].to_owned(), output: String::new() }),
            "text" => steps.last_mut().unwrap().output += &block[2],
            _ => {}
        }
    }
    steps
}

/// Columns may be wider or narrower, and `…` stands for any text.
fn has_line(printed: &str, expected: &str) -> bool {
    let words: Vec<_> = expected.split_whitespace().map(|word| regex::escape(word).replace('…', ".*")).collect();
    Regex::new(&format!(r"(?m)^\s*{}\s*$", words.join(" +"))).unwrap().is_match(printed)
}

async fn follow(page: &str, exports: &str) -> Result<()> {
    let steps = steps(&read(&format!("docs/{page}.md"))?);
    ensure!(!steps.is_empty(), "it has no commands");
    let script: String = steps.iter().map(|step| format!("{}echo '{END_OF_STEP}'\n", step.commands)).collect();
    let folder = rig::scratch()?;
    symlink(checkout()?.join("deploy"), folder.path().join("deploy"))?;
    let programs = [binary()?, tool("kubectl")?, tool("rclone")?, tool("restic")?].map(|it| it.with_file_name(""));
    let path = env::join_paths(programs.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())))?;
    let mut shell = command("bash")?;
    shell.current_dir(&folder).env_clear().env("PATH", path).env("HOME", folder.path()).env("TMPDIR", folder.path());
    shell.env("AWS_EC2_METADATA_DISABLED", "true").arg("-c");
    shell.arg(format!("set -euo pipefail; exec 2>&1\n{exports}\n{script}"));

    let printed = tokio::time::timeout(Duration::from_secs(180), run(&mut shell)).await??;
    for (step, printed) in steps.iter().zip(printed.split(END_OF_STEP)) {
        for line in step.output.lines() {
            ensure!(has_line(printed, line), "{}\nprinted\n{printed}\nand not\n{line}", step.commands);
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_tutorial_and_the_guides_work_as_written() -> Result<()> {
    let temporary = rig::scratch()?;
    let demo = binary()?.with_file_name("demo");
    let demo = Process::spawn(command(demo)?.arg("--keep").env("TMPDIR", temporary.path()))?;
    for step in ["Loading", "Claiming", "Ctrl-C"] {
        demo.wait_until(|| async { demo.log().contains(step).then_some(()).context(step) }).await?;
    }
    let exports = Vec::from_iter(demo.log().lines().filter(|line| line.starts_with("export "))).join("\n");
    for page in PAGES {
        follow(page, &exports).await.with_context(|| format!("following docs/{page}.md"))?;
    }
    demo.signal(rig::Signal::INT)?;
    demo.wait().await.map(drop)
}
