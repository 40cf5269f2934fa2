//! Runs the calling test again, in user, mount, network, UTS, IPC and PID namespaces of its own.
//!
//! A kubelet that runs as the machine's root changes kernel settings and cgroups. The root of these namespaces is an id
//! that owns nothing on the machine, and their network has no route out. When their first process ends, the kernel ends
//! all the others and undoes their mounts.

use std::{env, fs, path::Path, thread, time::Duration};

use anyhow::{Context, Result, ensure};

use crate::{Process, checkout, command, eventually_within, paths::tools_dir, run, scratch, skip};

/// Ids 0 to 69999 inside are these outside, which are above those that `useradd` and systemd give to containers.
const ID_MAP: &str = "0 1900000000 70000";

/// Where `enter.sh` puts the folder that [`run_test_inside`] fills.
pub(super) const FILES: &str = "/opt/files";

pub(super) const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// Every wait inside has a limit of its own, so this one only ends a test that hangs.
const LIMIT: Duration = Duration::from_secs(20 * 60);

/// Asked of the kernel, so that no variable or flag can start a kubelet outside.
pub(super) fn is_inside() -> Result<bool> {
    let is_mapped = fs::read_to_string("/proc/self/uid_map")?.split_whitespace().eq(ID_MAP.split(' '));
    let routes = fs::read_to_string("/proc/self/net/route")?;
    ensure!(!is_mapped || routes.lines().nth(1).is_none(), "a node needs a network of its own, but found:\n{routes}");
    Ok(is_mapped)
}

/// Lets `prepare` add to [`FILES`], and returns once the test has passed inside or has been [skipped](skip).
pub(super) async fn run_test_inside(prepare: impl AsyncFnOnce(&Path) -> Result<()>) -> Result<()> {
    let test = thread::current().name().context("only a test can start a node")?.to_owned();
    let files = scratch()?;
    let files = files.path();
    fs::write(files.join("enter.sh"), include_str!("enter.sh"))?;
    share(files).await?;
    if let Err(error) = run_inside(files, &["true"]).await {
        return skip(&format!("this machine gives a node no namespaces: {error:#}"));
    }

    prepare(files).await?;
    fs::copy(env::current_exe()?, files.join("test"))?;
    // As much of the checkout as a test reads, and the folder by which the rig knows a checkout.
    run(command("cp")?.current_dir(checkout()?).args(["-r", "--parents", "deploy", "tests/xtask"]).arg(files)).await?;
    share(files).await?;
    let output = run_inside(files, &["./test", "--exact", &test, "--include-ignored", "--nocapture"]).await?;
    ensure!(output.contains("test result: ok. 1 passed"), "{test} did not run inside:\n{output}");
    print!("{output}");
    Ok(())
}

/// Makes our own copies readable by the mapped ids.
async fn share(files: &Path) -> Result<()> {
    run(command("chmod")?.args(["-R", "a+rX"]).arg(files)).await.map(drop)
}

/// Returns all that the program printed.
async fn run_inside(files: &Path, program: &[&str]) -> Result<String> {
    let process = Process::spawn(
        command("unshare")?
            .env_clear()
            .envs([("PATH", PATH), ("HOME", "/run/home")])
            .envs(env::vars_os().filter(|(name, _)| name == "GOGC" || name == "RUST_BACKTRACE"))
            .args(["--user", "--keep-caps", "--mount", "--net", "--uts", "--ipc", "--pid"])
            .args(["--fork", "--mount-proc", "--kill-child", "sh"])
            .args([&files.join("enter.sh"), files, &tools_dir()?])
            .args(program),
    )?;
    map_ids(&process).await?;
    let ended = || async { process.exit_status().context("it is running") };
    let status = eventually_within(LIMIT, "the node to end", ended).await.with_context(|| process.log())?;
    ensure!(status.success(), "{status}\n{}", process.log());
    Ok(process.log())
}

async fn map_ids(process: &Process) -> Result<()> {
    let (folder, ours) = (Path::new("/proc").join(process.id().to_string()), fs::read_link("/proc/self/ns/user")?);
    let has_its_own = || async {
        ensure!(fs::read_link(folder.join("ns/user"))? != ours, "it is still in our user namespace");
        Ok(())
    };
    process.wait_until(has_its_own).await?;
    // `enter.sh` waits for the second.
    for map in ["uid_map", "gid_map"] {
        fs::write(folder.join(map), ID_MAP).context("mapping a range of ids takes root")?;
    }
    Ok(())
}
