//! A Ceph cluster of one monitor, one OSD that keeps its data in memory, and the object gateway.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::process::Command;

use super::Store;
use crate::{Port, Process, S3, command, has_system_tool, paths::tools_dir, run, scratch, skip};

#[derive(Clone, Copy)]
pub(crate) enum Release {
    /// Ceph 20, which `cargo xtask tools` unpacks.
    Current,
    /// The same, with its STS on.
    WithSts,
    /// The one that the system has installed.
    System,
}

struct Site {
    folder: TempDir,
    /// `None` for the system's programs.
    unpacked: Option<PathBuf>,
}

impl Site {
    fn command(&self, program: &str, args: &[&str]) -> Result<Command> {
        // The `ceph` script is always the system's.
        let unpacked = self.unpacked.as_ref().map(|tools| tools.join("programs").join(program));
        let mut command = command(unpacked.filter(|program| program.exists()).unwrap_or_else(|| program.into()))?;
        command.current_dir(&self.folder).env("CEPH_CONF", self.folder.path().join("ceph.conf")).args(args);
        Ok(command)
    }
}

/// Fields are dropped in order, so the servers end before their folder goes.
struct Ceph {
    _servers: [Process; 3],
    site: Site,
    _ports: [Port; PORTS],
}

impl Store {
    /// Runs `radosgw-admin`, and returns what it prints.
    pub async fn radosgw_admin(&self, args: &[&str]) -> Result<String> {
        let ceph: &Ceph = self.servers.downcast_ref().context("this store is not Ceph")?;
        run(&mut ceph.site.command("radosgw-admin", args)?).await
    }

    /// Has Ceph trust the tokens of an issuer for this audience. Returns the store with the config for that.
    pub async fn trust(&self, issuer: &str, audience: &str) -> Result<Self> {
        let capabilities = [("caps", ""), ("uid", "admin"), ("user-caps", "roles=*;oidc-provider=*")];
        self.admin()?.call("PUT", "admin/user", &capabilities, "").await?;
        // The gateway demands a thumbprint, and does not use it for keys that come without a certificate.
        let provider =
            [("Url", issuer), ("ClientIDList.member.1", audience), ("ThumbprintList.member.1", &"0".repeat(40))];
        let made = self.admin()?.iam("CreateOpenIDConnectProvider", &provider).await?;
        Ok(self.clone().with_config("oidcProviderArn", super::xml_text(&made, "OpenIDConnectProviderArn")?))
    }
}

/// Two for the monitor and the gateway, and the rest for the OSD to choose from.
const PORTS: usize = 12;
/// A test's issuer is not in the system's roots, and the gateway takes no others.
const STS: &str = "[client.rgw]\nrgw_s3_auth_use_sts = true\nrgw_sts_key = 0123456789abcdef\nrgw_verify_ssl = false\n";
const OSD_ID: &str = "6f0a3c1e-0000-4000-8000-000000000000";

fn config(root: &Path, unpacked: Option<&Path>, fsid: &str, ip: Ipv4Addr, ports: &[Port; PORTS]) -> String {
    let [monitor, gateway, first, .., last] = ports;
    let root = root.display();
    let folders = [("erasure_code_dir", "lib/erasure-code"), ("plugin_dir", "lib"), ("osd_class_dir", "classes")];
    let place = |(key, name)| Some(format!("{key} = {}\n", unpacked?.join(name).display()));
    let plugins: String = folders.into_iter().filter_map(place).collect();
    let settings = format!(
        "[global]
        {plugins}
        fsid = {fsid}
        mon_host = v2:127.0.0.1:{monitor}
        ms_bind_msgr1 = false
        ms_bind_port_min = {first}
        ms_bind_port_max = {last}
        ms_mon_client_mode = crc
        auth_cluster_required = none
        auth_service_required = none
        auth_client_required = none
        keyring = {root}/keyring
        run_dir = {root}
        crash_dir = {root}
        admin_socket =
        log_file =
        log_to_stderr = false
        mon_cluster_log_to_file = false
        mon_data = {root}/mon
        mon_data_avail_crit = 0
        paxos_propose_interval = 0.05
        paxos_min_wait = 0.01
        osd_data = {root}/osd
        osd_objectstore = memstore
        osd_crush_chooseleaf_type = 0
        osd_pool_default_size = 1
        osd_pool_default_pg_num = 1
        osd_pool_default_pg_autoscale_mode = off
        rgw_data = {root}/rgw
        rgw_frontends = beast endpoint={ip}:{gateway} tcp_nodelay=1
        rgw_thread_pool_size = 16
        rgw_override_bucket_index_max_shards = 1
        [osd]
        public_addr = 127.0.0.1
        cluster_addr = 127.0.0.1"
    );
    settings.lines().map(|line| format!("{}\n", line.trim())).collect()
}

/// The gateway listens on `ip`, an address of `lo`. `None` if the calling test is skipped.
pub(crate) async fn start(release: Release, ip: Ipv4Addr) -> Result<Option<Store>> {
    let unpacked = (!matches!(release, Release::System)).then_some(tools_dir()?.join("ceph"));
    if !has_system_tool("radosgw")? {
        return Ok(None);
    }
    if unpacked.as_ref().is_some_and(|tools| !tools.join("programs").exists()) {
        return skip("Ceph 20 is unpacked only on Debian").map(|()| None);
    }
    let (site, ports) = (Site { folder: scratch()?, unpacked }, Port::reserve_consecutive::<PORTS>()?);
    let root = site.folder.path();
    let fsid = format!("{:08x}-0000-4000-8000-000000000000", fastrand::u32(..));
    let sts = if matches!(release, Release::WithSts) { STS } else { "" };
    fs::write(root.join("ceph.conf"), config(root, site.unpacked.as_deref(), &fsid, ip, &ports) + sts)?;
    fs::write(root.join("keyring"), "")?;
    fs::create_dir(root.join("osd"))?;
    let ceph = |program: &str, args: &[&str]| site.command(program, args);

    let address = format!("[v2:{}]", ports[0].address());
    run(&mut ceph("monmaptool", &["--create", "--fsid", &fsid, "--addv", "a", &address, "monmap"])?).await?;
    run(&mut ceph("ceph-mon", &["-i", "a", "--mkfs", "--monmap", "monmap"])?).await?;
    let monitor = Process::spawn(&mut ceph("ceph-mon", &["-f", "-i", "a"])?)?;
    monitor.wait_until(|| async { run(&mut ceph("ceph", &["osd", "new", OSD_ID])?).await }).await?;
    run(&mut ceph("ceph-osd", &["-i", "0", "--mkfs", "--osd-uuid", OSD_ID])?).await?;
    let osd = Process::spawn(&mut ceph("ceph-osd", &["-f", "-i", "0"])?)?;

    let admin = S3::new(&format!("http://{ip}:{}", ports[1]), "us-east-1", "ceph-admin", "ceph-admin-secret");
    let create_admin = [
        ["user", "create"],
        ["--uid", "admin"],
        ["--display-name", "admin"],
        ["--access-key", &admin.access_key_id],
        ["--secret", &admin.secret_access_key],
        ["--caps", "users=*;buckets=*"],
    ];
    osd.wait_until(|| async { run(&mut ceph("radosgw-admin", create_admin.as_flattened())?).await }).await?;
    let gateway = Process::spawn(&mut ceph("radosgw", &["-f", "-n", "client.rgw"])?)?;
    gateway.wait_until(|| admin.buckets()).await?;
    Ok(Some(Store::s3("ceph-rgw", &admin, Ceph { _servers: [gateway, osd, monitor], site, _ports: ports })))
}
