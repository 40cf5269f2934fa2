//! The Ceph that Rook runs, unpacked from Debian's unstable suite beside the release that the system has.

use std::{env, fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use anyhow::{Context, Result};

use crate::shell::{Run, remove, step};

const PACKAGES: [&str; 3] = ["ceph-mon", "ceph-osd", "radosgw"];
const PROGRAMS: [&str; 5] = ["monmaptool", "ceph-mon", "ceph-osd", "radosgw", "radosgw-admin"];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Fills `programs`, `lib` and `classes` in `prefix`. Anywhere but on Debian it leaves them out, and the tests skip.
pub fn unpack(prefix: &Path) -> Result<()> {
    let (apt, root) = (prefix.join("apt"), prefix.join("root"));
    fs::create_dir_all(prefix)?;
    let Some(mirror) = mirror()? else { return Ok(()) };
    step("Unpacking Ceph from Debian's unstable suite");
    for folder in ["lists/partial", "cache/archives/partial"] {
        fs::create_dir_all(apt.join(folder))?;
    }
    fs::write(apt.join("sources.list"), format!("deb [signed-by={KEYRING}] {mirror} sid main\n"))?;
    // With nothing installed, apt fetches every library too.
    fs::write(apt.join("status"), "")?;
    let apt_get = || {
        let mut command = Command::new("apt-get");
        let own = [("Etc::SourceList", "sources.list"), ("State::Lists", "lists"), ("State::status", "status")];
        for (option, name) in own.into_iter().chain([("Cache", "cache")]) {
            command.arg(format!("-oDir::{option}={}", apt.join(name).display()));
        }
        command.args(["-oDir::Etc::SourceParts=-", "-oDebug::NoLocking=1", "-oAPT::Sandbox::User=root", "-qq"]);
        command
    };
    // A container's hook empties the system's own cache, which another apt may be filling.
    fs::write(apt.join("no-hooks.conf"), "#clear APT::Update::Post-Invoke;\n")?;
    apt_get().arg("--config-file").arg(apt.join("no-hooks.conf")).arg("update").run()?;
    apt_get().args(["install", "--download-only", "--no-install-recommends"]).args(PACKAGES).run()?;
    for entry in fs::read_dir(apt.join("cache/archives"))? {
        let package = entry?.path();
        if package.extension().is_some_and(|extension| extension == "deb") {
            Command::new("dpkg-deb").arg("--extract").arg(package).arg(&root).run()?;
        }
    }
    remove(&apt)?;
    write_launchers(prefix, &root)
}

/// Where this system gets its own release from.
fn mirror() -> Result<Option<String>> {
    if !Path::new(KEYRING).exists() || which::which("apt-get").is_err() {
        return Ok(None);
    }
    let system = fs::read_to_string("/etc/os-release")?;
    let release = system.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME=")).unwrap_or_default();
    let sources = Command::new("apt-get")
        .args(["indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)"])
        .read()?;
    Ok(sources.lines().find_map(|line| line.strip_prefix(release)?.strip_prefix(' ')).map(str::to_owned))
}

/// The programs need a newer C library than the system's, so each runs under the loader that came with it.
fn write_launchers(prefix: &Path, root: &Path) -> Result<()> {
    let libraries = root.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH));
    let is_loader = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with("ld-linux");
    let loader = fs::read_dir(&libraries)?.flatten().find(is_loader).context("the packages have no loader")?.path();
    std::os::unix::fs::symlink(libraries.join("ceph"), prefix.join("lib"))?;
    std::os::unix::fs::symlink(libraries.join("rados-classes"), prefix.join("classes"))?;
    fs::create_dir(prefix.join("programs"))?;
    let (loader, libraries, root) = (loader.display(), libraries.display(), root.display());
    for program in PROGRAMS {
        let launcher = prefix.join("programs").join(program);
        let run = format!("'{loader}' --library-path '{libraries}:{libraries}/ceph' '{root}/usr/bin/{program}'");
        fs::write(&launcher, format!("#!/bin/sh\nexec {run} \"$@\"\n"))?;
        fs::set_permissions(launcher, fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}
