//! Backing up etcd and putting the backup in its place, as an admin does after a disaster.

use std::fs;

use anyhow::Result;
use tempfile::TempDir;

use super::{ControlPlane, start_api_server, start_etcd};
use crate::{Process, command, run, scratch};

pub struct Snapshot(TempDir);

/// The servers of a control plane that was restored. They end when this is dropped.
#[must_use]
pub struct Restored {
    _servers: [Process; 2],
}

impl ControlPlane {
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let (folder, [etcd_port, ..]) = (scratch()?, &self.ports);
        let endpoint = format!("--endpoints=http://{}", etcd_port.address());
        run(command("etcdctl")?.current_dir(&folder).args([&endpoint, "snapshot", "save", "snapshot"])).await?;
        Ok(Snapshot(folder))
    }

    /// Takes every object and its resource version back to `snapshot`. Addresses and tokens stay as they are.
    ///
    /// It works once, and no garbage collector runs afterwards.
    pub async fn restore(&self, snapshot: &Snapshot) -> Result<Restored> {
        let (folder, [etcd_port, peer_port, port]) = (self.folder.path(), &self.ports);
        self.processes.iter().for_each(Process::kill);
        fs::remove_dir_all(folder.join("etcd"))?;
        let peer_url = format!("http://{}", peer_port.address());
        run(command("etcdctl")?
            .current_dir(folder)
            .args(["snapshot", "restore", "--data-dir=etcd", "--initial-advertise-peer-urls", &peer_url])
            .arg(format!("--initial-cluster=default={peer_url}"))
            .arg(snapshot.0.path().join("snapshot")))
        .await?;
        let etcd = start_etcd(folder, etcd_port, peer_port).await?;
        let api_server = start_api_server(folder, port, etcd_port, &self.admin_token, &[]).await?;
        Ok(Restored { _servers: [api_server, etcd] })
    }
}
