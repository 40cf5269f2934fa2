//! Nothing is leaked and nothing is lost, whatever fails. `docs/guarantees.md` states what these tests hold.

mod availability;
mod backup;
mod brakes;
mod connection;
mod drift;
mod orphans;
mod recovery;
mod restore;
mod second_cluster;
mod sweep;
mod uninstall;

use std::ops::Range;

use anyhow::Context;

use crate::harness::*;

const OBJECT: (&str, &str) = ("ledger", "irreplaceable");

impl Keys {
    /// Fails unless these keys read what [`World::provision_with_data`] wrote.
    async fn check_data(&self) -> Result<()> {
        ensure!(self.get(OBJECT.0).await? == OBJECT.1, "the data in {} has changed", self.bucket);
        Ok(())
    }
}

impl World {
    async fn provision_with_data(&self, name: &str) -> Result<Keys> {
        let keys = self.provision(name).await?;
        keys.put(OBJECT.0, OBJECT.1).await.map(|()| keys)
    }

    /// [`Keys::check_data`], whether or not the keys still work.
    async fn check_data_kept(&self, keys: &Keys) -> Result<()> {
        Keys { s3: self.admin(), ..keys.clone() }.check_data().await
    }

    pub async fn bucket_object_of(&self, claim: &str) -> Result<String> {
        Ok(text(&self.bucket_of(claim).await?["metadata"]["name"]).to_owned())
    }

    /// How many requests that could change the store the driver has sent.
    fn count_store_writes(&self) -> usize {
        self.store_proxy.calls().iter().filter(|call| call.is_write()).count()
    }

    /// Runs the `kubectl annotate` command that `message` gives for `annotation`, as an admin would.
    pub async fn run_advised_command(&self, message: &str, annotation: &str) -> Result<()> {
        let words: Vec<_> = message.split(' ').collect();
        let last = words.iter().position(|word| word.starts_with(&format!("{annotation}="))).context("no advice")?;
        let first = words[..last].iter().rposition(|word| *word == "kubectl").context("no command")?;
        let line = words[first + 1..=last].join(" ");
        self.plane.kubectl(&line.trim_end_matches('.').split(' ').collect::<Vec<_>>()).await.map(drop)
    }

    /// Runs shell blocks of a section of the manual, after setting these variables.
    pub async fn follow_manual(&self, page: &str, heading: &str, blocks: Range<usize>, variables: &str) -> Result<()> {
        let manual = std::fs::read_to_string(rig::checkout()?.join("docs").join(page))?;
        let section = manual.split(heading).nth(1).context("no such heading")?;
        let all: Vec<_> = section.split("```sh").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        let script = all[blocks].concat();
        let (tools, folder) = (rig::tool("kubectl")?.with_file_name(""), rig::scratch()?);
        let script = format!("PATH=\"{}:$PATH\" {variables}\n{script}", tools.display());
        rig::run(self.plane.command("sh")?.current_dir(&folder).args(["-ec", &script])).await.map(drop)
    }

    /// Waits for a line of the controller's log that holds all of `words`.
    pub(crate) async fn wait_logged(&self, words: &[&str]) -> Result<()> {
        eventually(&format!("a log line with {words:?}"), || async {
            ensure!(self.host.log().lines().any(|line| words.iter().all(|word| line.contains(word))), "there is none");
            Ok(())
        })
        .await
    }
}

pub async fn wait_metric(host: &rig::Host, name: &str, labels: &[(&str, &str)], wanted: f64) -> Result<()> {
    eventually(&format!("{name} to be {wanted}"), || async {
        let value = host.metric(name, labels).await?;
        ensure!(value == wanted, "it is {value}");
        Ok(())
    })
    .await
}
